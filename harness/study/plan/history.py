"""What a store's tape says about a study. There is no other record of its progress.

Every run of a study carries `Labels`. Their names and meanings are part of the bundle format.
"""

import json
import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

import msgspec
from msgspec import Struct

from memtoll.harness.study.plan.schema import Split
from memtoll.proxy.common.errors import MemtollError
from memtoll.proxy.common.files import atomic_write
from memtoll.proxy.store import Store
from memtoll.proxy.store.folder import run_key
from memtoll.proxy.store.ledger import Ledger
from memtoll.proxy.store.records import Outcome
from memtoll.proxy.store.runs import Run, read_runs

Stage = Literal["build", "pilot", "run"]
_LAST_STORE = ".store"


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
    hashing: str = "1"
    """The version of the method that hashed its plan: see `aliases`."""
    carries_over: str = ""
    """`PlannedCell.carries`."""
    episodes: str = ""
    """How many its cell is to have. With these two, a plain report weighs a verdict as the study does."""
    stopping: str = ""
    """The `StoppingRule` as JSON, if there is one."""
    repeats: str = ""
    """`ArmSetup.repeats`."""
    build: str = ""
    """Under `builds`, the number of the one that it used."""
    sequences: str = ""
    """Under `orders`, a JSON list: for each of `tasks`, a number shared by those that use one memory."""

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


@dataclass
class StudyRun(Run):
    labels: Labels = field(kw_only=True)

    @property
    def ended_well(self) -> bool:
        return bool(self.contents.ends) and self.contents.ends[-1].exit_status == 0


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
        scorings = [(scoring, run) for run in self.of([identity]) for scoring in run.counted_scorings]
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


def read_study_history(store: Store, study: str, earlier: StudyHistory | None = None) -> StudyHistory:
    """A run's records are read when first needed. Those of `earlier` are kept unless the run has grown."""
    known = {run.name: run for run in earlier.runs} if earlier else {}
    runs = []
    for name, run in read_runs(store).items():
        if name in known and known[name].segments == run.segments:
            runs.append(known[name])
        elif (labels := Labels.from_tape(run.start.labels)) and labels.study == study:
            runs.append(StudyRun(run.key, run.segments, run.starts, labels=labels))
    return StudyHistory(tuple(runs))


def account_of(study: str) -> str:
    """How the study's accounts in the store's ledger begin. Each ends with its shard."""
    return f"study {run_key(study)} "


def note_store(store: Store, output: Path) -> None:
    """Leave word in the study's `output` of where it was run, for `store_elsewhere`."""
    output.mkdir(parents=True, exist_ok=True)
    with atomic_write(output / _LAST_STORE) as file:
        file.write(os.fsencode(os.path.relpath(store.root.resolve(), output.resolve())))


def _has_paid_for(store: Store, study: str) -> bool:
    if read_study_history(store, study).runs:
        return True
    return any(tally.account.startswith(account_of(study)) for tally in Ledger(store).read())


def store_elsewhere(store: Store, file: Path, output: Path, study: str) -> Store | None:
    """Where the study has run, if it has not in `store`: its last store, or one above its `file`."""
    if _has_paid_for(store, study):
        return None
    places = [folder / ".memtoll" for folder in file.resolve().parents]
    with suppress(OSError):
        places.insert(0, (output / os.fsdecode((output / _LAST_STORE).read_bytes())).resolve())
    for place in places:
        with suppress(OSError, MemtollError):  # it may be another user's
            if _has_paid_for(other := Store(place), study):
                return other
    return None
