"""Vega-Lite specifications drawn as SVG, with no network and no browser.

Invariants:
- Users' text reaches a specification only as a data value, a title or a scale's domain, by way of `label`.
  It is never a field name or part of an expression.
- Marks carry their light colours as plain attributes, which any SVG reader understands. The dark scheme is a
  style sheet that maps each to its twin.
- Colour is never the only cue: series also differ in shape, dash or hatching.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import vl_convert
from markupsafe import Markup, escape

from memtoll.proxy.common.text import one_line

Spec = dict[str, Any]

WIDE, NARROW = 680, 330
"""A chart's width in pixels, for a page's column and for a phone."""

PAPER, INK, MUTED, RULE = "#fffefb", "#1c1b19", "#5f5c56", "#e2dfd7"
GREY = "#8a867e"
SERIES = ("#1468a8", "#c2570c", "#1b7f5c", "#9c4a97", "#8f7400", "#b3261e")
SHAPES = ("circle", "square", "diamond", "triangle-up", "triangle-down", "cross")
DASHES = ([1, 0], [6, 3], [2, 3], [8, 3, 2, 3], [4, 4], [10, 2])

_DARK_SERIES = ("#6cb4ee", "#f5a15f", "#5cc9a0", "#d99bd5", "#d9c255", "#ff8f85")
_DARK = {PAPER: "#161614", INK: "#eae7e0", MUTED: "#a9a59c", RULE: "#383732", GREY: "#7d7a72"}
_DARK |= zip(SERIES, _DARK_SERIES, strict=True)
_DARK_RULES = "".join(
    f'.memtoll [{paint}="{light}"]{{{paint}:{dark}}}'
    for light, dark in _DARK.items()
    for paint in ("fill", "stroke")
)
DARK_STYLE = f"@media screen and (prefers-color-scheme:dark){{{_DARK_RULES}}}"

_HATCHES = (
    "",
    "M-1 1L1-1M0 6L6 0M5 7L7 5",
    "M3 0V6",
    "M-1 5L1 7M0 0L6 6M5-1L7 1",
    "M0 3H6",
    "M2 3H4",
    "M0 3H6M3 0V6",
)
FILLS = tuple(f"url(#hatch-{number})" for number in range(len(_HATCHES)))
"""Plain grey, then each series colour under its own hatching."""

_FONT = "Liberation Sans, Arial, Helvetica, sans-serif"  # the first ships with vl-convert; all measure alike
FONT_SIZE = 12
_TYPE = {"labelFontSize": FONT_SIZE, "titleFontSize": FONT_SIZE, "titleFontWeight": "normal"}
_CONFIG = {
    "font": _FONT,
    "aria": False,
    "view": {"stroke": None},
    "text": {"fontSize": FONT_SIZE, "color": INK},
    "axis": _TYPE
    | {"labelColor": MUTED, "titleColor": MUTED, "gridColor": RULE, "titlePadding": 8, "labelPadding": 6}
    | {"domain": False, "ticks": False, "labelFlush": False},
    "legend": _TYPE | {"labelColor": INK, "orient": "top", "title": None, "offset": 12, "labelLimit": 110},
}


@dataclass(frozen=True)
class Chart:
    name: str
    """Fit for a file name and an HTML id."""
    section: str
    """The key of the report's section that it belongs in. Without that section, it goes with the costs."""
    title: str
    caption: str
    spec: Callable[[int], Spec]
    """Its specification at a given width."""

    def inline(self, width: int) -> Markup:
        """For a page whose style sheet has `DARK_STYLE`."""
        return Markup(self._draw(width, ""))

    def standalone(self) -> str:
        return self._draw(WIDE, f"<style>{DARK_STYLE}</style>")

    def _draw(self, width: int, style: str) -> str:
        frame = {"width": width, "autosize": {"type": "fit-x", "contains": "padding"}, "padding": 6}
        spec = self.spec(width) | frame | {"background": PAPER, "config": _CONFIG}
        opening, _, body = vl_convert.vegalite_to_svg(spec, allowed_base_urls=[]).partition(">")
        # Ids are shared by a whole page, and a pattern inside a hidden chart paints nothing.
        prefix = f"{self.name}-{width}-hatch"
        body, hatched = re.subn(r'(<path [^<>]*fill="url\(#)hatch', rf"\g<1>{prefix}", body)
        opening = opening.replace('class="marks"', 'class="memtoll" role="img"')
        patterns = _patterns(prefix) if hatched else ""
        return f"{opening}><title>{escape(self.title)}</title>{style}{patterns}{body}"


def _patterns(prefix: str) -> str:
    tiles = (
        f'<pattern id="{prefix}-{number}" width="6" height="6" patternUnits="userSpaceOnUse">'
        f'<rect width="6" height="6" fill="{colour}"/><path d="{hatch}" stroke="{PAPER}"/></pattern>'
        for number, (colour, hatch) in enumerate(zip((GREY, *SERIES), _HATCHES, strict=True))
    )
    return f"<defs>{''.join(tiles)}</defs>"


def label(text: str) -> str:
    """Put text on one line, and replace the characters that XML forbids."""
    return re.sub("[\ufffe\uffff]", "\ufffd", one_line(text))


def layer(rows: list[dict[str, Any]], mark: Spec, **encoding: Spec) -> Spec:
    return {"data": {"values": rows}, "mark": mark, "encoding": encoding}


def haloed(rows: list[dict[str, Any]], mark: Spec, **encoding: Spec) -> list[Spec]:
    """Text over an outline of itself in the paper's colour, so that grid lines do not strike it through."""
    halo = layer(rows, mark | {"stroke": PAPER, "strokeWidth": 5, "strokeJoin": "round"}, **encoding)
    return [halo, layer(rows, mark, **encoding)]


def marks(rows: list[dict[str, Any]], outline: float, **position: Spec) -> Spec:
    """Points, each drawn with its row's `shape`, `fill` and `colour`."""
    point = {"type": "point", "size": 90, "opacity": 1, "strokeWidth": outline}
    return layer(rows, point, **position, shape=given("shape"), fill=given("fill"), stroke=given("colour"))


def number(field: str, **more: Any) -> Spec:
    return {"field": field, "type": "quantitative", **more}


def keyed(field: str, names: list[str], looks: Any, **more: Any) -> Spec:
    """A channel that maps each name to the look at the same index."""
    scale = {"domain": names, "range": list(looks)[: len(names)]}
    return {"field": field, "type": "nominal", "scale": scale, **more}


def given(field: str) -> Spec:
    """A channel that uses the data's values directly, with no scale."""
    return {"field": field, "type": "nominal", "scale": None}
