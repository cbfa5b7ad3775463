"""Gains with their intervals: every comparison side by side, and each arm along a factor."""

import functools
import math
from collections.abc import Iterator, Sequence
from itertools import islice
from statistics import fmean

from memtoll.analyzer.document import numbers
from memtoll.analyzer.render.html.charts.canvas import Canvas, Chart
from memtoll.analyzer.render.html.charts.frames import Axis, ChartRow, Scale, rows, signed
from memtoll.analyzer.render.html.charts.labels import label
from memtoll.analyzer.render.html.charts.lines import ChartPoint, draw_lines
from memtoll.analyzer.render.html.charts.palette import MUTED, SERIES, MarkStyle
from memtoll.analyzer.render.sections.outcomes import verdict_label
from memtoll.analyzer.report.model import Report
from memtoll.analyzer.report.model.gains import Comparison
from memtoll.proxy.common.cell import cell_label, value_order

_MOST_ROWS = 32
_MOST_PANELS = 4
_VERDICTS = {
    "helps": MarkStyle(SERIES[0], "up"),
    "harms": MarkStyle(SERIES[1], "down"),
    "equivalent": MarkStyle(MUTED, "square"),
    "inconclusive": MarkStyle(MUTED, "circle", hollow=True),
}

_Panel = dict[str, list[Comparison]]


def gain_charts(report: Report) -> Iterator[Chart]:
    measured = [comparison for comparison in report.comparisons if comparison.gain is not None]
    if measured:
        shown = sorted(measured, key=lambda comparison: -abs(_gain(comparison)))[:_MOST_ROWS]
        cut = f" The {len(shown)} largest of {len(measured)} are shown." if len(shown) < len(measured) else ""
        yield Chart(
            "gains",
            "answer",
            "Gain over the baseline",
            "Each mark is a paired gain, with its 95% interval. A verdict needs more than that, "
            f"so an interval can miss zero and still be inconclusive.{cut}",
            functools.partial(_forest, report, sorted(shown, key=lambda comparison: -_gain(comparison))),
        )
    for place, (factor, panel, axis) in enumerate(islice(_panels(report, measured), _MOST_PANELS), 1):
        yield Chart(
            f"gain-by-factor-{place}" if place > 1 else "gain-by-factor",
            "contrasts",
            f"Gain against {label(factor)}",
            "Each arm is set against the baseline at the same value. Bars are 95% intervals.",
            functools.partial(_along, factor, panel, axis),
        )


def _gain(comparison: Comparison) -> float:
    return 100 * (comparison.gain or 0)


def _interval(comparison: Comparison) -> tuple[float, float]:
    low, high = comparison.interval or (comparison.gain or 0, comparison.gain or 0)
    return 100 * low, 100 * high


def _axis(comparisons: Sequence[Comparison]) -> Axis:
    ends = [0, *(end for comparison in comparisons for end in (_gain(comparison), *_interval(comparison)))]
    spare = max(0.04 * (max(ends) - min(ends)), 0.5)
    return Axis("Gain over the baseline (points)", min(ends) - spare, max(ends) + spare, signed)


def _tooltip(c: Comparison) -> list[str]:
    spread = f" (95% interval {numbers.points_range(c.interval)})" if c.interval else ""
    rates = f"{numbers.percent(c.arm_rate)} against {numbers.percent(c.baseline_rate)}"
    return [f"{numbers.points(c.gain)} points{spread}", f"{rates}, on {numbers.counted(c.tasks, 'task')}"]


def _panels(report: Report, comparisons: Sequence[Comparison]) -> Iterator[tuple[str, _Panel, Axis]]:
    """A factor's lines, best first, split evenly into panels that share one range of gains."""
    for factor in dict.fromkeys(contrast.factor for contrast in report.contrasts):
        by_name: _Panel = {}
        for comparison in comparisons:
            if factor in comparison.factors:
                others = {name: value for name, value in comparison.factors.items() if name != factor}
                by_name.setdefault(cell_label(comparison.arm, others), []).append(comparison)
        if lines := [(name, points) for name, points in by_name.items() if len(points) > 1]:
            lines.sort(key=lambda line: -fmean(map(_gain, line[1])))
            axis = _axis([point for _, points in lines for point in points])
            size = math.ceil(len(lines) / math.ceil(len(lines) / len(SERIES)))
            for first in range(0, len(lines), size):
                yield factor, dict(lines[first : first + size]), axis


def _forest(report: Report, comparisons: Sequence[Comparison], canvas: Canvas) -> None:
    def draw(place: int, x: Scale, y: float) -> None:
        comparison = comparisons[place]
        style = _VERDICTS[comparison.verdict]
        canvas.path([(x(end), y) for end in _interval(comparison)], style.colour, 2)
        canvas.mark(x(_gain(comparison)), y, style)

    entries = [
        ChartRow(
            c.label,
            f"{numbers.points(c.gain).replace('-', '−')} {verdict_label(report, c.verdict)}",
            _VERDICTS[c.verdict].colour,
            _tooltip(c),
        )
        for c in comparisons
    ]
    rows(canvas, entries, _axis(comparisons), draw)


def _along(factor: str, panel: _Panel, up: Axis, canvas: Canvas) -> None:
    values = sorted({c.factors[factor] for points in panel.values() for c in points}, key=value_order)
    gap = min(0.06, 0.5 / len(panel))  # between the arms at one value, so that their intervals stay apart
    lines = {
        name: sorted(
            ChartPoint(
                values.index(c.factors[factor]) + gap * (place - (len(panel) - 1) / 2),
                _gain(c),
                [f"{factor}={c.factors[factor]}", *_tooltip(c)],
                _interval(c),
            )
            for c in points
        )
        for place, (name, points) in enumerate(panel.items())
    }
    draw_lines(lines, Axis(factor, -0.5, len(values) - 0.5, lambda _: ""), up, canvas, values)
