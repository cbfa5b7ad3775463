"""A chart of lines, whose points may have intervals."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from memtoll.analyzer.render.html.charts.canvas import Canvas
from memtoll.analyzer.render.html.charts.frames import Axis, legend, plot
from memtoll.analyzer.render.html.charts.palette import series_style

_HEIGHT = 220
_MOST_LARGE_MARKS = 16


class ChartPoint(NamedTuple):
    x: float
    y: float
    tooltip: Sequence[str]
    interval: tuple[float, float] | None = None


Lines = Mapping[str, Sequence[ChartPoint]]


def draw_lines(lines: Lines, across: Axis, up: Axis, canvas: Canvas, names: Sequence[str] = ()) -> None:
    """`names` are as for `plot`."""

    def swatch(place: int, x: float, y: float) -> None:
        style = series_style(place)
        canvas.path([(x - 11, y), (x + 11, y)], style.colour, 2, style.dash)
        canvas.mark(x, y, style, 0.8)

    if len(lines) > 1:
        legend(canvas, list(lines), swatch)
    x, y = plot(canvas, across, up, _HEIGHT, names)
    for place, (name, points) in reversed(list(enumerate(lines.items()))):  # the first lies on top
        style = series_style(place)
        if len(points) > 1:
            canvas.path([(x(point.x), y(point.y)) for point in points], style.colour, 2, style.dash)
        for point in points:
            with canvas.tooltip(name, *point.tooltip):
                canvas.area(x(point.x) - 8, y(point.y) - 10, 16, 20)
                if point.interval:
                    canvas.path([(x(point.x), y(end)) for end in point.interval], style.colour, 1.5)
                canvas.mark(x(point.x), y(point.y), style, 0.8 if len(points) <= _MOST_LARGE_MARKS else 0.45)
