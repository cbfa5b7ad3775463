"""What is left to do, in what order, and in which shard. No I/O.

Every choice is a function of the plan and its seed, so machines that share nothing else agree on it.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from memtoll.harness.study.plan.fingerprints import digest
from memtoll.harness.study.plan.history import Scored, StudyHistory
from memtoll.harness.study.plan.kind import Build
from memtoll.harness.study.plan.load import Study
from memtoll.harness.study.plan.orders import in_order, sequence_numbers
from memtoll.harness.study.plan.schema import Split
from memtoll.harness.study.plan.snapshot import PlannedCell
from memtoll.proxy.common.cell import CellKey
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
            raise InputError(
                f"The shard {text!r} is not I/N with I from 1 to N. Write it as in 2/3.", settings=("shard",)
            )
        return cls(int(found[1]), int(found[2]))

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"

    def takes(self, position: int) -> bool:
        return position % self.count == self.index - 1


WHOLE = Shard()


@dataclass(frozen=True)
class Unit:
    """One trial of some of a cell's tasks, which have one owner and one build. A job executes one unit."""

    cell: PlannedCell
    identity: str
    trial: int
    tasks: tuple[str, ...]
    build: Build | None
    indivisible: bool
    owner: str | None = None
    resumes: str | None = None
    """The run that began these tasks, if any."""
    earlier: Mapping[str, Outcome] = field(default_factory=dict)
    """Their outcomes under another scorer, if any."""

    @property
    def label(self) -> str:
        owner = f", owner {self.owner}" if self.owner else ""
        return f"{self.cell.label}{owner}, trial {self.trial}"


Rounds = Callable[[StudyHistory], Sequence[Unit]]
"""Gives the next round's units, from what has been done so far. Finished units may be among them."""


def shuffled(names: Iterable[str], seed: int) -> list[str]:
    """A seeded order that is the same in every Python. Adding a name keeps the order of the others."""
    return sorted(names, key=lambda name: digest([seed, name]))


def _units(study: Study, cell: PlannedCell, split: Split, trial: int, tasks: Sequence[str]) -> list[Unit]:
    """One for each owner of the tasks, and each build that they need."""
    indivisible, identity = study.runner.setup(cell.arm).indivisible, cell.identities[split]
    if indivisible and len(tasks) < len(study.tasks(split)):
        identity = digest([identity, tasks])  # a pilot's short sequence does not count toward the full one
    groups: dict[tuple[str | None, Build | None], list[str]] = {}
    for task in in_order(study, split, trial, tasks) if study.plan.orders else tasks:
        build = study.runner.build_of(cell.key, task)
        if build and study.plan.builds:
            build = replace(build, number=trial)
        groups.setdefault((study.runner.owner_of(task), build), []).append(task)
    return [
        Unit(cell, identity, trial, tuple(own), build, indivisible, owner)
        for (owner, build), own in groups.items()
    ]


def owners_in_order(study: Study, split: Split) -> list[str]:
    """The owners of the split's tasks, in the seeded order in which they are run."""
    return shuffled(set(filter(None, map(study.runner.owner_of, study.tasks(split)))), study.plan.seed)


def _in_order(study: Study, units: Iterable[Unit]) -> list[Unit]:
    """Trial by trial and owner by owner, so that a study cut short has whole ones to compare."""
    seed = study.plan.seed
    return sorted(units, key=lambda it: (it.trial, digest([seed, it.owner]), digest([seed, it.label])))


def full_run(study: Study, split: Split, shard: Shard = WHOLE) -> list[Unit]:
    """A shard takes some tasks of every cell, so coupled calls meet in it. The exceptions go whole to one
    shard: an owner's work, a trial of an arm that cannot be divided, and all that needs one build."""
    tasks = study.tasks(split)
    own = {task for position, task in enumerate(shuffled(tasks, study.plan.seed)) if shard.takes(position)}
    owners = {owner for position, owner in enumerate(owners_in_order(study, split)) if shard.takes(position)}
    groups: dict[Build | tuple[CellKey, int], int] = {}
    units = []
    for cell in study.snapshot.cells:
        for trial in range(1, study.plan.trials + 1):
            for unit in _units(study, cell, split, trial, tasks):
                if unit.owner:
                    if unit.owner in owners:
                        units.append(unit)
                elif unit.build or unit.indivisible:
                    if shard.takes(groups.setdefault(unit.build or (cell.key, trial), len(groups))):
                        units.append(unit)
                elif taken := tuple(task for task in unit.tasks if task in own):
                    units.append(replace(unit, tasks=taken))
    return _in_order(study, units)


def block_run(study: Study, split: Split, cells: Iterable[PlannedCell], tasks: Sequence[str]) -> list[Unit]:
    """Every trial of these tasks in these cells."""
    trials = range(1, study.plan.trials + 1)
    return _in_order(
        study,
        (unit for cell in cells for trial in trials for unit in _units(study, cell, split, trial, tasks)),
    )


def _pilot_tasks(study: Study, split: Split, size: int) -> list[str]:
    """Random tasks. Where memory starts empty in each group, two share a group, or none would read it."""
    tasks = shuffled(study.tasks(split), study.plan.seed)
    within = next((cell.carries_within for cell in study.snapshot.cells if cell.carries_within), None)
    if not within:
        return tasks[:size]
    groups = sequence_numbers(study, split, tasks, within)
    kept = groups[: size - 1]
    if len(set(kept)) < len(kept):
        return tasks[:size]
    last = next((at for at in range(size - 1, len(tasks)) if groups[at] in kept), size - 1)
    return [*tasks[: size - 1], *tasks[last : last + 1]]


def pilot_run(study: Study, split: Split, size: int) -> list[Unit]:
    """The first trial of the same few tasks in every cell."""
    for arm in study.kind.arms():
        if not study.runner.setup(arm).selects_tasks:
            raise InputError(
                f"The arm {arm!r} cannot be told which tasks to run, so a pilot would run them all. "
                "Put {tasks}, {tasks_file} or {task} in its command, or go straight to `memtoll study run`."
            )
    chosen = set(_pilot_tasks(study, split, size))
    tasks = [task for task in study.tasks(split) if task in chosen]
    return _in_order(
        study, (unit for cell in study.snapshot.cells for unit in _units(study, cell, split, 1, tasks))
    )


def left_to_do(units: Iterable[Unit], history: StudyHistory, scorer: str) -> Iterator[Unit]:
    """The units' unfinished tasks. One that was begun resumes the run that has its calls on the tape."""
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
            yield replace(unit, tasks=tuple(tasks), resumes=root, earlier=earlier)
