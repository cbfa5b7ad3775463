"""A memory that learns after each task. This is the one place where anything of a task reaches a memory.

Invariants:
- It is told the request and the agent's own answer. The score, and the expected answer, reach it only as the
  arm's `feedback` says. A scorer's reasons never do, since they may quote the expected answer.
- Each job works on its own copy of the build, so nothing passes from one order or owner to another.
"""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from memtoll.harness.ownwork.agents.gateway import CallFailed
from memtoll.harness.ownwork.inputs.history import Record
from memtoll.harness.ownwork.inputs.tasks import Query, Task
from memtoll.harness.ownwork.memories import ArmMemory, read_stored
from memtoll.harness.ownwork.memories.base import Context
from memtoll.harness.ownwork.scoring.answers import without_reasoning
from memtoll.harness.ownwork.scoring.scorer import expected_text
from memtoll.harness.ownwork.settings import Feedback
from memtoll.proxy.common.text import escape_surrogates
from memtoll.proxy.store.records import Outcome


def lesson(task: Task, outcome: Outcome, feedback: Feedback) -> Record:
    """A finished task as one more record of the history."""
    lines = [
        f"Request: {task.query.text}",
        f"Answer given: {without_reasoning(outcome.detail['output']).strip()}",
    ]
    if feedback != "none" and outcome.score is not None:
        verdict = {0.0: "was wrong", 1.0: "was right"}.get(outcome.score, f"scored {outcome.score:g}")
        lines.append(f"Feedback: the answer {verdict}.")
    if feedback == "expected":
        lines.append(f"Expected answer: {expected_text(task)}")
    return Record(task.id, task.query.date, escape_surrogates("\n".join(lines)))


class GrowingMemory:
    """`context` takes the folder, what is stored, the task's id, and whether the memory is learning."""

    def __init__(
        self,
        memory: ArmMemory,
        built: Path,
        folder: Path,
        context: Callable[[Path, tuple[str, ...], str, bool], Context],
    ) -> None:
        self._memory, self._context = memory, context
        self.folder = shutil.copytree(built, folder)
        self.stored = read_stored(self.folder)

    def recall(self, query: Query, task: str) -> Sequence[str]:
        return self._memory.recall(self._context(self.folder, self.stored, task, False), query)

    def learn(self, task: Task, outcome: Outcome) -> None:
        """A task that the builder refuses, as too long for instance, teaches nothing."""
        record = lesson(task, outcome, self._memory.arm.feedback)
        try:
            self.stored = self._memory.learn(self._context(self.folder, self.stored, task.id, True), record)
        except CallFailed as failure:
            if not failure.this_task_only:
                raise
