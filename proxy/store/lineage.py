"""A run together with its replays and resumes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from memtoll.proxy.store.folder import SegmentReader, Store
from memtoll.proxy.store.records import Call, RunStart


@dataclass(frozen=True)
class Lineage:
    root: str
    starts: tuple[RunStart, ...]
    """Of the first run, its replays and its resumes, oldest first."""

    @property
    def recording_runs(self) -> list[str]:
        """The runs that may have gone upstream: the first, then its resumes."""
        return list(dict.fromkeys([self.root, *(start.run for start in self.starts if start.resumes)]))


def lineage_of(starts: list[RunStart], run: str) -> Lineage:
    root = next((start.replay_of or run for start in starts if start.run == run), run)
    return Lineage(root, tuple(start for start in starts if root in (start.run, start.replay_of)))


def recording_runs(store: Store, runs: Iterable[str]) -> list[str]:
    """Every run that may have gone upstream in the lineages of `runs`."""
    starts = store.run_starts()
    return list(dict.fromkeys(name for run in runs for name in lineage_of(starts, run).recording_runs))


def calls_of(store: Store, run: str, damage: list[str] | None = None) -> Iterator[tuple[RunStart, Call]]:
    """A run's calls, each with the start of the process that recorded it. `damage` collects what is wrong."""
    start = RunStart(run=run)
    for segment in store.segments(run):
        for record in (reader := SegmentReader(segment)):
            if isinstance(record, RunStart):
                start = record
            elif isinstance(record, Call):
                yield start, record
        if damage is not None and reader.state == "damaged":
            damage.append(f"{segment.path.name}: {reader.problem}")
