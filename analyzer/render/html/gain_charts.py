"""Gains with their intervals: every comparison side by side, and each arm along a factor."""

import functools
import math
from collections.abc import Iterator, Sequence
from itertools import islice

from memtoll.analyzer.document import numbers
from memtoll.analyzer.render.html import svg
from memtoll.analyzer.render.html.svg import Chart, Spec, given, haloed, keyed, label, layer, number
from memtoll.analyzer.render.sections.outcomes import verdict_label
from memtoll.analyzer.report.model import Report
from memtoll.analyzer.report.model.gains import Comparison
from memtoll.proxy.common.cell import cell_label, value_order

_MOST_ROWS = 32
_MOST_PANELS = 4
_SIGNED = "datum.value ? format(datum.value, '+~f') : '0'"
_AXIS = {"title": "Gain over the baseline (points)", "labelExpr": _SIGNED, "tickCount": 6}
_VERDICTS = {
    "helps": (svg.SERIES[0], "triangle-up"),
    "harms": (svg.SERIES[1], "triangle-down"),
    "equivalent": (svg.MUTED, "square"),
    "inconclusive": (svg.MUTED, "circle"),
}


def gain_charts(report: Report) -> Iterator[Chart]:
    measured = [comparison for comparison in report.comparisons if comparison.gain is not None]
    if measured:
        farthest = sorted(measured, key=lambda comparison: -abs(comparison.gain or 0))[:_MOST_ROWS]
        shown = [comparison for comparison in measured if any(comparison is kept for kept in farthest)]
        cut = f" The {len(shown)} largest of {len(measured)} are shown." if len(shown) < len(measured) else ""
        yield Chart(
            "gains",
            "answer",
            "Gain over the baseline",
            "Each mark is a paired gain, with its 95% interval. A verdict needs more than that, "
            f"so an interval can miss zero and still be inconclusive.{cut}",
            functools.partial(_forest, report, shown),
        )
    for place, (factor, lines, span) in enumerate(islice(_panels(report, measured), _MOST_PANELS), 1):
        yield Chart(
            f"gain-by-factor-{place}" if place > 1 else "gain-by-factor",
            "contrasts",
            f"Gain against {label(factor)}",
            "Each arm is set against the baseline at the same value. Bars are 95% intervals.",
            functools.partial(_along, factor, lines, span),
        )


def _panels(
    report: Report, comparisons: Sequence[Comparison]
) -> Iterator[tuple[str, dict[str, list[Comparison]], list[float]]]:
    """A factor's lines, split evenly into panels that share one range of gains."""
    for factor in dict.fromkeys(contrast.factor for contrast in report.contrasts):
        if lines := _lines_along(factor, comparisons):
            ends = [0, *(end for _, points in lines for point in points for end in _points(point).values())]
            size = math.ceil(len(lines) / math.ceil(len(lines) / len(svg.SERIES)))
            for first in range(0, len(lines), size):
                yield factor, dict(lines[first : first + size]), [min(ends) - 3, max(ends) + 3]


def _lines_along(factor: str, comparisons: Sequence[Comparison]) -> list[tuple[str, list[Comparison]]]:
    lines: dict[str, list[Comparison]] = {}
    for comparison in comparisons:
        if factor in comparison.factors:
            others = {name: value for name, value in comparison.factors.items() if name != factor}
            lines.setdefault(label(cell_label(comparison.arm, others)), []).append(comparison)
    return [(name, points) for name, points in lines.items() if len(points) > 1]


def _points(comparison: Comparison) -> dict[str, float]:
    gain = comparison.gain or 0
    low, high = comparison.interval or (gain, gain)
    return {"gain": 100 * gain, "low": 100 * low, "high": 100 * high}


def _forest(report: Report, comparisons: Sequence[Comparison], width: int) -> Spec:
    """A forest plot. Labels go above each interval on a phone, and beside it otherwise."""
    narrow = width == svg.NARROW
    rows = [
        _points(comparison)
        | {"row": row, "name": label(comparison.label), "colour": colour, "shape": shape}
        | {"figure": f"{numbers.points(comparison.gain).replace('-', '−')} {verdict}"}
        | {"fill": svg.PAPER if comparison.verdict == "inconclusive" else colour}
        for row, comparison in enumerate(comparisons)
        for colour, shape in [_VERDICTS[comparison.verdict]]
        for verdict in [verdict_label(report, comparison.verdict)]
    ]
    y = number("row", axis=None, scale={"domain": [len(rows) - 0.5, -0.8 if narrow else -0.5], "nice": False})
    x = number("gain", axis=_AXIS, scale={"padding": 12})
    words = {"type": "text", "dy": -15} if narrow else {"type": "text"}
    name = {"align": "left", "limit": 190} if narrow else {"align": "right", "dx": -12, "limit": 210}
    figure = {"align": "right"} if narrow else {"align": "left", "dx": 12}
    interval = {"type": "rule", "strokeWidth": 2}
    text = {"y": y, "text": {"field": "figure"}, "color": given("colour")}
    return {
        "height": len(rows) * (42 if narrow else 25),
        "layer": [
            layer([{"gain": 0}], {"type": "rule", "color": svg.MUTED}, x=x),
            layer(rows, interval, x=x | {"field": "low"}, x2={"field": "high"}, y=y, color=given("colour")),
            svg.marks(rows, 2, x=x, y=y),
            *haloed(rows, words | name, x={"value": 0}, y=y, text={"field": "name"}),
            *haloed(rows, words | figure, x={"value": "width"}, **text),
        ],
    }


def _along(factor: str, lines: dict[str, list[Comparison]], span: list[float], width: int) -> Spec:
    values = sorted({point.factors[factor] for points in lines.values() for point in points}, key=value_order)
    gap = min(0.06, 0.5 / len(lines))  # between the arms at one value, so that their intervals stay apart
    rows = [
        _points(point)
        | {"name": name, "at": values.index(point.factors[factor]) + gap * (place - (len(lines) - 1) / 2)}
        for place, (name, points) in enumerate(lines.items())
        for point in points
    ]
    ticks = [{"at": place, "value": label(value)} for place, value in enumerate(values)]
    axis = {"title": label(factor), "labels": False, "grid": False, "titlePadding": 28, "titleLimit": width}
    x = number("at", axis=axis, scale={"domain": [-0.5, len(values) - 0.5], "nice": False})
    y = number("gain", axis=_AXIS, scale={"domain": span, "nice": False})
    names = list(lines)
    colour = keyed("name", names, svg.SERIES, legend={"columns": width // 110, "symbolStrokeWidth": 0})
    dashes = keyed("name", names, svg.DASHES, legend=None)
    series = functools.partial(layer, rows, x=x, y=y, color=colour)
    dot = {"type": "point", "filled": True, "size": 100, "opacity": 1}
    tick = {"type": "text", "dy": 14, "color": svg.MUTED, "limit": (width - 60) // len(values)}
    return {
        "height": 240,
        "layer": [
            layer([{"gain": 0}], {"type": "rule", "color": svg.MUTED}, y=y),
            layer(ticks, tick, x=x, y={"value": "height"}, text={"field": "value"}),
            series({"type": "rule", "strokeWidth": 1.5}, y=y | {"field": "low"}, y2={"field": "high"}),
            series({"type": "line", "strokeWidth": 2}, strokeDash=dashes),
            series(dot, shape=keyed("name", names, svg.SHAPES)),
        ],
    }
