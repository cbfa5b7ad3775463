"""Drawing a chart as SVG, with no network and no browser.

Users' text reaches the drawing only as the content of a `text` or a `title`, which ElementTree escapes.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement, tostring

from markupsafe import Markup

from memtoll.analyzer.render.html.charts.labels import FONT_SIZE, LINE_HEIGHT, label
from memtoll.analyzer.render.html.charts.palette import DARK_STYLE, HATCHES, INK, PAPER, SHAPES, MarkStyle
from memtoll.analyzer.render.html.direction import isolated

WIDE, NARROW = 760, 340
"""A chart's width in pixels, for a page's column and for a phone."""
MARGIN = 4

_FONT = "Liberation Sans, Arial, Helvetica, sans-serif"  # these measure alike


class Canvas:
    """It is filled from the top down, and `height` is how far that has got."""

    def __init__(self, name: str, width: int) -> None:
        self.width = width
        self.height: float = MARGIN
        self.is_narrow = width == NARROW
        self.root = self._parent = Element("g")
        self._name = name
        self._hatches: set[int] = set()

    def add(self, tag: str, **attributes: str | float) -> Element:
        values = {
            name.replace("_", "-"): value if isinstance(value, str) else f"{round(value, 1):g}"
            for name, value in attributes.items()
        }
        return SubElement(self._parent, tag, values)

    @contextmanager
    def tooltip(self, *lines: str) -> Iterator[None]:
        """What is drawn inside shows these lines when it is pointed at."""
        outer, self._parent = self._parent, self.add("g", **{"class": "datum"})
        self.add("title").text = "\n".join(isolated(label(line)) for line in lines if line)
        yield
        self._parent = outer

    def text(self, x: float, y: float, lines: Sequence[str], anchor: str = "start", fill: str = INK) -> None:
        """Lines centred on `y`."""
        top = y + 0.35 * FONT_SIZE - (len(lines) - 1) * LINE_HEIGHT / 2
        for place, line in enumerate(lines):
            node = self.add("text", x=x, y=top + place * LINE_HEIGHT, fill=fill, text_anchor=anchor)
            node.text = isolated(label(line))

    def path(
        self, points: Sequence[tuple[float, float]], colour: str, width: float = 1, dash: str = "none"
    ) -> None:
        steps = "L".join(f"{x:.1f} {y:.1f}" for x, y in points)
        self.add("path", d=f"M{steps}", fill="none", stroke=colour, stroke_width=width, stroke_dasharray=dash)

    def area(self, x: float, y: float, width: float, height: float) -> None:
        """An invisible area that answers the pointer."""
        self.add("rect", x=x, y=y, width=width, height=height, fill=INK, fill_opacity=0)

    def mark(self, x: float, y: float, style: MarkStyle, size: float = 1) -> None:
        self.add(
            "path",
            d=SHAPES[style.shape],
            transform=f"translate({x:.1f} {y:.1f}) scale({size:g})",
            fill=PAPER if style.hollow else style.colour,
            stroke=style.colour,
            stroke_width=1.5,
        )

    def hatch(self, number: int) -> str:
        """The fill for one of `HATCHES`."""
        # Ids are shared by a whole page, and a pattern inside a hidden chart paints nothing.
        name = f"{self._name}-{self.width}-hatch-{number}"
        if number not in self._hatches:
            self._hatches.add(number)
            colour, strokes = HATCHES[number]
            size = {"width": "6", "height": "6"}
            defs = SubElement(self.root, "defs")
            pattern = SubElement(defs, "pattern", size, id=name, patternUnits="userSpaceOnUse")
            SubElement(pattern, "rect", size, fill=colour)
            SubElement(pattern, "path", d=strokes, stroke=PAPER)
        return f"url(#{name})"


@dataclass(frozen=True)
class Chart:
    name: str
    """Fit for a file name and an HTML id."""
    section: str
    """The key of the report's section that it belongs in. Without that section, it goes with the costs."""
    title: str
    caption: str
    draw: Callable[[Canvas], None]

    def inline(self, width: int) -> Markup:
        """For a page whose style sheet has `DARK_STYLE`."""
        return Markup(tostring(self._svg(width), encoding="unicode"))

    def standalone(self) -> str:
        svg = self._svg(WIDE)
        title, style = Element("title"), Element("style")
        title.text, style.text = label(self.title), DARK_STYLE
        svg[:0] = [title, style]
        return tostring(svg, encoding="unicode")

    def _svg(self, width: int) -> Element:
        canvas = Canvas(self.name, width)
        self.draw(canvas)
        height = round(canvas.height + MARGIN)
        size = {"width": str(width), "height": str(height)}
        styles = {"class": "memtoll", "font-family": _FONT, "font-size": str(FONT_SIZE)}
        named = {"role": "img", "aria-label": label(self.title)}
        svg = Element(
            "svg", size | styles | named, xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {width} {height}"
        )
        SubElement(svg, "rect", size, fill=PAPER)
        svg.append(canvas.root)
        return svg
