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
_SEVERAL_ARMS = """
SELECT run, list(DISTINCT arm ORDER BY arm) FROM tape_runs
GROUP BY run HAVING count(DISTINCT arm) > 1 ORDER BY run
"""


@click.command("runs")
@format_option
@store_option
def command(form: str, store: Store) -> None:
    """List what the store holds: one line for each run, oldest first. Times are UTC."""
    with connect(store) as db:
        print_rows(db.sql(_RUNS), form)
        for warning in damage(db):
            note(warning, "Warning")
        for run, arms in db.sql(_SEVERAL_ARMS).fetchall():
            note(f"The run {run} was started with several arms: {', '.join(arms)}. The first is listed.")
        if db.sql("SELECT run FROM runs WHERE cost_unknown LIMIT 1").fetchall():
            note("spent_usd leaves out calls with no price or no usage. `memtoll report` counts them.")
