"""Executing a job: for each task, recall, ask and score; and then let a memory that learns do so."""

import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from msgspec.structs import replace

from memtoll.harness.ownwork.agents.gateway import CallFailed
from memtoll.harness.ownwork.budget import fit
from memtoll.harness.ownwork.inputs.history import Record
from memtoll.harness.ownwork.inputs.tasks import Query, Task
from memtoll.harness.ownwork.memories.growing import GrowingMemory
from memtoll.harness.ownwork.memories.replies import replies_in
from memtoll.harness.ownwork.prompts import task_prompt
from memtoll.harness.ownwork.scoring.evidence import recalled_share, trace
from memtoll.harness.ownwork.scoring.recall import EVIDENCE_RECALL
from memtoll.harness.ownwork.scoring.scorer import Scorer, expected_text
from memtoll.harness.study.plan.kind import Job
from memtoll.proxy.common.errors import MemtollError
from memtoll.proxy.common.text import escape_surrogates
from memtoll.proxy.store.detail import Detail, FieldDetail
from memtoll.proxy.store.records import Outcome

# A wrong key or a dead gateway fails every task alike, and there is no point in trying them all.
_FAILURES_IN_A_ROW = 3


@dataclass(frozen=True, kw_only=True)
class Episodes:
    template: str
    instructions: str
    budget: int | None
    history: Mapping[str, Record]
    stored: Sequence[str]
    recall: Callable[[Query, str], Sequence[str]]
    ask: Callable[[str, str], str]
    """`recall` and `ask` also take the task's id, to tag their calls with."""
    scorer: Scorer
    growing: GrowingMemory | None = None
    """The memory, if it learns. `stored` is then what it began with."""

    def run(self, job: Job, tasks: Mapping[str, Task]) -> Iterator[Outcome]:
        failures = 0
        for task in map(tasks.__getitem__, job.tasks):
            if job.stop.is_set():
                return
            outcome = job.earlier.get(task.id) or Outcome(task=task.id)
            try:
                if task.id not in job.earlier:
                    outcome = self._attempt(task.id, task.query, list(task.keys))
                if "output" in outcome.detail:  # an earlier attempt that got no answer stays as it was
                    outcome, failures = self._scored(task, outcome), 0
            except CallFailed as failure:
                if job.stop.is_set():
                    return
                kept = {key: value for key, value in outcome.detail.items() if key != "fields"}
                outcome = replace(
                    outcome, score=None, metrics={}, error=escape_surrogates(str(failure)), detail=kept
                )
                failures = 0 if failure.this_task_only else failures + 1
            asked = Detail(
                question=escape_surrogates(task.query.text), expected=escape_surrogates(expected_text(task))
            )
            if self.growing and task.id not in job.earlier:
                if failures:  # the tasks after it would be paid for again, once this one is answered
                    raise MemtollError(f"the task {task.id!r} got no answer. {outcome.error}")
                if "output" in outcome.detail:
                    self.growing.learn(task, outcome)
            memory = self.growing.folder if self.growing else job.memory
            if memory and task.id not in job.earlier and (replies := replies_in(memory))["unread"]:
                asked["builder_replies"] = replies
            yield replace(outcome, detail={**outcome.detail, **asked})
            if failures == _FAILURES_IN_A_ROW:
                raise MemtollError(f"{failures} tasks in a row got no answer. {outcome.error}")

    def _attempt(self, task: str, query: Query, fields: Sequence[str]) -> Outcome:
        """Ask the agent. Of the answer key, it sees only the fields' names."""
        shape = ", ".join(f"{json.dumps(field, ensure_ascii=False)}: ..." for field in fields)
        values = {
            "instructions": self.instructions,
            "request": query.text,
            "date": query.date or "unknown",
            "shape": f"{{{shape}}}",
        }
        started = time.monotonic()
        recalled = self.recall(query, task)
        fitted = fit(
            recalled,
            self.growing.stored if self.growing else self.stored,
            self.budget,
            lambda text, cut: task_prompt(self.template, text, cut, **values),
        )
        output = escape_surrogates(self.ask(fitted.prompt, task))
        positions = {passage: position for position, passage in enumerate(self.stored)}
        detail = Detail(output=output, recalled=[positions.get(passage, passage) for passage in fitted.shown])
        return Outcome(task=task, latency_s=round(time.monotonic() - started, 4), detail=dict(detail))

    def _scored(self, task: Task, attempt: Outcome) -> Outcome:
        verdicts = self.scorer.verdicts(task, attempt.detail["output"])
        shown = [self.stored[item] if isinstance(item, int) else item for item in attempt.detail["recalled"]]
        fields = {
            field: FieldDetail(
                reason=verdict.reason, trace=trace(task.keys[field], self.history, self.stored, shown)
            )
            for field, verdict in verdicts.items()
        }
        scores = [verdict.score for verdict in verdicts.values()]
        metrics = {"field_score": fmean(scores)}
        needed = [name for key in task.keys.values() if key.needs_all for name in key.evidence]
        if (share := recalled_share(needed, self.history, self.stored, shown)) is not None:
            metrics[EVIDENCE_RECALL] = share
        return replace(
            attempt,
            score=min(scores),
            error=None,
            metrics=metrics,
            detail=attempt.detail | {"fields": fields},
        )
