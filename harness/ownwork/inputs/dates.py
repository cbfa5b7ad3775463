"""Dates as people write them. A day and a month that could be swapped are never guessed."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from dateutil.parser import parse

from memtoll.proxy.common.errors import InputError

_YEAR_FIRST = re.compile(
    r"(?<!\d)((?:19|20)\d\d)(?:[-/._年년] ?(\d\d?)[-/._月월] ?(\d\d?)|(\d\d)(\d\d))(?!\d)"
)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4})(?!\d)")
_DEFAULTS = (datetime(2000, 1, 1), datetime(2001, 3, 28))  # a date that lacks a part differs between these


def find_date(text: str) -> datetime | None:
    """The first date in `text` that is written year first."""
    for found in _YEAR_FIRST.finditer(unicodedata.normalize("NFKC", text)):
        year, month, day = map(int, filter(None, found.groups()))
        with suppress(ValueError):
            return datetime(year, month, day)
    return None


def read_dates(cells: Sequence[str], places: Sequence[str]) -> list[datetime | None]:
    """A column of dates. One such as 25/03/2025 shows the order of day and month for them all."""
    cells = [unicodedata.normalize("NFKC", cell).strip() for cell in cells]
    pairs = [(int(found[1]), int(found[3])) for cell in cells if (found := _YEAR_LAST.match(cell))]
    orders = {first > 12 for first, second in pairs if max(first, second) > 12}
    day_first = orders.pop() if len(orders) == 1 else None
    dates = []
    for cell, place in zip(cells, places, strict=True):
        date = _read_date(cell, day_first)
        if cell and date is None:
            raise InputError(
                f"{place}: cannot tell what date {cell!r} is. Write it year first, as 2025-03-04."
            )
        dates.append(date)
    return dates


def _read_date(cell: str, day_first: bool | None) -> datetime | None:
    """The date with its local time, to the second. Other words may follow a date in figures."""
    if found := _YEAR_LAST.match(cell):
        date, rest = _parse(found[0], day_first), cell[found.end() :]
    elif date := find_date(cell):
        rest = _YEAR_FIRST.sub(" ", cell)
    else:
        date, rest = _parse(cell, None), ""
    if date and ":" in rest:
        with suppress(ValueError, ArithmeticError):
            date = datetime.combine(date, parse(rest, fuzzy=True, ignoretz=True).time())
    return date and date.replace(microsecond=0)


def _parse(text: str, day_first: bool | None) -> datetime | None:
    """None unless the date is complete, has a four-digit year, and can be read in only one way."""
    orders = (True, False) if day_first is None else (day_first,)
    try:
        date, *others = {parse(text, default=d, dayfirst=o, ignoretz=True) for d in _DEFAULTS for o in orders}
    except (ValueError, ArithmeticError):
        return None
    return date if not others and str(date.year) in text else None
