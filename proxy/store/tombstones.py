"""Tombstones, which keep a forgotten run or an undone import from coming back in a merge.

Two machines may each call a run `test`. What tells them apart is the id of the `RunStart` that opens each
segment, which every copy of a run shares and no other run does. A tombstone holds only those ids.
"""

from dataclasses import dataclass

from memtoll.proxy.common.files import atomic_write
from memtoll.proxy.store.folder import Segment, Store
from memtoll.proxy.store.runs import Run


@dataclass(frozen=True)
class Tombstone:
    key: str
    before_us: int
    ids: frozenset[str]

    def covers(self, run: Run) -> bool:
        if self.ids and run.ids:
            return not self.ids.isdisjoint(run.ids)
        return self.hides(run.key, run)

    def hides(self, key: str, run: Run) -> bool:
        """Whether a store with this tombstone would pass over any of the run's files if they bore `key`."""
        return key == self.key and run.segments[0].created_us <= self.before_us


def tombstones(store: Store) -> list[Tombstone]:
    """One for each name that was forgotten."""
    return [Tombstone(key, at_us, _ids(store, key)) for key, at_us in sorted(store.forgotten().items())]


def _ids(store: Store, key: str) -> frozenset[str]:
    paths = store.tombstones.glob(f"{key}-*")
    return frozenset(word for path in paths for word in path.read_text("ascii", "replace").split())


def write_tombstone(store: Store, tombstone: Tombstone) -> None:
    store.tombstones.mkdir(mode=0o700, exist_ok=True)
    path = store.tombstones / f"{tombstone.key}-{tombstone.before_us}"
    ids = tombstone.ids | _ids(store, tombstone.key)
    with atomic_write(path, private=True) as file:
        file.write("".join(f"{each}\n" for each in sorted(ids)).encode())


def mark_undone(store: Store, identity: str) -> None:
    store.undo_marks.mkdir(mode=0o700, exist_ok=True)
    (store.undo_marks / identity).touch(mode=0o600)


def withdraw(store: Store, segment: Segment) -> None:
    """Take back what `segment` holds, here and in any store that this one is merged into."""
    mark_undone(store, segment.identity)
    segment.path.unlink(missing_ok=True)
