"""`memtoll forget`"""

import click

from memtoll.analyzer.cli import confirmed, note, store_option
from memtoll.analyzer.db.maintenance.forget import forget, removable
from memtoll.analyzer.db.maintenance.withdraw import newest_imports, undo
from memtoll.proxy.common.errors import MemtollError
from memtoll.proxy.common.text import one_line
from memtoll.proxy.store import Store


@click.command("forget")
@click.argument("runs", metavar="RUN...", nargs=-1, required=True)
@click.option("-y", "--yes", is_flag=True, help="Do not ask for confirmation.")
@click.option("--last-import", is_flag=True, help="Only undo the run's last import. Its calls are kept.")
@store_option
def command(runs: tuple[str, ...], yes: bool, last_import: bool, store: Store) -> None:
    """Remove a run and its prompts for good, from the tape and the database.

    It refuses while the run is being recorded, or while a run that is not named too uses its responses or its
    memory. A merge does not bring the run back. Reports, exports and bundles are not touched.
    """
    if last_import:
        _undo_last_imports(store, runs, yes)
        return
    to_delete = removable(store, runs)
    if not yes:
        for each in to_delete:
            outcomes = sum(len(scoring.outcomes) for scoring in each.contents.scorings)
            note(f"{one_line(each.name)}: calls {each.contents.calls:,}, outcomes {outcomes:,}")
        _require_agreement(f"Remove {'this run' if len(runs) == 1 else 'these runs'} for good?")
    forget(store, runs)
    for run in runs:
        click.echo(f"Forgot {one_line(run)}.")


def _undo_last_imports(store: Store, runs: tuple[str, ...], yes: bool) -> None:
    imports = newest_imports(store, runs)
    described = [one_line(f"{each} in the run {each.scoring.run}") for each in imports]
    if not yes:
        _require_agreement(f"Remove {' and '.join(described)}? Calls are kept.")
    undo(store, imports)
    for text in described:
        click.echo(f"Removed {text}.")


def _require_agreement(question: str) -> None:
    if not confirmed(question):
        raise MemtollError("Nothing was removed. To go ahead, answer y or give --yes.")
