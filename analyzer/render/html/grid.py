"""The task-by-cell grid: who passed what, and which tasks were rescued or harmed."""

from collections import Counter
from typing import Literal

from msgspec import Struct

from memtoll.analyzer.report.model import Report
from memtoll.analyzer.report.model.cells import TaskResult
from memtoll.proxy.common.cell import CellKey

MOST_ROWS = 2000
MOST_MARKS = 16_000

State = Literal["harmed", "rescued", "failed", "passed", "missing", "unscored", "unrun"]
STATES: dict[State, tuple[str, str]] = {
    "harmed": ("▼", "harmed"),
    "rescued": ("▲", "rescued"),
    "failed": ("○", "failed"),
    "passed": ("●", "passed"),
    "missing": ("?", "missing"),
    "unscored": ("–", "unscored"),
    "unrun": ("·", "not run"),
}
"""Each state's symbol and name, in the order in which they need reading."""


class GridColumn(Struct, frozen=True):
    cell: CellKey
    baseline: int | None
    """The column that it is compared with."""


class Mark(Struct, frozen=True):
    state: State
    passed: bool | None


class GridRow(Struct, frozen=True):
    task: str
    marks: tuple[Mark, ...]


class TaskGrid(Struct, frozen=True):
    columns: tuple[GridColumn, ...]
    rows: tuple[GridRow, ...]
    """Harmed tasks first, then rescued ones."""
    tasks: int
    """With those beyond the grid's bound."""


def grid_of(report: Report, *, bounded: bool = True) -> TaskGrid:
    comparisons = {comparison.key: comparison for comparison in report.comparisons}
    keys = [cell.key for cell in report.cells]
    # Each baseline stands before the arms that are compared with it.
    anchors = [keys.index(comparisons[key].baseline if key in comparisons else key) for key in keys]
    cells = [report.cells[place] for place in sorted(range(len(keys)), key=anchors.__getitem__)]
    place_of = {cell.key: place for place, cell in enumerate(cells)}

    harmed = Counter(task for comparison in report.comparisons for task in comparison.harmed_tasks)
    rescued = Counter(task for comparison in report.comparisons for task in comparison.rescued_tasks)
    tasks = dict.fromkeys(result.task for cell in cells for result in cell.task_results)
    scored = {it.task for cell in cells for it in cell.task_results if it.trials or it.errors}
    most = min(MOST_ROWS, MOST_MARKS // max(len(cells), 1)) if bounded else None
    shown = sorted(tasks, key=lambda task: (-harmed[task], -rescued[task], task not in scored))[:most]

    columns, marks, stopped = [], [], _stopped_early(report)
    for cell in cells:
        changes: dict[str, State] = {}
        if comparison := comparisons.get(cell.key):
            changes |= dict.fromkeys(comparison.rescued_tasks, "rescued")
            changes |= dict.fromkeys(comparison.harmed_tasks, "harmed")
        columns.append(GridColumn(cell.key, place_of[comparison.baseline] if comparison else None))
        results, has_stopped = {result.task: result for result in cell.task_results}, cell.key in stopped
        marks.append([_mark(results.get(it), changes.get(it), it in scored, has_stopped) for it in shown])
    rows = tuple(GridRow(task, tuple(column[place] for column in marks)) for place, task in enumerate(shown))
    return TaskGrid(tuple(columns), rows, len(tasks))


def _stopped_early(report: Report) -> set[CellKey]:
    """A cell stops only when its blocks are whole, so the tasks that it lacks are those of later blocks."""
    if not report.stopping:
        return set()
    looks = report.stopping.looks
    ended = {
        c.key for c in report.comparisons if c.stop and c.stop.reason != "undecided" and c.stop.look < looks
    }
    going_on = {c.baseline for c in report.comparisons if c.key not in ended}
    return ended | ({c.baseline for c in report.comparisons} - going_on)


def _mark(result: TaskResult | None, change: State | None, is_scored: bool, has_stopped: bool) -> Mark:
    if result is None and has_stopped:
        return Mark("unrun", None)
    if result is None or result.passed is None:
        return Mark("missing" if is_scored else "unscored", None)
    return Mark(change or ("passed" if result.passed else "failed"), result.passed)
