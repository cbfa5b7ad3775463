"""Thresholds for CI. Each function gives what fails, in words. A figure that is unknown always fails."""

import math
from collections.abc import Iterator

from memtoll.analyzer.document.numbers import counted, percent
from memtoll.analyzer.report.model import Report
from memtoll.analyzer.report.model.cells import Cell
from memtoll.analyzer.report.model.gains import RATIO_GAPS
from memtoll.analyzer.report.recommendation.figures import full_ratio

_ROUNDING = 1e-9


def _judged_cells(report: Report) -> list[Cell]:
    """Those of every arm but the baseline, or the baseline's if it is the only arm."""
    return [cell for cell in report.cells if cell.arm != report.baseline] or list(report.cells)


def over_cost_ratio(report: Report, most: float) -> Iterator[str]:
    """By the estimate of the ratio with building."""
    compared = {c.key: c for c in report.comparisons}
    for cell in _judged_cells(report):
        if not (c := compared.get(cell.key)):
            yield f"{cell.label} has no cost ratio, as it was not compared with a baseline"
        elif (ratio := full_ratio(report, c)) is None:
            gap = c.cost_ratio_gap if c.cost_ratio is None else None
            why = RATIO_GAPS[gap] if gap else "the cost of building is unknown"
            yield f"{cell.label} has no cost ratio, as {why}"
        elif ratio > most + _ROUNDING:
            yield f"{cell.label} costs {ratio:.4g} times as much as the baseline"


def under_success(report: Report, least: float) -> Iterator[str]:
    """The rate must also hold with every missing score set against it."""
    unpaired = {c.key: set(c.only_in_baseline) for c in report.comparisons}
    for cell in _judged_cells(report):
        if cell.success_rate is None:
            yield f"{cell.label} has no scores"
            continue
        never_run = unpaired.get(cell.key, set()) - {result.task for result in cell.task_results}
        missing = cell.missing_episodes + len(never_run) * cell.trials
        total = math.fsum((result.score or 0) * result.trials for result in cell.task_results)
        if cell.success_rate < least - _ROUNDING:
            yield f"{cell.label} scores {percent(cell.success_rate)}"
        elif missing and (lowest := total / (cell.episodes + missing)) < least - _ROUNDING:
            scores = counted(missing, "missing score")
            yield f"{cell.label} has {scores}, which could put it at {percent(lowest)}"
