"""Why a call has no recording."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from memtoll.proxy.server.replay.differences import RequestDifference, describe, differences
from memtoll.proxy.server.replay.recordings import Recordings
from memtoll.proxy.server.tag_parser import CellTrial, Tags
from memtoll.proxy.store.records import Call
from memtoll.proxy.store.runs import calls_of

_CANDIDATES = 200
_NO_TASK = "It has no task id, so replay needs the calls in their recorded order: use one worker."
_CARRY_OVER = "If memory carries over between tasks, replay needs the tasks in their recorded order."


@dataclass(frozen=True)
class Miss:
    task: str | None
    path: str
    reason: Literal["never recorded", "used up"]
    explanation: str
    difference: str | None = None
    """From the nearest recording. Finding that reads the tape, so only a replay's first misses have it."""

    def __str__(self) -> str:
        task = f" for task {self.task!r}" if self.task is not None else ""
        head = f"Replay miss{task} at {self.path}: {self.explanation}"
        return f"{head}\n{textwrap.indent(self.difference, '  ')}" if self.difference else head


def find_miss(recordings: Recordings, call: Call, tags: Tags) -> Miss:
    order = _NO_TASK if call.task is None else _CARRY_OVER
    if count := sum(len(occurrences.calls) for occurrences in recordings.matching(call, tags)):
        times = "once" if count == 1 else f"{count} times"
        said = f"this request was recorded {times}, and its recordings are used up. {order}"
        return Miss(call.task, call.path, "used up", said)
    return Miss(call.task, call.path, "never recorded", f"this request was never recorded. {order}")


def with_difference(miss: Miss, recordings: Recordings, call: Call) -> Miss:
    """Slow: run it off the event loop."""
    if miss.reason == "used up":
        return miss
    return replace(miss, difference=_under_other_tags(recordings, call) or _nearest(recordings, call))


def _label(task: str | None, tagged: CellTrial) -> str:
    trial = f", trial {tagged.trial}" if tagged.trial else ""
    return f"{'no task id' if task is None else f'task {task!r}'}, cell {tagged.cell.label}{trial}"


def _under_other_tags(recordings: Recordings, call: Call) -> str | None:
    key = recordings.key(call)
    same = [(task, group) for (task, other), group in recordings.by_key.items() if other == key]
    if not same:
        return None
    task, group = min(same, key=lambda found: found[0] != call.task)
    return (
        "The nearest recording is the same request with other tags.\n"
        f"  recorded: {_label(task, group[0].recorded_as)}\n"
        f"  now:      {_label(call.task, CellTrial.of(call))}"
    )


def _candidates(recordings: Recordings, call: Call) -> Iterator[Call]:
    """Whole recordings from the tape. Those of the same task and path that are still unused are likeliest."""
    ranks = {
        each.calls[0].id: (task != call.task, each.calls[0].path != call.path, each.used >= len(each.calls))
        for (task, _), group in recordings.by_key.items()
        for each in group
    }
    best = sorted(ranks, key=lambda call_id: ranks[call_id])[:_CANDIDATES]
    wanted = {call_id for call_id in best if ranks[call_id][:2] == ranks[best[0]][:2]}
    for run in recordings.runs:
        for _, recorded in calls_of(recordings.store, run):
            if recorded.id in wanted:
                wanted.remove(recorded.id)
                yield recorded
            if not wanted:
                return


def _nearest(recordings: Recordings, call: Call) -> str | None:
    asked = recordings.matcher.body(call)

    def compare(recorded: Call) -> tuple[Call, list[RequestDifference]]:
        paths = differences(f"{recorded.method} {recorded.path}", f"{call.method} {call.path}", "the path")
        return recorded, [*paths, *differences(recordings.matcher.body(recorded), asked)]

    compared = map(compare, _candidates(recordings, call))
    best = min(compared, key=lambda entry: sum(found.size for found in entry[1]), default=None)
    if best is None:
        return None
    nearest, found = best
    tags = _label(nearest.task, CellTrial.of(nearest))
    head = f"The nearest recording is call {nearest.id} ({tags}). It differs"
    if not found:
        return f"{head} only in how a number is written, such as 1 and 1.0."
    return f"{head}\n{describe(found)}\nIf that part may vary, declare it in a [[volatile]] rule."
