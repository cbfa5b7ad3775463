"""The task-by-cell grid: who passed what, and which tasks were rescued or harmed."""

from collections import Counter
from typing import Literal

from msgspec import Struct

from memtoll.analyzer.report.model import Report
from memtoll.analyzer.report.model.cells import Cell, TaskResult

MOST_ROWS = 500
MOST_MARKS = 8000

State = Literal["harmed", "rescued", "passed", "failed", "missing"]
SYMBOLS: dict[State, str] = {"rescued": "▲", "harmed": "▼", "passed": "●", "failed": "○", "missing": "–"}


class GridColumn(Struct, frozen=True):
    cell: Cell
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
    """Harmed tasks first, then rescued ones, up to the grid's bound."""
    tasks: int


def grid_of(report: Report) -> TaskGrid:
    comparisons = {comparison.key: comparison for comparison in report.comparisons}
    keys = [cell.key for cell in report.cells]
    # Each baseline stands before the arms that are compared with it.
    anchors = [keys.index(comparisons[key].baseline if key in comparisons else key) for key in keys]
    cells = [report.cells[place] for place in sorted(range(len(keys)), key=anchors.__getitem__)]
    place_of = {cell.key: place for place, cell in enumerate(cells)}

    harmed = Counter(task for comparison in report.comparisons for task in comparison.harmed_tasks)
    rescued = Counter(task for comparison in report.comparisons for task in comparison.rescued_tasks)
    tasks = dict.fromkeys(result.task for cell in cells for result in cell.task_results)
    most = min(MOST_ROWS, MOST_MARKS // max(len(cells), 1))
    shown = sorted(tasks, key=lambda task: (-harmed[task], -rescued[task]))[:most]

    columns, marks = [], []
    for cell in cells:
        changes: dict[str, State] = {}
        if comparison := comparisons.get(cell.key):
            changes |= dict.fromkeys(comparison.rescued_tasks, "rescued")
            changes |= dict.fromkeys(comparison.harmed_tasks, "harmed")
        columns.append(GridColumn(cell, place_of[comparison.baseline] if comparison else None))
        results = {result.task: result for result in cell.task_results}
        marks.append([_mark(results.get(task), changes.get(task)) for task in shown])
    rows = tuple(GridRow(task, tuple(column[place] for column in marks)) for place, task in enumerate(shown))
    return TaskGrid(tuple(columns), rows, len(tasks))


def _mark(result: TaskResult | None, change: State | None) -> Mark:
    if result is None or result.passed is None:
        return Mark("missing", None)
    return Mark(change or ("passed" if result.passed else "failed"), result.passed)
