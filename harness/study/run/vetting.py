"""Deciding which of a job's outcomes to keep. No I/O.

Runners swallow errors: a task whose call the cap refused is written down as a failure, and would be
published as one. So an outcome is kept only if the tape shows that its calls were answered.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from memtoll.proxy.store.records import Call, Outcome, RunRecord
from memtoll.proxy.wire.apis import classify

# These say nothing about the request: no key, no funds, a rate limit, or a gateway that is down.
_OUTAGES = {
    401: "the gateway did not accept the key (401)",
    402: "the gateway asked for payment (402)",
    403: "the gateway refused access (403)",
    429: "a rate limit or a quota was reached (429)",
    **{status: f"the gateway was unavailable ({status})" for status in (408, 502, 503, 504, 529)},
}


@dataclass
class JobCalls:
    """A run's model calls, by task. Calls with no task are under None."""

    answered: set[str | None] = field(default_factory=set)
    failed: dict[str | None, str] = field(default_factory=dict)
    """A request was never answered well, though retries may have been made."""
    cut_off: dict[str | None, str] = field(default_factory=dict)
    """As `failed`, and through no fault of the arm's."""
    paid: int = 0


def _cut_off(call: Call) -> str | None:
    if call.origin in ("refused", "miss"):
        return f"the proxy refused a call ({call.status})"
    if call.fault is not None and call.fault != "too-large":
        return f"a call got no whole answer from the gateway ({call.fault})"
    return _OUTAGES.get(call.status)


def job_calls(records: Iterable[RunRecord]) -> JobCalls:
    calls = JobCalls()
    last: dict[tuple[str | None, bytes], tuple[str | None, int]] = {}
    for call in records:
        if isinstance(call, Call) and classify(call.method, call.path) != "other":
            reason = _cut_off(call)
            calls.paid += call.origin == "upstream"
            last[call.task, hashlib.sha256(call.request).digest()] = reason, call.status
            if reason is None and call.status < 400:
                calls.answered.add(call.task)
            elif call.origin == "refused" and reason:  # no retry makes up for this
                calls.cut_off[call.task] = reason
    for (task, _), (reason, status) in last.items():
        if reason:
            calls.cut_off.setdefault(task, reason)
        elif status >= 400:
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
