"""Removing runs for good.

The tombstone is written first, so a run is dead from that moment; its segments are deleted last, so that
forgetting it again finishes a removal that was interrupted. On a full disk they go first, to make room.
"""

import errno
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from memtoll.analyzer.db.connect import PRIVATE_PREFIX, sync
from memtoll.proxy.common.errors import InputError, MemtollError
from memtoll.proxy.store import Store
from memtoll.proxy.store.ablations import ablations_of
from memtoll.proxy.store.folder import EDIT_LOCK, SegmentReader, run_key
from memtoll.proxy.store.records import Call
from memtoll.proxy.store.runs import Run, no_such_run, read_runs
from memtoll.proxy.store.tombstones import Tombstone, write_tombstone


def removable(store: Store, runs: Iterable[str]) -> list[Run]:
    """The named runs, if nothing stands in the way of forgetting them."""
    held = read_runs(store, unreadable=True)
    to_delete = []
    for name in dict.fromkeys(runs):
        key = run_key(name)
        if not any(store.tape.glob(f"{key}-*")):
            if key in store.forgotten():
                raise InputError(f"The run {name!r} has been forgotten already.")
            raise no_such_run(name, held)
        to_delete.append(held.get(name) or held.get(key) or Run(key))
    require_unused(to_delete, held.values())
    return to_delete


def require_unused(to_delete: Collection[Run], held: Iterable[Run]) -> None:
    for run in to_delete:
        if any(segment.is_being_written() for segment in run.segments):
            raise MemtollError(f"The run {run.name!r} is being recorded. Stop its proxy, then try again.")
    keys = {run.key for run in to_delete}
    if uses := list(_uses(to_delete, [other for other in held if other.key not in keys])):
        raise MemtollError(
            f"Nothing was removed: {'; '.join(uses)}. Forget those runs first, or name them too."
        )


def _uses(to_delete: Collection[Run], others: Iterable[Run]) -> Iterator[str]:
    names = {run.name for run in to_delete}
    made_by = {call.id: run.name for run in to_delete for call in _calls(run) if call.source is None}
    for other in others:
        if needed := sorted(other.needs & names):
            built = any(needed[0] in start.uses for start in other.starts)
            what = "memory built by" if built else "responses of"
            yield f"the run {other.name!r} uses the {what} {needed[0]!r}"
        elif made_by and (copied := next((c.source for c in _calls(other) if c.source in made_by), None)):
            yield f"the run {other.name!r} uses the responses of {made_by[copied]!r}"


def _calls(run: Run) -> Iterator[Call]:
    for segment in run.segments:
        yield from (record for record in SegmentReader(segment) if isinstance(record, Call))


def forget(store: Store, runs: Iterable[str]) -> None:
    with store.lock(EDIT_LOCK):
        erase(store, removable(store, runs))


def erase(store: Store, to_delete: Collection[Run]) -> None:
    """Call this with `EDIT_LOCK` held."""
    had_database = store.database.exists()
    with store.lock("sync"):
        _remove_derived(store)
        try:
            _write_tombstones(store, to_delete)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            _delete_segments(store, to_delete)
            _write_tombstones(store, to_delete)
        _delete_segments(store, to_delete)
    if had_database:
        with suppress(MemtollError):  # the disk may still be too full; the next analysis makes the database
            sync(store)


def _write_tombstones(store: Store, runs: Collection[Run]) -> None:
    for run in runs:
        if run.segments:
            write_tombstone(store, Tombstone(run.key, run.segments[-1].created_us, frozenset(run.ids)))


def _delete_segments(store: Store, runs: Collection[Run]) -> None:
    for run in runs:
        for folder in ablations_of(store, run.key):
            shutil.rmtree(folder)
        for path in store.tape.glob(f"{run.key}-*"):
            path.unlink(missing_ok=True)


def _remove_derived(store: Store) -> None:
    """Deleted rows would linger in the database's free blocks, its log, and what a killed command left."""
    database = store.database.name
    patterns = (
        f"{database}.wal",
        database,
        f"{database}.tmp",
        store.reports.name,
        f"{PRIVATE_PREFIX}*",
        ".scratch-*",
    )
    for path in [path for pattern in patterns for path in store.root.glob(pattern)]:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
