"""A run together with its replays and resumes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from memtoll.proxy.config import ProxyConfig
from memtoll.proxy.errors import InputError
from memtoll.proxy.prices import Prices
from memtoll.proxy.records import Call, RunStart, new_id
from memtoll.proxy.rules import Rules, parse_rules
from memtoll.proxy.store import SegmentReader, Store
from memtoll.proxy.strict import did_you_mean
from memtoll.proxy.tagging import MAX_TAG_LENGTH

_RUNS_NAMED = 8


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


def find_lineage(config: ProxyConfig, run: str) -> Lineage:
    """The lineage that `--replay RUN` means."""
    starts = config.store.run_starts()
    names = list(dict.fromkeys(start.run for start in starts))
    if run not in names:
        hint = did_you_mean(run, names) + f" The newest are {', '.join(names[-_RUNS_NAMED:])}."
        raise InputError(
            f"There is no run {run!r} in {config.store.root}."
            + (hint if names else " It holds no runs: record one first, or name another store with --store.")
        )
    lineage = lineage_of(starts, run)
    if config.run in names and all(start.run != config.run for start in lineage.starts):
        raise InputError(f"A replay is a new run, and {config.run!r} exists. Give --run another name.")
    return lineage


def continuing(config: ProxyConfig, lineage: Lineage) -> ProxyConfig:
    """`config` for a new run of `lineage`, with what it leaves unset taken from the newest recording."""
    recorded = [start for start in lineage.starts if start.replay_of is None or start.resumes]
    last = (recorded or lineage.starts)[-1]
    # The recording's own command line, with --replay added, still names the first run.
    is_new = config.run is not None and all(start.run != config.run for start in lineage.starts)
    suffix = f"-{'resume' if config.goes_upstream else 'replay'}-{new_id()[:6]}"
    return replace(
        config,
        run=config.run if is_new else lineage.root[: MAX_TAG_LENGTH - len(suffix)] + suffix,
        upstream=config.upstream or last.upstream,
        captures={**last.captures, **config.captures},
        arm=config.arm or last.arm,
        factors={**last.factors, **config.factors},
        trial=config.trial or last.trial,
        rules=config.rules if config.rules != Rules() else parse_rules(last.rules),
        prices=config.prices if config.prices.dumps() else Prices.loads(last.prices),
        builds=config.builds or last.builds,
        uses=config.uses or last.uses,
        labels={**last.labels, **config.labels},
    )
