"""What each run holds, in brief, read from the tape alone: enough to decide where outcomes go."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from memtoll.proxy.store.folder import Segment, SegmentReader, Store, run_key
from memtoll.proxy.store.records import Call, RunStart, Scoring
from memtoll.proxy.wire import classify

Cell = tuple[str | None, tuple[tuple[str, str], ...]]
"""An arm, None if no arm was given, and its factors in order."""

Attempt = tuple[str | None, int | None]
"""A task and a trial, as they were given."""


def cell_of(arm: str | None, factors: Mapping[str, str]) -> Cell:
    return arm, tuple(sorted(factors.items()))


@dataclass
class RunHistory:
    start: RunStart
    calls: dict[Cell, dict[Attempt, float]] = field(default_factory=lambda: defaultdict(dict))
    """For each cell with model calls, when each of its attempts began."""
    scorings: list[Scoring] = field(default_factory=list)
    call_count: int = 0
    last_call_at: float = 0.0
    has_misses: bool = False

    @property
    def run(self) -> str:
        return self.start.run

    @property
    def root(self) -> str:
        return self.start.replay_of or self.start.run

    @property
    def is_replay(self) -> bool:
        return self.start.replay_of is not None and not self.start.resumes

    def scorings_of(self, cell: Cell) -> list[Scoring]:
        return [scoring for scoring in self.scorings if cell_of(scoring.arm, scoring.factors) == cell]


def histories(store: Store, runs: Iterable[str] | None = None) -> dict[str, RunHistory]:
    """The history of each of `runs` that the store has, or of every run, oldest first."""
    keys = None if runs is None else set(map(run_key, runs))
    found: dict[str, RunHistory] = {}
    for segment in store.segments():
        if (keys is None or segment.run_key in keys) and (part := _read(segment)):
            whole = found.setdefault(part.run, RunHistory(part.start))
            for cell, attempts in part.calls.items():
                whole.calls[cell] = attempts | whole.calls[cell]
            whole.scorings += part.scorings
            whole.call_count += part.call_count
            whole.last_call_at = max(whole.last_call_at, part.last_call_at)
            whole.has_misses |= part.has_misses
    return found


# A `Segment` holds its size and time, so one that has grown is read again.
@lru_cache(maxsize=4096)
def _read(segment: Segment) -> RunHistory | None:
    records = iter(SegmentReader(segment))
    if not isinstance(start := next(records, None), RunStart):
        return None
    history = RunHistory(start)
    for record in records:
        if isinstance(record, Scoring):
            history.scorings.append(record)
        elif isinstance(record, Call) and classify(record.method, record.path) != "other":
            history.call_count += 1
            history.has_misses |= record.origin == "miss"
            if record.origin not in ("miss", "refused"):
                attempts = history.calls[cell_of(record.arm, record.factors)]
                attempts.setdefault((record.task, record.trial), record.at)
                history.last_call_at = max(history.last_call_at, record.at)
    return history
