"""Removing runs for good.

The tombstone is written first, so a run is dead from that moment; its segments are deleted last, so that
forgetting it again finishes a removal that was interrupted.
"""

import shutil
from collections.abc import Collection, Iterable, Iterator

from memtoll.analyzer.db.connect import sync
from memtoll.proxy.common.errors import InputError, MemtollError
from memtoll.proxy.common.settings import did_you_mean
from memtoll.proxy.store import Store
from memtoll.proxy.store.folder import SegmentReader, run_key
from memtoll.proxy.store.records import Call
from memtoll.proxy.store.run_files import EDIT_LOCK, Holding, Tombstone, erect, holdings


def removable(store: Store, runs: Iterable[str]) -> list[Holding]:
    """The named runs, if nothing stands in the way of forgetting them."""
    held = holdings(store)
    doomed = []
    for name in dict.fromkeys(runs):
        key = run_key(name)
        if key not in held and not any(store.tape.glob(f"{key}-*")):
            if key in store.forgotten():
                raise InputError(f"The run {name!r} has been forgotten already.")
            hint = did_you_mean(name, [holding.name for holding in held.values()])
            raise InputError(f"There is no run {name!r} in {store.root}.{hint} `memtoll runs` lists them.")
        doomed.append(held.get(key, Holding(key)))
    require_unused(doomed, held.values())
    return doomed


def require_unused(doomed: Collection[Holding], held: Iterable[Holding]) -> None:
    for holding in doomed:
        if any(segment.is_being_written() for segment in holding.segments):
            raise MemtollError(f"The run {holding.name!r} is being recorded. Stop its proxy, then try again.")
    keys = {holding.key for holding in doomed}
    if uses := list(_uses(doomed, [other for other in held if other.key not in keys])):
        raise MemtollError(
            f"Nothing was removed: {'; '.join(uses)}. Forget those runs first, or name them too."
        )


def _uses(doomed: Collection[Holding], others: Iterable[Holding]) -> Iterator[str]:
    names = {holding.name for holding in doomed}
    made_by = {call.id: holding.name for holding in doomed for call in _calls(holding) if call.source is None}
    for other in others:
        if needed := sorted(other.needs & names):
            built = any(needed[0] in start.uses for start in other.starts)
            what = "memory built by" if built else "responses of"
            yield f"the run {other.name!r} uses the {what} {needed[0]!r}"
        elif made_by and (copied := next((c.source for c in _calls(other) if c.source in made_by), None)):
            yield f"the run {other.name!r} uses the responses of {made_by[copied]!r}"


def _calls(holding: Holding) -> Iterator[Call]:
    for segment in holding.segments:
        yield from (record for record in SegmentReader(segment) if isinstance(record, Call))


def forget(store: Store, runs: Iterable[str]) -> None:
    with store.lock(EDIT_LOCK):
        erase(store, removable(store, runs))


def erase(store: Store, doomed: Collection[Holding]) -> None:
    """Call this with `EDIT_LOCK` held."""
    had_database = store.database.exists()
    with store.lock("sync"):
        for holding in doomed:
            if holding.segments:
                erect(store, Tombstone(holding.key, holding.segments[-1].created_us, frozenset(holding.ids)))
        _remove_derived(store)
        for holding in doomed:
            for path in store.tape.glob(f"{holding.key}-*"):
                path.unlink(missing_ok=True)
    if had_database:
        sync(store)


def _remove_derived(store: Store) -> None:
    """Deleted rows would linger in the database's free blocks, its log, and what a killed command left."""
    database = store.database.name
    patterns = (f"{database}.wal", database, f"{database}.tmp", "private-*", ".scratch-*")
    for path in [path for pattern in patterns for path in store.root.glob(pattern)]:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
