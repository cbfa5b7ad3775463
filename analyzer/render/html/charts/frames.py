"""What stands around a chart's marks: axes, a legend, and the names and figures of rows."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from memtoll.analyzer.render.html.charts.canvas import MARGIN, Canvas
from memtoll.analyzer.render.html.charts.labels import LINE_HEIGHT, fitted, label, width_of
from memtoll.analyzer.render.html.charts.palette import MUTED, RULE

Scale = Callable[[float], float]
"""From a value to a position in pixels."""

_NAME_WIDTH = 230
_GAP = 12


def plain(value: float) -> str:
    return f"{value:,.12f}".rstrip("0").rstrip(".").replace("-", "−")


def signed(value: float) -> str:
    return f"+{plain(value)}" if value > 0 else plain(value)


def dollars(value: float) -> str:
    return f"${value:,.2f}" if value % 1 and round(value, 2) == value else f"${plain(value)}"


def percentage(value: float) -> str:
    return f"{plain(value)}%"


def compact(value: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= size:
            return plain(value / size) + suffix
    return plain(value)


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    write: Callable[[float], str] = plain
    """A tick's label. An empty one leaves the tick out."""
    steps: Sequence[float] = ()
    """The distances between ticks to choose from, if not 1, 2 or 5 times a power of ten."""

    def scale(self, start: float, end: float) -> Scale:
        return lambda value: start + (end - start) * (value - self.low) / (self.high - self.low or 1)

    def ticks(self, most: float) -> list[tuple[float, str]]:
        least = (self.high - self.low or 1) / max(most, 1)
        power = 10 ** math.floor(math.log10(least))
        step = next(step for step in (*self.steps, power, 2 * power, 5 * power, 10 * power) if step >= least)
        counts = range(math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9) + 1)
        values = (float(f"{count * step:.13g}") for count in counts)
        return [(value, text) for value in values if (text := self.write(value))]


def legend(canvas: Canvas, names: Sequence[str], swatch: Callable[[int, float, float], None]) -> None:
    """`swatch` draws the sample of the name at an index, centred on a point."""
    lines = fitted(names, canvas.width - 2 * MARGIN - 30)
    x, tallest = float(MARGIN), 0
    for place, name in enumerate(names):
        length = 28 + max(map(width_of, lines[name]))
        if x > MARGIN and x + length > canvas.width - MARGIN:
            x, canvas.height, tallest = MARGIN, canvas.height + tallest + 5, 0
        tall = LINE_HEIGHT * len(lines[name])
        with canvas.tooltip(name):
            swatch(place, x + 11, canvas.height + LINE_HEIGHT / 2)
            canvas.text(x + 28, canvas.height + tall / 2, lines[name])
        x, tallest = x + length + 16, max(tallest, tall)
    canvas.height += tallest + _GAP


def _x_axis(canvas: Canvas, axis: Axis, x: Scale, bands: Iterable[tuple[float, float]]) -> None:
    """Ticks and a title under what has been drawn, with grid lines through each (top, bottom) of `bands`."""
    left, right, bands = x(axis.low), x(axis.high), list(bands)
    ticks = axis.ticks((right - left) / 50)
    if len(ticks) > 1 and (longest := max(width_of(text) for _, text in ticks)) > 40:
        ticks = axis.ticks((right - left) / (1.5 * longest))  # one at the edge moves in by half its width
    for value, text in ticks:
        for top, bottom in bands:
            canvas.path([(x(value), top), (x(value), bottom)], RULE if value else MUTED)
        half = width_of(text) / 2
        canvas.text(
            min(max(x(value), half), canvas.width - half), canvas.height + 12, [text], "middle", MUTED
        )
    canvas.height += 24
    title = fitted([axis.title], canvas.width - 2 * MARGIN)[axis.title]
    middle = (left + right) / 2 if width_of(title[0]) < right - left else canvas.width / 2
    canvas.text(middle, canvas.height + LINE_HEIGHT * len(title) / 2, title, "middle", MUTED)
    canvas.height += LINE_HEIGHT * len(title)


def plot(
    canvas: Canvas, across: Axis, up: Axis, height: int, names: Sequence[str] = ()
) -> tuple[Scale, Scale]:
    """Draw two axes, and return their scales. `names` are the labels at 0, 1, 2 and so on across."""
    canvas.text(MARGIN, canvas.height + 8, [up.title], fill=MUTED)
    ticks, top = up.ticks(height / 36), canvas.height + 28
    left = MARGIN + 8 + max((width_of(text) for _, text in ticks), default=0)
    x, y = across.scale(left, canvas.width - MARGIN), up.scale(top + height, top)
    for value, text in ticks:
        canvas.path([(left, y(value)), (canvas.width - MARGIN, y(value))], RULE if value else MUTED)
        canvas.text(left - 8, y(value), [text], "end", MUTED)
    canvas.height = top + height
    if names:
        lines = fitted(names, max(x(1) - x(0) - 6, 24))
        for place, name in enumerate(names):
            with canvas.tooltip(name):
                middle = canvas.height + 6 + LINE_HEIGHT * len(lines[name]) / 2
                canvas.text(x(place), middle, lines[name], "middle", MUTED)
        canvas.height += LINE_HEIGHT * (max(map(len, lines.values())) - 1)
    _x_axis(canvas, across, x, [])
    return x, y


class ChartRow(NamedTuple):
    name: str
    figure: str
    colour: str
    """The figure's."""
    tooltip: Sequence[str]


def rows(
    canvas: Canvas, entries: Sequence[ChartRow], axis: Axis, draw: Callable[[int, Scale, float], None]
) -> None:
    """Rows with a name and a figure: above each on a phone, and beside it otherwise.

    `draw` is given each row's index, the scale across, and the row's middle.
    """
    start, end = MARGIN, canvas.width - MARGIN
    figures = max(width_of(entry.figure) for entry in entries) + _GAP
    room = end - start - figures if canvas.is_narrow else _NAME_WIDTH
    lines = fitted((entry.name for entry in entries), room)
    names = max(width_of(label(line)) for each in lines.values() for line in each)
    x = axis.scale(start, end) if canvas.is_narrow else axis.scale(start + names + _GAP, end - figures)
    bands = []
    for entry in entries:
        top, words = canvas.height, LINE_HEIGHT * len(lines[entry.name])
        canvas.height += words + (32 if canvas.is_narrow else 12)
        bands.append((top, words, canvas.height))
    grid = [(top + words + 5, bottom - 3) for top, words, bottom in bands]
    _x_axis(canvas, axis, x, grid if canvas.is_narrow else [(bands[0][0], canvas.height)])
    for place, (entry, (top, words, bottom)) in enumerate(zip(entries, bands, strict=True)):
        with canvas.tooltip(entry.name, *entry.tooltip):
            canvas.area(0, top, canvas.width, bottom - top)
            if canvas.is_narrow:
                canvas.text(start, top + 3 + words / 2, lines[entry.name])
                canvas.text(end, top + 3 + words - LINE_HEIGHT / 2, [entry.figure], "end", entry.colour)
                draw(place, x, bottom - 15)
            else:
                canvas.text(start + names, (top + bottom) / 2, lines[entry.name], "end")
                canvas.text(end - figures + _GAP, (top + bottom) / 2, [entry.figure], fill=entry.colour)
                draw(place, x, (top + bottom) / 2)
