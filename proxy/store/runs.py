"""A store's runs and their lineages, read from the tape alone.

A run relates to others in two ways. It continues one, as a replay or a resume: `RunStart.root` says which,
and that makes a lineage. Or it depends on some, without being part of their lineage: `Run.needs` lists those.
"""

import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.settings import did_you_mean
from memtoll.proxy.common.text import counted
from memtoll.proxy.store.folder import Segment, SegmentReader, Store
from memtoll.proxy.store.records import Call, RunEnd, RunStart, Scoring
from memtoll.proxy.wire.apis import classify

Attempt = tuple[str | None, int | None]
"""A task and a trial, as they were given."""


@dataclass
class RunContents:
    """A summary of a run's records, or of one segment's. Only model calls are counted."""

    attempts: dict[CellKey, dict[Attempt, float]] = field(default_factory=lambda: defaultdict(dict))
    """For each cell with calls, when each of its attempts began."""
    scorings: list[Scoring] = field(default_factory=list)
    ends: list[RunEnd] = field(default_factory=list)
    calls: int = 0
    misses: int = 0
    last_call_at: float = 0.0
    other_records: int = 0
    """In a segment, those that are neither its start nor a scoring."""


@dataclass(frozen=True)
class Import:
    """A scoring that is alone in its segment, and so can be taken back."""

    segment: Segment
    scoring: Scoring

    def __str__(self) -> str:
        source = f" from {self.scoring.source}" if self.scoring.source else ""
        return f"{counted(len(self.scoring.outcomes), 'outcome')} of {self.scoring.cell.label}{source}"


@dataclass
class Run:
    key: str
    segments: list[Segment] = field(default_factory=list)
    starts: list[RunStart] = field(default_factory=list)
    """One for each time that it was started. Empty only if every segment is damaged from its beginning."""

    @property
    def start(self) -> RunStart:
        return self.starts[0]

    @property
    def name(self) -> str:
        return self.start.run if self.starts else self.key

    @property
    def root(self) -> str:
        return self.start.root

    @property
    def ids(self) -> set[str]:
        """Every copy of the run has these, and no other run does, even one of the same name."""
        return {start.id for start in self.starts}

    @property
    def needs(self) -> set[str]:
        """The runs that it replays, resumes, or takes its memory from."""
        return {name for start in self.starts for name in (start.replay_of, *start.uses) if name}

    @cached_property
    def contents(self) -> RunContents:
        """This reads all of the run's segments."""
        whole = RunContents()
        for part in map(_read_contents, self.segments):
            for cell, attempts in part.attempts.items():
                whole.attempts[cell] = attempts | whole.attempts[cell]
            whole.scorings += part.scorings
            whole.ends += part.ends
            whole.calls += part.calls
            whole.misses += part.misses
            whole.last_call_at = max(whole.last_call_at, part.last_call_at)
        return whole

    @property
    def imports(self) -> list[Import]:
        """Oldest first. A study's own scorings are its progress, and are not among them."""
        parts = ((segment, _read_contents(segment)) for segment in self.segments)
        return [
            Import(segment, part.scorings[0])
            for segment, part in parts
            if len(part.scorings) == 1 and part.scorings[0].digest and not part.other_records
        ]

    def without(self, imports: Collection[Import]) -> "Run":
        gone = {each.segment for each in imports}
        return Run(self.key, [segment for segment in self.segments if segment not in gone], self.starts)

    @property
    def is_void(self) -> bool:
        """A replay with misses scored something else, so it replaces no scoring. The SQL steps agree."""
        return self.contents.misses > 0

    @property
    def counted_scorings(self) -> list[Scoring]:
        return [] if self.is_void else self.contents.scorings

    def scorings_of(self, cell: CellKey) -> list[Scoring]:
        """Whether they count or not."""
        return [scoring for scoring in self.contents.scorings if scoring.cell == cell]


class Lineage(list[Run]):
    """A run with its replays and resumes, oldest first."""

    @property
    def root(self) -> str:
        return self[0].root

    @property
    def starts(self) -> list[RunStart]:
        return sorted((start for run in self for start in run.starts), key=lambda start: start.at)

    @property
    def recording_runs(self) -> list[str]:
        """The runs that may have gone upstream: the first, then its resumes."""
        return list(dict.fromkeys([self.root, *(start.run for start in self.starts if start.resumes)]))


def read_runs(store: Store, *, unreadable: bool = False) -> dict[str, Run]:
    """Every run by name, oldest first. `unreadable` adds those whose name cannot be read, by their keys."""
    return _runs_in(store.segments(), unreadable)


def read_run(store: Store, name: str) -> Run | None:
    """One run, found without opening any other's files."""
    return _runs_in(store.segments(name), unreadable=False).get(name)


def _runs_in(segments: Iterable[Segment], unreadable: bool) -> dict[str, Run]:
    by_key: dict[str, Run] = {}
    for segment in segments:
        run = by_key.setdefault(segment.run_key, Run(segment.run_key))
        run.segments.append(segment)
        first = next(iter(SegmentReader(segment)), None)
        if isinstance(first, RunStart) and first.id not in run.ids:
            run.starts.append(first)
    return {run.name: run for run in by_key.values() if run.starts or unreadable}


def lineages(runs: Iterable[Run]) -> dict[str, Lineage]:
    """By the name of their first run."""
    found: dict[str, Lineage] = {}
    for run in runs:
        found.setdefault(run.root, Lineage()).append(run)
    return found


def recording_runs(store: Store, names: Iterable[str]) -> list[str]:
    """Every run that may have gone upstream in the lineages of these, which need not have begun."""
    runs = read_runs(store)
    by_root = lineages(runs.values())
    roots = dict.fromkeys(runs[name].root if name in runs else name for name in names)
    return [name for root in roots for name in (by_root[root].recording_runs if root in by_root else [root])]


def move_command(runs: Iterable[str], arm: str) -> str:
    """For a message: the command that moves these runs to `arm`."""
    chosen = (word for run in runs for word in ("--run", run))
    return f"`{shlex.join(['memtoll', 'tags', 'apply', *chosen, '--arm', arm])}`"


def no_such_run(name: str, known: Collection[str]) -> InputError:
    if not known:
        advice = "The store holds no runs: record one first, or name another store."
        return InputError(f"There is no run {name!r}. {advice}", settings=("store",))
    return InputError(f"There is no run {name!r}.{did_you_mean(name, known)} `memtoll runs` lists them.")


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


# A `Segment` holds its size and time, so one that has grown is read again.
@lru_cache(maxsize=4096)
def _read_contents(segment: Segment) -> RunContents:
    contents = RunContents()
    for record in SegmentReader(segment):
        contents.other_records += not isinstance(record, RunStart | Scoring)
        if isinstance(record, Scoring):
            contents.scorings.append(record)
        elif isinstance(record, RunEnd):
            contents.ends.append(record)
        elif isinstance(record, Call) and classify(record.method, record.path) != "other":
            contents.calls += 1
            contents.misses += record.origin == "miss"
            if not record.was_refused:
                contents.attempts[record.cell].setdefault((record.task, record.trial), record.at)
                contents.last_call_at = max(contents.last_call_at, record.at)
    return contents
