"""Deciding which of a command's outcomes to keep. No I/O.

Runners swallow errors: a task whose call the cap refused is written down as a failure, and would be
published as one. So an outcome is kept only if the tape shows that its calls were answered.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from memtoll.proxy.accounting.job_calls import JobCalls
from memtoll.proxy.store.records import Outcome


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
    planned: Collection[str] = (),
    rescored: Iterable[str] = (),
    indivisible: bool = False,
) -> tuple[list[Outcome], dict[str, str]]:
    """The outcomes to keep, and why each other task is unfinished. `planned` are all the study's tasks."""
    given, again = {outcome.task: outcome for outcome in outcomes}, set(rescored)
    calls = replace(calls, cut_off=calls.cut_off_among(given.values(), {*tasks, *planned}))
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
