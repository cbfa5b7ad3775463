"""What a store's tape says about a study. There is no other record of its progress.

Every run of a study carries `Labels`. Their names and meanings are part of the bundle format.
"""

import json
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import msgspec
from msgspec import Struct

from memtoll.harness.study.plan.schema import Split
from memtoll.proxy.common.errors import MemtollError
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import Call, Outcome, RunEnd, RunStart, Scoring
from memtoll.proxy.wire import classify

Stage = Literal["build", "pilot", "run"]


class Labels(Struct, frozen=True, kw_only=True):
    study: str
    plan: str
    """`Snapshot.design` when the run began."""
    lock: str = ""
    """The lock's revision in force, if any."""
    split: Split
    shard: str
    stage: Stage
    identity: str
    """The cell's, or the build's."""
    scorer: str = ""
    memory: str = ""
    """The first run of the lineage that built its memory, if any."""
    trial: int = 1
    tasks: tuple[str, ...] = ()
    """Those that the run was given."""

    def on_tape(self) -> dict[str, str]:
        fields = msgspec.structs.asdict(self)
        return {name: text if isinstance(text, str) else json.dumps(text) for name, text in fields.items()}

    @classmethod
    def from_tape(cls, labels: Mapping[str, str]) -> Self | None:
        """None for a run that no study made."""
        try:
            return msgspec.convert({**labels, **{n: json.loads(labels[n]) for n in ("trial", "tasks")}}, cls)
        except (KeyError, ValueError, msgspec.ValidationError):
            return None


@dataclass(frozen=True)
class StudyRun:
    name: str
    root: str
    """The first run of its lineage, which a later attempt resumes."""
    labels: Labels
    scorings: tuple[Scoring, ...]
    ended_well: bool


@dataclass(frozen=True)
class Scored:
    outcome: Outcome
    run: StudyRun


@dataclass(frozen=True)
class StudyHistory:
    runs: tuple[StudyRun, ...]
    """Under every plan and on every split, oldest first."""

    def of(self, identities: Collection[str]) -> list[StudyRun]:
        return [run for run in self.runs if run.labels.identity in identities]

    def scored(self, identity: str) -> dict[tuple[str, int], Scored]:
        """The newest outcome of each task and trial."""
        scorings = [(scoring, run) for run in self.of([identity]) for scoring in run.scorings]
        return {
            (outcome.task, outcome.trial or 1): Scored(outcome, run)
            for scoring, run in sorted(scorings, key=lambda pair: pair[0].at)
            for outcome in scoring.outcomes
        }

    def test_episodes(self) -> int:
        identities = {run.labels.identity for run in self.runs if run.labels.split == "test"}
        return sum(len(self.scored(identity)) for identity in identities)


def names(runs: Iterable[StudyRun]) -> list[str]:
    return [run.name for run in runs]


def labelled_starts(store: Store, study: str) -> dict[str, tuple[RunStart, Labels]]:
    """The study's runs by name, from the first record of each segment."""
    found = ((start, Labels.from_tape(start.labels)) for start in store.run_starts())
    return {start.run: (start, labels) for start, labels in found if labels and labels.study == study}


def store_elsewhere(store: Store, file: Path, study: str) -> Store | None:
    """If `store` has none of the study's runs, the default store at or above its `file` that has."""
    if labelled_starts(store, study):
        return None
    for folder in file.resolve().parents:
        with suppress(OSError, MemtollError):  # somebody else's
            if labelled_starts(other := Store(folder / ".memtoll"), study):
                return other
    return None


def read_study_history(store: Store, study: str) -> StudyHistory:
    runs = []
    for name, (start, labels) in labelled_starts(store, study).items():
        scorings, missed, ended_well = [], False, False
        for record in store.records(name):
            if isinstance(record, Scoring):
                scorings.append(record)
            elif isinstance(record, RunEnd):
                ended_well = record.exit_status == 0
            elif isinstance(record, Call) and record.origin == "miss":
                missed |= classify(record.method, record.path) != "other"
        # A replay inherits its run's labels, and one with misses never replaces a scoring.
        runs.append(
            StudyRun(name, start.replay_of or name, labels, () if missed else tuple(scorings), ended_well)
        )
    return StudyHistory(tuple(runs))
