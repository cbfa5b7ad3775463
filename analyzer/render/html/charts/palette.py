"""The charts' colours, shapes, dashes and hatching. Colour is never the only cue.

Marks carry their light colours as plain attributes, which any SVG reader understands. The dark scheme is a
style sheet that maps each to its twin.
"""

from typing import NamedTuple

PAPER, INK, MUTED, RULE = "#fffefb", "#1c1b19", "#5f5c56", "#e2dfd7"
GREY = "#8a867e"
SERIES = ("#1468a8", "#c2570c", "#1b7f5c", "#9c4a97", "#8f7400", "#b3261e")

SHAPES = {
    "circle": "M-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0Z",
    "square": "M-4.5-4.5h9v9h-9Z",
    "diamond": "M0-6L6 0L0 6L-6 0Z",
    "up": "M0-5.5L5.5 4.5H-5.5Z",
    "down": "M0 5.5L5.5-4.5H-5.5Z",
    "cross": "M-2-5.5h4v3.5h3.5v4H2v3.5h-4V2h-3.5v-4H-2Z",
}
_DASHES = ("none", "6 3", "2 3", "8 3 2 3", "4 4", "10 2")

HATCHES = (
    (GREY, ""),
    *zip(
        SERIES,
        (
            "M-1 1L1-1M0 6L6 0M5 7L7 5",
            "M3 0V6",
            "M-1 5L1 7M0 0L6 6M5-1L7 1",
            "M0 3H6",
            "M2 3H4",
            "M0 3H6M3 0V6",
        ),
        strict=True,
    ),
)
"""The fills of a stacked bar: plain grey, then each series colour under its own hatching."""

_DARK_SERIES = ("#6cb4ee", "#f5a15f", "#5cc9a0", "#d99bd5", "#d9c255", "#ff8f85")
_DARK = {PAPER: "#161614", INK: "#eae7e0", MUTED: "#a9a59c", RULE: "#383732", GREY: "#7d7a72"}
_DARK |= zip(SERIES, _DARK_SERIES, strict=True)
_DARK_RULES = "".join(
    f'.memtoll [{paint}="{light}"]{{{paint}:{dark}}}'
    for light, dark in _DARK.items()
    for paint in ("fill", "stroke")
)
DARK_STYLE = f"@media screen and (prefers-color-scheme:dark){{{_DARK_RULES}}}"


class MarkStyle(NamedTuple):
    colour: str
    shape: str
    dash: str = "none"
    hollow: bool = False


def series_style(place: int) -> MarkStyle:
    """Once the colours run out, each comes again with another shape."""
    lap, turn = divmod(place, len(SERIES))
    return MarkStyle(SERIES[turn], list(SHAPES)[(turn + lap) % len(SHAPES)], _DASHES[turn])
