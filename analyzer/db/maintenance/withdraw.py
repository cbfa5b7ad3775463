"""Undoing imports. Each has a segment of its own, so taking it back touches no call."""

from collections.abc import Iterable

from memtoll.proxy.common.errors import InputError
from memtoll.proxy.store import Store
from memtoll.proxy.store.folder import EDIT_LOCK
from memtoll.proxy.store.runs import Import, no_such_run, read_runs
from memtoll.proxy.store.tombstones import withdraw


def newest_imports(store: Store, runs: Iterable[str]) -> list[Import]:
    """The last import into each of the named runs."""
    held, found = read_runs(store), []
    for name in dict.fromkeys(runs):
        if name not in held:
            raise no_such_run(name, held)
        if not (imports := held[name].imports):
            raise InputError(f"Nothing was imported into the run {name!r}, so there is nothing to undo.")
        found.append(imports[-1])
    return found


def undo(store: Store, imports: Iterable[Import]) -> None:
    with store.lock(EDIT_LOCK):
        for each in imports:
            withdraw(store, each.segment)
