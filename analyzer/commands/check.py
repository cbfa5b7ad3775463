"""`memtoll check`"""

import click

from memtoll.analyzer.cli import store_option
from memtoll.analyzer.db.connect import require_tape, sync
from memtoll.analyzer.db.maintenance.check import check_store
from memtoll.proxy.common.errors import MemtollError
from memtoll.proxy.common.text import printable
from memtoll.proxy.store import Store


@click.command("check")
@click.option("--rebuild", is_flag=True, help="Make the database again from the tape.")
@store_option
def command(rebuild: bool, store: Store) -> None:
    """Verify every record of the tape, and that the database agrees with it.

    Exits with status 1 if anything is damaged.
    """
    require_tape(store)
    if rebuild and not sync(store, rebuild=True):
        raise MemtollError(f"Another program has {store.database} open. Close it, then rebuild.")
    result = check_store(store)
    click.echo(
        f"Segments: {result.segments:,}. Sound calls: {result.calls:,}. Outcomes: {result.outcomes:,}."
    )
    for line in (*result.notices, *result.faults):
        click.echo(printable(line))
    if result.faults:
        raise MemtollError("The store is damaged, as listed above.")
    click.echo("The tape is sound and the database agrees with it.")
