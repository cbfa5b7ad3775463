"""Tables for a terminal."""

from collections.abc import Sequence

from rich.cells import cell_len

GAP = "  "


def pad(text: str, width: int, right: bool = False) -> str:
    """Fill `text` to `width` terminal columns, of which a Japanese character takes two."""
    space = " " * (width - cell_len(text))
    return space + text if right else text + space


def column_widths(rows: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(cell_len, column)) for column in zip(*rows, strict=True)]


def align_columns(
    rows: Sequence[Sequence[str]], right: Sequence[bool], widths: Sequence[int] = ()
) -> list[str]:
    """A line for each row. `right` marks right-aligned columns. `widths` default to the widest entries."""
    widths = widths or column_widths(rows)
    return [GAP.join(map(pad, row, widths, right)).rstrip() for row in rows]
