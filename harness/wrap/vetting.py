"""Deciding which of a command's outcomes to keep. No I/O.

Runners swallow errors: a task whose call the cap refused is written down as a failure, and would be
published as one. So an outcome is kept only if the tape shows that its calls were answered.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from memtoll.proxy.accounting.call import read_call
from memtoll.proxy.accounting.faults import outside_fault
from memtoll.proxy.accounting.meter import may_be_billed
from memtoll.proxy.store.records import Call, Outcome, RunRecord


@dataclass
class JobCalls:
    """A run's model calls, by task. Calls with no task are under None."""

    answered: set[str | None] = field(default_factory=set)
    failed: dict[str | None, str] = field(default_factory=dict)
    """A request was never answered well, though retries may have been made."""
    cut_off: dict[str | None, str] = field(default_factory=dict)
    """As `failed`, and through no fault of the arm's."""
    paid: int = 0


def job_calls(records: Iterable[RunRecord]) -> JobCalls:
    calls = JobCalls()
    last: dict[tuple[str | None, bytes], tuple[str | None, int | None]] = {}
    for call in records:
        if isinstance(call, Call) and may_be_billed(call):
            reading = read_call(call)
            reason, is_model_call = outside_fault(call, reading), reading.api != "other"
            request = hashlib.sha256(call.path.encode(errors="replace") + call.request).digest()
            calls.paid += is_model_call and call.origin == "upstream"
            has_failed = is_model_call and (call.status >= 400 or reading.response.outcome == "error")
            last[call.task, request] = reason, call.status if has_failed else None
            if reason is None and is_model_call and not has_failed:
                calls.answered.add(call.task)
            elif reason and call.origin == "refused" and not call.client_left:  # no retry makes up for this
                calls.cut_off[call.task] = reason
    for (task, _), (reason, status) in last.items():
        if reason:
            calls.cut_off.setdefault(task, reason)
        elif status is not None:
            calls.failed[task] = f"the gateway answered with an error ({status})"
    return calls


def _why_unfinished(outcome: Outcome, calls: JobCalls, rescored: bool) -> str | None:
    task = outcome.task
    if reason := calls.cut_off.get(task) or calls.cut_off.get(None):
        return reason
    failure = calls.failed.get(task) or calls.failed.get(None)
    if outcome.score is None and failure:
        return failure
    if not rescored and not calls.answered & {task, None}:
        # No call of this task was answered.
        return failure or outcome.error or (None if outcome.score is not None else "it has no score")
    return None


def vet(
    outcomes: Iterable[Outcome],
    calls: JobCalls,
    *,
    tasks: Sequence[str],
    rescored: Iterable[str] = (),
    indivisible: bool = False,
) -> tuple[list[Outcome], dict[str, str]]:
    """The outcomes to keep, and why each other task is unfinished."""
    given, again = {outcome.task: outcome for outcome in outcomes}, set(rescored)
    reasons = {
        task: _why_unfinished(given[task], calls, task in again)
        if task in given
        else calls.cut_off.get(task, "it has no outcome")
        for task in tasks
    }
    unfinished = {task: reason for task, reason in reasons.items() if reason}
    # Calls with no task can be replayed only in their order, so their job is taken up again whole.
    if unfinished and (indivisible or None in calls.answered):
        first = next(iter(unfinished.values()))
        unfinished = {task: unfinished.get(task, first) for task in tasks}
    return [given[task] for task in tasks if task not in unfinished], unfinished
