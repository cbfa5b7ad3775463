"""`memtoll merge`"""

import click

from memtoll.analyzer.cli import note, store_option
from memtoll.analyzer.db.maintenance.merge import merge, repeated_imports, source_store
from memtoll.proxy.common.text import counted, one_line
from memtoll.proxy.store import Store


@click.command("merge")
@click.argument("folders", metavar="SOURCE...", nargs=-1, required=True)
@store_option
def command(folders: tuple[str, ...], store: Store) -> None:
    """Join other stores into this one.

    Each SOURCE is a store's folder, and is only read. Merging again copies only what is new. A run that was
    forgotten in any of the stores is forgotten here too.

    \b
    Example:
      memtoll merge shard-1 shard-2 shard-3 --store all
    """
    results, removed = merge(store, [source_store(folder) for folder in folders])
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
            note(f"Note: {one_line(message)}")
    for run in removed:
        click.echo(one_line(f"Removed {run}, which a source had forgotten."))
    for runs in repeated_imports(store):
        note(
            f"Warning: {one_line(' and '.join(runs))} hold the same outcomes, and each counts as a trial. "
            "If they are one trial, forget all but one."
        )
