"""`memtoll export`"""

from pathlib import Path

import click

from memtoll.analyzer.cli import note, runs_option, store_option
from memtoll.analyzer.db.connect import connect, damage
from memtoll.analyzer.db.export import TABLES, export
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.common.text import counted, one_line
from memtoll.proxy.store import Store


@click.command("export")
@click.option(
    "-o", "--output", "folder", required=True, metavar="DIR", type=Path, help="The folder to write."
)
@click.option("--format", "form", type=click.Choice(["parquet", "csv"]), default="parquet", show_default=True)
@click.option(
    "--table", "tables", multiple=True, type=click.Choice(list(TABLES)), help="Only this table. Repeatable."
)
@runs_option
@click.option("--price", metavar="IN,OUT", help="USD per million input and output tokens, for every model.")
@click.option("--prices", metavar="FILE", type=Path, help="A file of prices by model.")
@store_option
def command(
    folder: Path,
    form: str,
    tables: tuple[str, ...],
    runs: tuple[str, ...],
    price: str | None,
    prices: Path | None,
    store: Store,
) -> None:
    """Write the store's tables as partitioned Parquet or as CSV.

    Spark, Polars and DuckDB read each table's folder as it is. An earlier export in DIR is replaced. The
    `messages` table holds the prompts and the replies.

    \b
    Example:
      memtoll export -o tables
    """
    with connect(store, runs or None, Prices.from_options(price, prices)) as db:
        for warning in damage(db):
            note(warning, "Warning")
        written = export(db, folder.expanduser(), form, tables or TABLES, narrowed=bool(runs))
    for path, rows in written.items():
        click.echo(f"{one_line(str(path))}: {counted(rows, 'row')}")
