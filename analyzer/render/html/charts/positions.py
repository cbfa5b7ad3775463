"""Success and cost against a task's position in its order."""

import functools
from collections.abc import Iterator, Sequence
from statistics import fmean

from memtoll.analyzer.document.numbers import per_thousand, percent
from memtoll.analyzer.render.html.charts.canvas import Chart
from memtoll.analyzer.render.html.charts.frames import Axis, dollars, percentage, plain
from memtoll.analyzer.render.html.charts.lines import ChartPoint, Lines, draw_lines
from memtoll.analyzer.report.model import Report
from memtoll.analyzer.report.repeats.model import Learning

_MOST_ARMS = 3  # each may bring a baseline of its own, and there are six colours


def position_charts(report: Report) -> Iterator[Chart]:
    shown = sorted(report.learning, key=lambda it: -abs(it.rise))[:_MOST_ARMS]
    if not shown:
        return
    caption = "Each mark is a mean over all orders, of the tasks near that position."
    if len(shown) < len(report.learning):
        caption += f" The {len(shown)} cells that change most, of {len(report.learning)}, are shown."
    success, cost = _lines(shown)
    last = max(at.last for it in shown for at in it.positions)
    across = Axis("Position in the order", 0.5, last + 0.5, lambda value: "" if value % 1 else plain(value))
    draw = functools.partial(draw_lines, success, across, Axis("Success", 0, 100, percentage))
    yield Chart("success-by-position", "repeats", "Success against position", caption, draw)
    if costs := [point.y for points in cost.values() for point in points]:
        up = Axis("Dollars per 1,000 tasks", 0, 1.1 * max(costs), dollars)
        draw = functools.partial(draw_lines, cost, across, up)
        yield Chart("cost-by-position", "repeats", "Cost against position", caption, draw)


def _lines(shown: Sequence[Learning]) -> tuple[Lines, Lines]:
    """Of success and of cost. The most successful is first in both, so that a cell keeps its colour."""
    cells = {}
    for it in shown:
        cells[it.label] = [(at, at.arm_rate, at.arm_cost_usd) for at in it.positions]
        cells.setdefault(
            it.baseline.label, [(at, at.baseline_rate, at.baseline_cost_usd) for at in it.positions]
        )
    success: dict[str, list[ChartPoint]] = {}
    cost: dict[str, list[ChartPoint]] = {}
    for name in sorted(cells, key=lambda name: -fmean(rate for _, rate, _ in cells[name])):
        for at, rate, each in cells[name]:
            middle = (at.first + at.last) / 2
            where = (
                f"Position {at.first:,}" if at.first == at.last else f"Positions {at.first:,} to {at.last:,}"
            )
            success.setdefault(name, []).append(ChartPoint(middle, 100 * rate, [f"{where}: {percent(rate)}"]))
            if each is not None:
                tooltip = f"{where}: {per_thousand(each)} per 1,000 tasks"
                cost.setdefault(name, []).append(ChartPoint(middle, 1000 * each, [tooltip]))
    return success, cost
