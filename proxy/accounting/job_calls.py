"""What became of a run's calls, and which tasks an outside fault has cut off."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from memtoll.proxy.accounting.call import read_call
from memtoll.proxy.accounting.faults import outside_fault
from memtoll.proxy.accounting.meter import may_be_billed
from memtoll.proxy.accounting.recognise import Recogniser
from memtoll.proxy.rules import Rules
from memtoll.proxy.store.records import Call, Outcome, RunRecord
from memtoll.proxy.wire.types import Request

_ELSEWHERE = (301, 302, 303, 307, 308, 404, 405)
"""With these a gateway says that it does not serve an API at that path."""


class _Attempt(NamedTuple):
    """The last try at one request."""

    task: str | None
    owner: str | None
    path: str
    status: int
    is_embedding: bool
    is_memory: bool
    writes_memory: bool
    is_elsewhere: bool
    has_failed: bool
    """A model call got an error, whoever was at fault."""
    is_answered: bool
    fault: str | None


@dataclass
class JobCalls:
    """A run's model calls, by task. Calls with no task are under None."""

    answered: set[str | None] = field(default_factory=set)
    failed: dict[str | None, str] = field(default_factory=dict)
    """A request was never answered well, though retries may have been made."""
    cut_off: dict[str | None, str] = field(default_factory=dict)
    """As `failed`, and through no fault of the arm's."""
    paid: int = 0
    owners: dict[str | None, set[str]] = field(default_factory=lambda: defaultdict(set))
    lost: list[_Attempt] = field(default_factory=list)
    """The requests behind `cut_off`."""

    def cut_off_among(
        self, outcomes: Collection[Outcome], planned: Collection[str] = ()
    ) -> dict[str | None, str]:
        """`cut_off`, with the tasks whose memory may lack what a lost request would have taught it.

        A task that is neither among the outcomes nor `planned` is unscored, and may be there only to teach.
        """
        scored = {None, *planned, *(outcome.task for outcome in outcomes)}
        has_teaching = bool(planned or self.answered - scored - self.cut_off.keys())
        harmed: dict[str | None, str] = {}  # by owner
        for lost in self.lost:
            if lost.task in scored:
                teaches = bool(lost.task and lost.owner and lost.writes_memory)
            else:  # a runner may also leave a failed task out of its results
                teaches = bool(lost.owner or lost.writes_memory or has_teaching)
            if teaches:
                harmed.setdefault(lost.owner, f"{lost.fault} in {lost.task!r}, which may teach its memory")
        reasons = dict(self.cut_off)
        for outcome in outcomes if harmed else ():
            owners = self.owners.get(outcome.task) or harmed.keys()
            if outcome.owner in harmed and outcome.owner:
                owners = {outcome.owner}
            if reason := next((why for owner, why in harmed.items() if not owner or owner in owners), None):
                reasons.setdefault(outcome.task, reason)
        return reasons


def job_calls(records: Iterable[RunRecord], rules: Rules) -> JobCalls:
    calls, recogniser = JobCalls(), Recogniser(rules)
    last: dict[tuple[str | None, bytes], _Attempt] = {}
    for call in records:
        if isinstance(call, Call) and may_be_billed(call):
            reading = read_call(call, Request())  # only the response matters
            fault, is_model_call = outside_fault(call, reading), reading.api != "other"
            found = recogniser.request(call, read_call(call).request if fault else Request())
            has_failed = is_model_call and (call.status >= 400 or reading.response.outcome == "error")
            attempt = _Attempt(
                task=found.task,
                owner=found.owner,
                path=call.path.partition("?")[0],
                status=call.status,
                is_embedding=reading.api == "embeddings",
                is_memory=found.is_memory,
                writes_memory=found.is_memory and found.purpose.name != "retrieval",
                is_elsewhere=call.status in _ELSEWHERE and not call.was_refused,
                has_failed=has_failed,
                is_answered=is_model_call and not (fault or has_failed),
                fault=fault,
            )
            request = hashlib.sha256(call.path.encode(errors="replace") + call.request).digest()
            last[call.task, request] = attempt
            calls.paid += is_model_call and call.origin == "upstream"
            if found.owner:
                calls.owners[found.task].add(found.owner)
            if attempt.is_answered:
                calls.answered |= {call.task, found.task}
            elif fault and call.origin == "refused" and not call.client_left:  # no retry makes up for this
                calls.cut_off[found.task] = fault
    answers = {it for it in last.values() if it.is_answered}
    for attempt in last.values():
        if attempt.is_elsewhere and _fell_back(attempt, answers):
            continue
        if attempt.fault:
            calls.cut_off.setdefault(attempt.task, attempt.fault)
            calls.lost.append(attempt)
        elif attempt.has_failed:
            calls.failed[attempt.task] = f"the gateway answered with an error ({attempt.status})"
    return calls


def _fell_back(probe: _Attempt, answers: Collection[_Attempt]) -> bool:
    """Whether the runner tried an API that the gateway never serves, and got the work done by another."""
    if any(answer.path == probe.path for answer in answers):
        return False
    return any(
        answer.is_embedding == probe.is_embedding
        and (answer.is_memory or not probe.is_memory)
        and (answer.task == probe.task or probe.task is None)
        for answer in answers
    )
