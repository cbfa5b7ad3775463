"""A scatter plot of success against cost, with the Pareto frontier."""

import functools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from memtoll.analyzer.document.numbers import per_thousand, percent
from memtoll.analyzer.render.html.charts.canvas import Canvas, Chart
from memtoll.analyzer.render.html.charts.frames import Axis, dollars, legend, percentage, plot
from memtoll.analyzer.render.html.charts.labels import FONT_SIZE, fitted, width_of
from memtoll.analyzer.render.html.charts.palette import INK, MUTED, MarkStyle, series_style
from memtoll.analyzer.report.model import Report
from memtoll.analyzer.report.model.cells import Cell

_HEIGHT = 280
_LONGEST_LABEL = 200
_MOST_IN_LEGEND = 16
_REACH = 10  # from a point's centre to its label

_Box = tuple[float, float, float, float]


class _Mark(NamedTuple):
    cost: float
    success: float
    name: str
    style: MarkStyle
    tooltip: list[str]


def frontier_charts(report: Report) -> Iterator[Chart]:
    cells = [cell for cell in report.cells if cell.on_frontier is not None]
    if len(cells) > 1 and any(cell.cost_per_task_usd for cell in cells):
        yield Chart(
            "success-against-cost",
            "cost",
            "Success against cost",
            "Filled marks, joined by the dashed line, are the frontier: no other cell is both as successful "
            "and as cheap. These are estimates, and cells that lie close may differ only by chance. "
            "A crowded mark may have no label.",
            functools.partial(_scatter, cells, report.baseline),
        )


def _marks(cells: Sequence[Cell], styles: dict[str, MarkStyle]) -> Iterator[_Mark]:
    """One mark for each distinct point. If all of an arm's cells are there, its label names only the arm."""
    sizes = Counter(cell.arm for cell in cells)
    points: dict[tuple[float, float], list[Cell]] = {}
    for cell in cells:
        points.setdefault((1000 * (cell.cost_per_task_usd or 0), cell.success_rate or 0), []).append(cell)
    for (cost, success), here in points.items():
        present = Counter(cell.arm for cell in here)
        names = (cell.arm if present[cell.arm] == sizes[cell.arm] else cell.label for cell in here)
        style = styles[here[0].arm]._replace(hollow=not here[0].on_frontier)
        tooltip = [
            *(cell.label for cell in here),
            f"{percent(success)}, at {per_thousand(cost / 1000)} per 1,000 tasks",
        ]
        yield _Mark(cost, 100 * success, ", ".join(dict.fromkeys(names)), style, tooltip)


def _scatter(cells: Sequence[Cell], baseline: str | None, canvas: Canvas) -> None:
    best_first = sorted(cells, key=lambda cell: (-(cell.success_rate or 0), cell.cost_per_task_usd or 0))
    arms = list(dict.fromkeys(cell.arm for cell in best_first))
    others = {arm: series_style(place) for place, arm in enumerate(arm for arm in arms if arm != baseline)}
    styles = {arm: others.get(arm, MarkStyle(INK, "circle")) for arm in arms}
    marks = sorted(_marks(best_first, styles), key=lambda mark: mark.style.hollow)
    if len(arms) <= _MOST_IN_LEGEND:
        legend(canvas, arms, lambda place, x, y: canvas.mark(x + 5, y, styles[arms[place]]))

    low = 10 * math.floor(min(mark.success for mark in marks) / 10 - 0.3)
    high = 10 * math.ceil(max(mark.success for mark in marks) / 10 + 0.3)
    across = Axis("Dollars per 1,000 tasks", 0, 1.15 * max(mark.cost for mark in marks), dollars)
    up = Axis("Success", low, high, lambda value: percentage(value) if 0 <= value <= 100 else "")
    x, y = plot(canvas, across, up, _HEIGHT)
    centres = [(x(mark.cost), y(mark.success)) for mark in marks]
    taken: list[_Box] = [(left - 6, top - 6, left + 6, top + 6) for left, top in centres]
    corners = sorted(centre for mark, centre in zip(marks, centres, strict=True) if not mark.style.hollow)
    for (x1, y1), (x2, y2) in pairwise(corners):
        canvas.path([(x1, y1), (x2, y1), (x2, y2)], MUTED, dash="4 3")
        taken += [(x1, y1, x2, y1), (x2, y2, x2, y1)]

    labels = fitted((mark.name for mark in marks), _LONGEST_LABEL, most_lines=1)
    frame = (x(0), y(high), x(across.high), y(low))
    for mark, centre in zip(marks, centres, strict=True):
        with canvas.tooltip(*mark.tooltip):
            if box := _free_place(centre, width_of(labels[mark.name][0]), frame, taken):
                taken.append(box)
                canvas.text(
                    (box[0] + box[2]) / 2,
                    (box[1] + box[3]) / 2,
                    labels[mark.name],
                    "middle",
                    mark.style.colour,
                )
            canvas.area(centre[0] - 9, centre[1] - 9, 18, 18)
            canvas.mark(*centre, mark.style)


def _free_place(
    centre: tuple[float, float], length: float, frame: _Box, taken: Sequence[_Box]
) -> _Box | None:
    """The first place near a point where a label covers nothing."""
    (x, y), half = centre, FONT_SIZE / 2
    lefts = (x + _REACH, x - _REACH - length, min(max(x - length / 2, frame[0]), frame[2] - length))
    for left, middle in ((left, y + drop) for drop in (0, -14, 14) for left in lefts):
        box = (left, middle - half, left + length, middle + half)
        is_inside = box[0] >= frame[0] and box[2] <= frame[2] and box[1] >= frame[1] and box[3] <= frame[3]
        if is_inside and not any(_overlap(box, other) for other in taken):
            return box
    return None


def _overlap(a: _Box, b: _Box) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]
