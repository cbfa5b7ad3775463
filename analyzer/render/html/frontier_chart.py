"""A scatter plot of success against cost, with the Pareto frontier."""

import functools
import math
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from memtoll.analyzer.render.html import svg
from memtoll.analyzer.render.html.svg import Chart, Spec, given, haloed, label, layer, number
from memtoll.analyzer.report.model import Report
from memtoll.analyzer.report.model.cells import Cell

_HEIGHT = 280
_MARGIN = 60  # the y axis and the padding, in pixels
_LONGEST_LABEL = 190
_CHARACTER = 0.53 * svg.FONT_SIZE  # a typical width
_REACH = 9  # from a point's centre to its label

Box = tuple[float, float, float, float]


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
            functools.partial(_scatter, cells),
        )


def _marks(cells: list[Cell]) -> Iterator[dict[str, Any]]:
    """One mark for each distinct point. If all of an arm's cells are there, its label names only the arm."""
    sizes = Counter(cell.arm for cell in cells)
    points: dict[tuple[float, float], list[Cell]] = {}
    for cell in cells:
        points.setdefault((cell.cost_per_task_usd or 0, cell.success_rate or 0), []).append(cell)
    for (cost, success), here in points.items():
        present = Counter(cell.arm for cell in here)
        names = (cell.arm if present[cell.arm] == sizes[cell.arm] else cell.label for cell in here)
        place = list(sizes).index(here[0].arm)
        lap, turn = divmod(place - 1, len(svg.SERIES))
        colour = svg.SERIES[turn] if place else svg.INK
        yield {
            "cost": cost,
            "success": 100 * success,
            "name": label(", ".join(dict.fromkeys(names))),
            "frontier": here[0].on_frontier,
            "colour": colour,
            "fill": colour if here[0].on_frontier else svg.PAPER,
            "shape": svg.SHAPES[(place + max(lap, 0)) % len(svg.SHAPES)],
        }


def _scatter(cells: list[Cell], width: int) -> Spec:
    rows = sorted(_marks(cells), key=lambda row: not row["frontier"])
    most = 1.15 * max(row["cost"] for row in rows)
    low = 10 * math.floor(min(row["success"] for row in rows) / 10 - 0.3)
    high = 10 * math.ceil(max(row["success"] for row in rows) / 10 + 0.3)
    x_axis = {"title": "US dollars per task", "format": "$~r", "tickCount": 3 if width == svg.NARROW else 6}
    y_axis = {"title": "Success rate (%)", "values": [v for v in range(low, high + 1, 10) if 0 <= v <= 100]}
    x = number("cost", axis=x_axis, scale={"domain": [0, most], "nice": False})
    y = number("success", axis=y_axis, scale={"domain": [low, high], "nice": False})

    plot = width - _MARGIN
    centres = [(plot * r["cost"] / most, _HEIGHT * (high - r["success"]) / (high - low)) for r in rows]
    labels = [
        {"cost": most * left / plot, "success": high - (high - low) * middle / _HEIGHT}
        | {"name": row["name"], "colour": row["colour"]}
        for row, (left, middle) in _placed(rows, centres, plot)
    ]
    line = {"type": "line", "interpolate": "step-after", "color": svg.MUTED, "strokeDash": [4, 3]}
    words = {"type": "text", "align": "left", "limit": _LONGEST_LABEL}
    return {
        "height": _HEIGHT,
        "layer": [
            layer([row for row in rows if row["frontier"]], line | {"strokeWidth": 1}, x=x, y=y),
            *haloed(labels, words, x=x, y=y, text={"field": "name"}, color=given("colour")),
            svg.marks(rows[::-1], 1.75, x=x, y=y),
        ],
    }


def _placed(
    rows: list[dict[str, Any]], centres: list[tuple[float, float]], plot: int
) -> Iterator[tuple[dict[str, Any], tuple[float, float]]]:
    """Each label's left edge and middle, at the first free place near its point. If none, it is dropped."""
    taken: list[Box] = [(x - 6, y - 6, x + 6, y + 6) for x, y in centres]
    corners = sorted(centre for row, centre in zip(rows, centres, strict=True) if row["frontier"])
    for (x1, y1), (x2, y2) in pairwise(corners):
        taken += [(x1, y1, x2, y1), (x2, y2, x2, y1)]
    half = svg.FONT_SIZE / 2
    for row, (x, y) in zip(rows, centres, strict=True):
        length = min(_CHARACTER * len(row["name"]), _LONGEST_LABEL)
        lefts = (x + _REACH, x - _REACH - length, min(max(x - length / 2, 0), plot - length))
        for left, middle in ((left, y + drop) for drop in (0, -14, 14, -27, 27) for left in lefts):
            box = (left, middle - half, left + length, middle + half)
            inside = box[0] >= 0 and box[2] <= plot and box[1] >= 0 and box[3] <= _HEIGHT
            if inside and not any(_overlap(box, other) for other in taken):
                taken.append(box)
                yield row, (left, middle)
                break


def _overlap(a: Box, b: Box) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]
