"""`memtoll merge`"""

import click

from memtoll.analyzer.cli import confirmed, note, store_option
from memtoll.analyzer.db.maintenance.merge import merge, repeated_imports, source_store
from memtoll.proxy.common.text import counted, one_line
from memtoll.proxy.store import Store
from memtoll.proxy.store.runs import Run


@click.command("merge")
@click.argument("folders", metavar="SOURCE...", nargs=-1, required=True)
@click.option("-y", "--yes", is_flag=True, help="Remove runs that a source has forgotten, without asking.")
@store_option
def command(folders: tuple[str, ...], yes: bool, store: Store) -> None:
    """Join other stores into this one.

    Each SOURCE is a store's folder, and is only read. Merging again copies only what is new. A sound copy
    mends a damaged one. If a source has forgotten a run that is here, you are asked whether to remove it.

    \b
    Example:
      memtoll merge shard-1 shard-2 shard-3 --store all
    """
    results, removed = merge(
        store, [source_store(folder) for folder in folders], lambda runs: yes or _ask(runs)
    )
    for folder, merged in zip(folders, results, strict=True):
        counts = {
            "new": merged.new_runs,
            "grown": merged.grown_runs,
            "already here": merged.known_runs,
            "forgotten": merged.forgotten_runs,
        }
        parts = [f"{counted(count, 'run')} {state}" for state, count in counts.items() if count]
        click.echo(one_line(f"{folder}: {', '.join(parts) or 'no runs'}"))
        for message in merged.notes:
            note(one_line(message), "Note")
    for run in removed:
        click.echo(one_line(f"Removed {run}, which a source had forgotten."))
    for runs in repeated_imports(store):
        note(
            f"{one_line(' and '.join(runs))} hold the same outcomes, and each counts as a trial. "
            "If they are one trial, forget all but one.",
            "Warning",
        )


def _ask(runs: list[Run]) -> bool:
    names = one_line(", ".join(f"{run.name} ({counted(run.contents.calls, 'call')})" for run in runs))
    if confirmed(f"A source has forgotten {names}. Remove for good here too?"):
        return True
    note(f"Kept {names}. To remove what a source has forgotten, answer y or give --yes.")
    return False
