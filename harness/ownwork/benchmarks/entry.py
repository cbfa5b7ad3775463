"""What a benchmark's reader gives for each entry of its file."""

from dataclasses import dataclass
from typing import Any

from memtoll.harness.ownwork.inputs.columns import text_of
from memtoll.harness.ownwork.inputs.history import Record
from memtoll.harness.ownwork.inputs.tasks import ONLY_FIELD, Key, Query, Task

CATEGORY = "category"


@dataclass(frozen=True)
class BenchmarkEntry:
    """One owner's history and tasks."""

    owner: str
    history: tuple[Record, ...]
    tasks: tuple[Task, ...]
    lost_evidence: tuple[str, ...] = ()
    """The tasks that name, as evidence, a turn that the history lacks."""


def question(
    name: str, owner: str, query: Query, answer: Any, evidence: tuple[str, ...], category: object
) -> Task:
    """A task with one field. With no answer, abstaining is right, and there is no evidence to recall."""
    if not query.text:
        raise ValueError(f"the question {name} is empty")
    key = Key(None) if answer is None else Key(text_of(answer), evidence=evidence, needs_all=True)
    return Task(name, query, {ONLY_FIELD: key}, {CATEGORY: str(category)}, owner)
