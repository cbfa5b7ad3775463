"""The figures by which cells are ranked, read from a report."""

from memtoll.analyzer.report.model import Report
from memtoll.analyzer.report.model.cells import Cell
from memtoll.analyzer.report.model.gains import Comparison
from memtoll.proxy.common.cell import CellKey

_PLACES = 11
"""Figures that agree to so many places are a tie."""


def cell_of(report: Report, key: CellKey) -> Cell:
    return next(cell for cell in report.cells if (cell.arm, cell.factors) == (key.arm, key.factors))


def score_level(report: Report, comparison: Comparison) -> float:
    """The baseline's rate plus the gain. That is the cell's own rate, unless it lacks some of the tasks."""
    return round(
        (cell_of(report, comparison.baseline).success_rate or 0.0) + (comparison.gain or 0.0), _PLACES
    )


def respread_writing(report: Report, key: CellKey) -> float:
    """How a task's dollars change when upfront writing is spread over the uses asked for, not those run."""
    as_run = cell_of(report, key).cost_per_task_usd
    asked = next((it.cost_per_task_usd for it in report.writing if it.key == key.key), None)
    return 0.0 if asked is None or as_run is None else round(asked - as_run, _PLACES)


def building_cost(report: Report, key: CellKey) -> float | None:
    """Dollars per task beyond the cell's cost as run. Zero if nothing was built or spread anew."""
    built = next((built.cost_per_use_usd for built in report.builds if built.key == key.key), 0.0)
    return None if built is None else built + respread_writing(report, key)


def added_cost(report: Report, comparison: Comparison) -> float | None:
    """Dollars per task beyond the baseline's, with building."""
    own, theirs = building_cost(report, comparison), building_cost(report, comparison.baseline)
    if comparison.extra_cost_per_task_usd is None or own is None or theirs is None:
        return None
    return round(comparison.extra_cost_per_task_usd + own - theirs, _PLACES)


def full_cost(report: Report, comparison: Comparison) -> float | None:
    """Dollars per task, with building. Like `score_level`, it goes by the paired tasks where it can."""
    running, built = cell_of(report, comparison).cost_per_task_usd, building_cost(report, comparison)
    baseline = cell_of(report, comparison.baseline).cost_per_task_usd
    if baseline is not None and comparison.extra_cost_per_task_usd is not None:
        running = baseline + comparison.extra_cost_per_task_usd
    return None if running is None or built is None else round(running + built, _PLACES)


def full_ratio(report: Report, comparison: Comparison) -> float | None:
    """`full_cost` over the baseline's."""
    if comparison.full_cost_ratio is None:
        return None
    own, added = full_cost(report, comparison), added_cost(report, comparison)
    is_respread = any(respread_writing(report, key) for key in (comparison, comparison.baseline))
    if is_respread and own is not None and added is not None and own > added:
        return own / (own - added)
    return comparison.full_cost_ratio.ratio
