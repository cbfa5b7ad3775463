"""A store's runs and tombstones, known by what they are and not by their names.

Two machines may each call a run `test`. What tells them apart is the id of the `RunStart` that opens each
segment, which every copy of a run shares and no other run does. A tombstone holds only those ids.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from memtoll.proxy.common.files import atomic_write
from memtoll.proxy.store.folder import Segment, SegmentReader, Store
from memtoll.proxy.store.records import RunStart

EDIT_LOCK = "edit"
"""Held by whatever decides from the tape what to add to it or take from it: import, merge and forget."""


@dataclass
class RunFiles:
    """One run's files in one store."""

    key: str
    segments: list[Segment] = field(default_factory=list)
    starts: list[RunStart] = field(default_factory=list)
    """Empty only if every segment is damaged from its beginning."""

    @property
    def name(self) -> str:
        return self.starts[0].run if self.starts else self.key

    @property
    def ids(self) -> set[str]:
        return {start.id for start in self.starts}

    @property
    def needs(self) -> set[str]:
        """The runs that it replays, resumes, or takes its memory from."""
        return {name for start in self.starts for name in (start.replay_of, *start.uses) if name}


@dataclass(frozen=True)
class Tombstone:
    key: str
    before_us: int
    ids: frozenset[str]

    def covers(self, run: RunFiles) -> bool:
        if self.ids and run.ids:
            return not self.ids.isdisjoint(run.ids)
        return self.hides(run.key, run)

    def hides(self, key: str, run: RunFiles) -> bool:
        """Whether a store with this tombstone would pass over any of the run's files if they bore `key`."""
        return key == self.key and run.segments[0].created_us <= self.before_us


def run_files(store: Store) -> dict[str, RunFiles]:
    """Every live run by its key, oldest first. Reads only the beginning of each segment."""
    found: dict[str, RunFiles] = {}
    for segment in store.segments():
        run = found.setdefault(segment.run_key, RunFiles(segment.run_key))
        run.segments.append(segment)
        if isinstance(first := next(iter(SegmentReader(segment)), None), RunStart):
            run.starts.append(first)
    return found


def tombstones(store: Store) -> list[Tombstone]:
    """One for each name that was forgotten."""
    return [
        Tombstone(key, before_us, frozenset(_ids(store.tombstones.glob(f"{key}-*"))))
        for key, before_us in sorted(store.forgotten().items())
    ]


def _ids(paths: Iterable[Path]) -> list[str]:
    return [word for path in paths for word in path.read_text("ascii", "replace").split()]


def write_tombstone(store: Store, tombstone: Tombstone) -> None:
    store.tombstones.mkdir(mode=0o700, exist_ok=True)
    path = store.tombstones / f"{tombstone.key}-{tombstone.before_us}"
    ids = tombstone.ids.union(_ids([path] if path.exists() else []))
    with atomic_write(path, private=True) as file:
        file.write("".join(f"{each}\n" for each in sorted(ids)).encode())
