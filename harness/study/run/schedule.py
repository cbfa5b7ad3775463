"""What is left to do, in what order, and in which shard. No I/O.

Every choice is a function of the plan and its seed, so machines that share nothing else agree on it.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from memtoll.harness.study.plan.fingerprints import digest
from memtoll.harness.study.plan.history import Scored, StudyHistory
from memtoll.harness.study.plan.kind import Build
from memtoll.harness.study.plan.load import Study
from memtoll.harness.study.plan.schema import Split
from memtoll.harness.study.plan.snapshot import PlannedCell
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.store.records import Outcome


@dataclass(frozen=True)
class Shard:
    index: int = 1
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(r"\s*(\d{1,6})\s*/\s*(\d{1,6})\s*", text)
        if not found or not 1 <= int(found[1]) <= int(found[2]):
            raise InputError(f"The shard {text!r} is not I/N with I from 1 to N. Write it as in --shard 2/3.")
        return cls(int(found[1]), int(found[2]))

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"

    def takes(self, position: int) -> bool:
        return position % self.count == self.index - 1


WHOLE = Shard()


@dataclass(frozen=True)
class Unit:
    """One trial of some of a cell's tasks."""

    cell: PlannedCell
    identity: str
    trial: int
    tasks: tuple[str, ...]
    build: Build | None
    indivisible: bool

    @property
    def label(self) -> str:
        return f"{self.cell.label}, trial {self.trial}"


@dataclass(frozen=True)
class Assignment:
    """The part of a unit that one job does."""

    unit: Unit
    tasks: tuple[str, ...]
    resumes: str | None
    earlier: Mapping[str, Outcome]


def shuffled(names: Iterable[str], seed: int) -> list[str]:
    """An order that no release of Python changes, and that one more name does not upset."""
    return sorted(names, key=lambda name: digest([seed, name]))


def _unit(study: Study, cell: PlannedCell, split: Split, trial: int, tasks: Sequence[str]) -> Unit:
    indivisible = cell.carries_over or not study.kind.selects_tasks(cell.arm)
    identity = cell.identities[split]
    if indivisible and len(tasks) < len(study.tasks(split)):
        identity = digest([identity, tasks])  # a pilot's short sequence is no part of the long one
    return Unit(cell, identity, trial, tuple(tasks), study.kind.build_of(cell.name), indivisible)


def _in_order(study: Study, units: Iterable[Unit]) -> list[Unit]:
    """Trial by trial, so that a study cut short has whole trials to compare."""
    return sorted(units, key=lambda unit: (unit.trial, digest([study.plan.seed, unit.label])))


def full_run(study: Study, split: Split, shard: Shard = WHOLE) -> list[Unit]:
    """A shard takes some tasks of every cell, so coupled calls meet in it. The exceptions go whole to one
    shard: a trial of an arm that cannot be divided, and all the cells of a memory that has to be built."""
    tasks = study.tasks(split)
    own = {task for position, task in enumerate(shuffled(tasks, study.plan.seed)) if shard.takes(position)}
    groups: dict[Build | str, int] = {}
    units = []
    for cell in study.snapshot.cells:
        for trial in range(1, study.plan.trials + 1):
            unit = _unit(study, cell, split, trial, tasks)
            if unit.build or unit.indivisible:
                if shard.takes(groups.setdefault(unit.build or unit.label, len(groups))):
                    units.append(unit)
            elif own:
                units.append(_unit(study, cell, split, trial, [task for task in tasks if task in own]))
    return _in_order(study, units)


def pilot_run(study: Study, split: Split, size: int) -> list[Unit]:
    """The first trial of the same few tasks in every cell."""
    for arm in study.kind.arms():
        if not study.kind.selects_tasks(arm):
            raise InputError(
                f"The arm {arm!r} cannot be told which tasks to run, so a pilot would run them all. "
                "Put {tasks}, {tasks_file} or {task} in its command, or go straight to `memtoll study run`."
            )
    chosen = set(shuffled(study.tasks(split), study.plan.seed)[:size])
    tasks = [task for task in study.tasks(split) if task in chosen]
    return _in_order(study, (_unit(study, cell, split, 1, tasks) for cell in study.snapshot.cells))


def left_to_do(units: Iterable[Unit], history: StudyHistory, scorer: str) -> Iterator[Assignment]:
    """A task that was begun is taken up in the lineage that began it, where its calls are on the tape."""
    scored: dict[str, dict[tuple[str, int], Scored]] = {}
    for unit in units:
        if unit.identity not in scored:
            scored[unit.identity] = history.scored(unit.identity)
        done = {task: found for (task, trial), found in scored[unit.identity].items() if trial == unit.trial}
        pending = [task for task in unit.tasks if task not in done or done[task].run.labels.scorer != scorer]
        if pending and unit.indivisible:
            pending = list(unit.tasks)
        attempts = (run for run in history.of([unit.identity]) if run.labels.trial == unit.trial)
        lineage = {task: run.root for run in attempts for task in run.labels.tasks}
        lineage |= {task: found.run.root for task, found in done.items()}
        by_lineage: dict[str | None, list[str]] = {}
        for task in pending:
            by_lineage.setdefault(lineage.get(task), []).append(task)
        for root, tasks in by_lineage.items():
            earlier = {task: done[task].outcome for task in tasks if task in done}
            yield Assignment(unit, tuple(tasks), root, earlier)
