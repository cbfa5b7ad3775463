"""Choosing the outputs that a person should read: harmed tasks, then near misses, then the other failures."""

import difflib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from memtoll.analyzer.results.matchers import number_in
from memtoll.harness.ownwork.inputs.columns import text_of
from memtoll.harness.ownwork.inputs.tasks import Task
from memtoll.harness.ownwork.scoring.answers import answers_in
from memtoll.harness.ownwork.scoring.reasons import TRACES
from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.common.text import one_line, printable, shortened
from memtoll.proxy.common.words import mentions, normalise
from memtoll.proxy.store.records import Outcome

KINDS = ("harmed", "near miss", "failed")
_ALIKE = 0.85
_LONGEST_COMPARED = 500  # characters; difflib is quadratic
_CLOSE_NUMBERS = 0.01
_SHOWN_CHARACTERS = 1500


@dataclass(frozen=True)
class FailedOutput:
    """One failed output, and the cells that gave it."""

    kind: str
    task: Task
    outcome: Outcome
    cells: dict[CellKey, str | None]
    """Each cell, and where the first failed field's fact was lost in it."""


def near_miss_reason(answer: Any, expected: Any) -> str | None:
    """Why a scorer that fails this answer may be too strict."""
    given, wanted = normalise(text_of(answer)), normalise(text_of(expected))
    if not given or not wanted:
        return None
    if given == wanted:
        return "it differs only in case, width or spaces"
    if mentions(given, wanted):
        return "it holds the expected value and more"
    if (one := number_in(answer)) is not None and (other := number_in(expected)) is not None:
        close = abs(float(one - other)) <= _CLOSE_NUMBERS * abs(float(other))
        return "its number is within 1% of the expected one" if close else None
    if mentions(wanted, given):
        return "it is part of the expected value"
    if (
        max(len(given), len(wanted)) <= _LONGEST_COMPARED
        and difflib.SequenceMatcher(None, given, wanted).ratio() >= _ALIKE
    ):
        return "it is spelled almost as expected"
    return None


def _failed_fields(task: Task, outcome: Outcome) -> Iterator[tuple[str, Any, str | None]]:
    """Each failed field, its answer, and why it is a near miss if it is one."""
    output = outcome.detail["output"]
    answers = answers_in(output, list(task.keys))
    for field, verdict in outcome.detail["fields"].items():
        if verdict["reason"] and field in task.keys:
            answer = output if answers is None else answers.get(field)
            near = (
                None if verdict["reason"] == "stale" else near_miss_reason(answer, task.keys[field].expected)
            )
            yield field, None if answers is None else answer, near


def failed_outputs(
    cells: Mapping[CellKey, Sequence[Outcome]],
    tasks: Mapping[str, Task],
    baseline: str,
    arms: Sequence[str],
) -> list[FailedOutput]:
    """A task is harmed in a cell where its mean score is below the baseline's."""
    scores: defaultdict[tuple[CellKey, str], list[float]] = defaultdict(list)
    for cell, outcomes in cells.items():
        for outcome in outcomes:
            if outcome.score is not None:
                scores[cell, outcome.task].append(outcome.score)
    found: dict[tuple[str, str, str], FailedOutput] = {}
    for cell, outcomes in cells.items():
        for outcome in outcomes:
            if outcome.score is None or outcome.score == 1 or cell.arm not in arms:
                continue
            task = tasks[outcome.task]
            failed = list(_failed_fields(task, outcome))
            before = scores[CellKey(baseline, cell.factors), task.id]
            harmed = bool(before) and fmean(before) > fmean(scores[cell, task.id])
            kind = "harmed" if harmed else "near miss" if any(near for _, _, near in failed) else "failed"
            failure = found.setdefault(
                (kind, task.id, outcome.detail["output"]), FailedOutput(kind, task, outcome, {})
            )
            traces = (outcome.detail["fields"][field]["trace"] for field, _, _ in failed)
            failure.cells[cell] = next(filter(None, traces), None)
    return sorted(found.values(), key=lambda failure: (KINDS.index(failure.kind), failure.task.id))


def _quoted(label: str, text: str) -> str:
    text = shortened(text, _SHOWN_CHARACTERS, "... (`memtoll show` has it all)")
    return f"  {label:<8}" + printable(text).replace("\n", "\n" + " " * 10)


def describe_failure(failure: FailedOutput) -> str:
    task, outcome = failure.task, failure.outcome
    group = f" ({task.attributes['group']})" if "group" in task.attributes else ""
    by_trace: defaultdict[str | None, list[str]] = defaultdict(list)
    for cell, lost in failure.cells.items():
        by_trace[lost].append(cell.label)
    lines = [one_line(f"{failure.kind.upper()}  {task.id}{group}")]
    for lost, labels in by_trace.items():
        lines.append(_quoted("in", ", ".join(labels) + (f"  (fact: {TRACES[lost]})" if lost else "")))
    lines += [_quoted("prompt", task.query.text), _quoted("output", outcome.detail["output"])]
    for field, answer, near in _failed_fields(task, outcome):
        got, wanted = (text_of(value)[:200] or "null" for value in (answer, task.keys[field].expected))
        reason = outcome.detail["fields"][field]["reason"]
        lines.append(
            one_line(f"  {field}: {reason}; got {got}, expected {wanted}" + (f"; {near}" if near else ""))
        )
    return "\n".join(lines)
