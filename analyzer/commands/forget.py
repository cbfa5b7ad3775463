"""`memtoll forget`"""

import click

from memtoll.analyzer.cli import note, store_option
from memtoll.analyzer.db.maintenance.forget import forget, removable
from memtoll.proxy.common.errors import MemtollError
from memtoll.proxy.common.text import one_line
from memtoll.proxy.store import Store


@click.command("forget")
@click.argument("runs", metavar="RUN...", nargs=-1, required=True)
@click.option("-y", "--yes", is_flag=True, help="Do not ask for confirmation.")
@store_option
def command(runs: tuple[str, ...], yes: bool, store: Store) -> None:
    """Remove a run and its prompts for good, from the tape and the database.

    It refuses while the run is being recorded, or while a run that is not named too uses its responses or its
    memory. A merge does not bring the run back. Reports, exports and bundles are not touched.
    """
    to_delete = removable(store, runs)
    if not yes:
        for each in to_delete:
            outcomes = sum(len(scoring.outcomes) for scoring in each.contents.scorings)
            note(f"{one_line(each.name)}: calls {each.contents.calls:,}, outcomes {outcomes:,}")
        if not _confirmed(f"Remove {'this run' if len(runs) == 1 else 'these runs'} for good?"):
            raise MemtollError("Nothing was removed. To go ahead, answer y or give --yes.")
    forget(store, runs)
    for run in runs:
        click.echo(f"Forgot {one_line(run)}.")


def _confirmed(question: str) -> bool:
    try:
        return click.confirm(question, err=True)
    except click.Abort:  # nobody is there to answer
        note("")
        return False
