"""The order of a study's tasks in each trial, when the plan has `orders`. No I/O.

Every arm meets the same order in a trial. An order depends on the seed and its own number alone, so raising
`orders` keeps those that were run.
"""

from collections.abc import Hashable, Sequence

from memtoll.harness.study.plan.fingerprints import digest
from memtoll.harness.study.plan.load import Study
from memtoll.harness.study.plan.schema import Split


def _sequences(study: Study, split: Split, tasks: Sequence[str], within: Sequence[str]) -> list[list[str]]:
    """The tasks by owner and by their values of the attributes `within`. Each keeps its order."""
    attributes = study.kind.tasks(split)
    groups: dict[Hashable, list[str]] = {}
    for task in tasks:
        key = (study.runner.owner_of(task), *map(attributes[task].get, within))
        groups.setdefault(key, []).append(task)
    return list(groups.values())


def in_order(study: Study, split: Split, trial: int, tasks: Sequence[str]) -> list[str]:
    """The tasks in that trial's order. Those that share a memory stay together."""
    shuffled = sorted(tasks, key=lambda task: digest([study.plan.seed, "order", trial, task]))
    within = sorted({cell.carries_within for cell in study.snapshot.cells if cell.carries_within})
    return [task for sequence in _sequences(study, split, shuffled, within) for task in sequence]


def sequence_numbers(study: Study, split: Split, tasks: Sequence[str], within: str | None) -> list[int]:
    """For each of a job's tasks, a number that it shares with those that use the same memory."""
    sequences = _sequences(study, split, tasks, [within] if within else [])
    numbers = {task: number for number, sequence in enumerate(sequences) for task in sequence}
    return [numbers[task] for task in tasks]
