"""`memtoll sql`"""

import sys

import click
import duckdb

from memtoll.analyzer.cli import format_option, note, store_option
from memtoll.analyzer.db.connect import connect, damage
from memtoll.analyzer.document.listing import print_rows
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.store import Store
from memtoll.sql import view_names


@click.command("sql")
@click.argument("query")
@format_option
@store_option
def command(query: str, form: str, store: Store) -> None:
    """Query the store with DuckDB SQL. A QUERY of `-` is read from standard input.

    The main views are calls, outcomes, episodes, costs, cells, runs, messages and responses.

    \b
    Example:
      memtoll sql "SELECT purpose, sum(cost_usd) FROM calls GROUP BY ALL"
    """
    with connect(store) as db:
        for warning in damage(db):
            note(warning, "Warning")
        try:
            relation = db.sql(sys.stdin.read() if query == "-" else query)
            if relation is not None:
                print_rows(relation, form)
        except duckdb.Error as error:
            raise InputError(
                f"The query failed. {error}\nThe store is read-only, and its views are "
                f"{', '.join(view_names())}. `DESCRIBE calls` lists a view's columns."
            ) from error
