"""Reading an expected value as its table means it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from memtoll.analyzer.tables import Table
from memtoll.analyzer.tables.display import DateCell
from memtoll.analyzer.tables.values import MARKS, DecimalMark, decimal_mark, number, text_of
from memtoll.proxy.common.errors import InputError


def mark_of(table: Table, columns: Sequence[str]) -> DecimalMark | None:
    """The decimal mark that most of these columns' numbers show, else the file's.

    With nothing to show it, it is a point, but unknown among semicolons, as spreadsheets with commas write.
    """
    if not table.separator:
        return "."
    shown = Counter(decimal_mark([row.get(column)]) for row in table.rows for column in columns)
    if shown["."] != shown[","]:
        return max(MARKS, key=shown.__getitem__)
    in_file = decimal_mark(cell for row in table.rows for cell in row.values())
    return in_file or (None if table.separator == ";" else ".")


def meant_dates(cells: Iterable[Any]) -> dict[str, tuple[str, str]]:
    """`meant` for a row's workbook dates, by their text. 3/4/25 is ambiguous, so only a spelling."""
    return {
        str(cell): (cell.shown, str(cell)) if any(map(str.isalpha, cell.shown)) else (str(cell), cell.shown)
        for cell in cells
        if isinstance(cell, DateCell)
    }


def meant(cell: Any, table: Table, mark: DecimalMark | None, place: str) -> tuple[Any, str]:
    """The value, and any other spelling of it that is right too."""
    if not isinstance(cell, str):
        return cell, ""
    point, comma = (number(cell, each) for each in MARKS)
    if mark == "." or comma is None or comma == point or "%" in cell:
        return cell, table.stored.get(cell, "")
    if mark is None and point is not None:
        low, high = sorted((point, comma))
        raise InputError(
            f"{place}: the expected {cell!r} could be {text_of(low)} or {text_of(high)}. Write it as "
            f"{text_of(high)}, or with a fourth decimal place."
        )
    return comma, cell
