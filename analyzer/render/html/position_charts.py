"""Success and cost against a task's position in its order."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from memtoll.analyzer.render.html import svg
from memtoll.analyzer.render.html.svg import Chart, Spec, keyed, label, layer, number
from memtoll.analyzer.report.model import Report
from memtoll.analyzer.report.repeats.model import Learning

_MOST_ARMS = 3  # each may bring a baseline of its own, and there are six colours


def _rows(shown: Sequence[Learning]) -> list[dict[str, Any]]:
    lines: dict[str, list[dict[str, Any]]] = {}
    for it in shown:
        middles = [((at.first + at.last) / 2, at) for at in it.positions]
        before = [{"at": x, "rate": at.baseline_rate, "cost": at.baseline_cost_usd} for x, at in middles]
        lines.setdefault(it.baseline.label, before)
        lines[it.label] = [{"at": x, "rate": at.arm_rate, "cost": at.arm_cost_usd} for x, at in middles]
    return [point | {"name": label(name)} for name, points in lines.items() for point in points]


def _lines(rows: list[dict[str, Any]], y: Spec, width: int) -> Spec:
    names = list(dict.fromkeys(row["name"] for row in rows))
    axis = {"title": "Position in the order", "grid": False, "tickMinStep": 1, "tickCount": 6, "format": ",d"}
    x = number("at", axis=axis, scale={"zero": False, "nice": False, "padding": 12})
    colour = keyed("name", names, svg.SERIES, legend={"columns": width // 110, "symbolStrokeWidth": 0})
    series = functools.partial(layer, rows, x=x, y=y, color=colour)
    dot = {"type": "point", "filled": True, "size": 70, "opacity": 1}
    return {
        "height": 220,
        "layer": [
            series(
                {"type": "line", "strokeWidth": 2}, strokeDash=keyed("name", names, svg.DASHES, legend=None)
            ),
            series(dot, shape=keyed("name", names, svg.SHAPES)),
        ],
    }


def position_charts(report: Report) -> Iterator[Chart]:
    shown = sorted(report.learning, key=lambda it: -abs(it.rise))[:_MOST_ARMS]
    if not shown:
        return
    rows, caption = _rows(shown), "Each mark is a mean over all orders, of the tasks near that position."
    if len(shown) < len(report.learning):
        caption += f" The {len(shown)} cells that change most, of {len(report.learning)}, are shown."
    y = number("rate", axis={"title": "Success", "format": ".0%", "tickCount": 5}, scale={"domain": [0, 1]})
    title = "Success against position"
    yield Chart("success-by-position", "repeats", title, caption, functools.partial(_lines, rows, y))
    if priced := [row | {"cost": 1000 * row["cost"]} for row in rows if row["cost"] is not None]:
        y = number("cost", axis={"title": "Dollars per 1,000 tasks", "tickCount": 5})
        title = "Cost against position"
        yield Chart("cost-by-position", "repeats", title, caption, functools.partial(_lines, priced, y))
