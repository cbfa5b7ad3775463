"""`memtoll runs`"""

import click

from memtoll.analyzer.cli import format_option, note, store_option
from memtoll.analyzer.db.connect import connect, damage
from memtoll.analyzer.document.listing import print_rows
from memtoll.proxy.store import Store

_RUNS = """
SELECT run, kind, arm, factors, date_trunc('second', started_at) AS started_at, calls, outcomes, spent_usd
FROM runs
ORDER BY runs.started_at, run
"""


@click.command("runs")
@format_option
@store_option
def command(form: str, store: Store) -> None:
    """List what the store holds: one line for each run, oldest first. Times are UTC."""
    with connect(store) as db:
        print_rows(db.sql(_RUNS), form)
        for warning in damage(db):
            note(f"Warning: {warning}")
        if db.sql("SELECT run FROM runs WHERE cost_unknown LIMIT 1").fetchall():
            note("spent_usd leaves out calls with no price or no usage. `memtoll report` counts them.")
