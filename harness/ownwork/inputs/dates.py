"""Dates as people write them. A day and a month that could be swapped are never guessed."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from memtoll.proxy.common.errors import InputError

_YEAR_FIRST = re.compile(
    r"(?<!\d)((?:19|20)\d\d)(?:[-/._年년] ?(\d\d?)[-/._月월] ?(\d\d?)|(\d\d)(\d\d))(?!\d)"
)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4})(?!\d)")
_TIME = re.compile(r"(?<![-+\d:])(\d\d?):(\d\d)(?::(\d\d))?(?:\.\d+)? ?([ap]m)?", re.IGNORECASE)
_IN_WORDS = ("%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y")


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
    date = find_date(cell)
    if found := _YEAR_LAST.match(cell):
        day, month = (found[1], found[3]) if day_first else (found[3], found[1])
        date = find_date(f"{found[4]}-{month}-{day}") if day_first is not None or day == month else None
    for form in () if date else _IN_WORDS:
        with suppress(ValueError):
            date = datetime.strptime(re.sub(r"(?<=\d)(?:st|nd|rd|th)|[-,.]", " ", cell).strip(), form)
    if date and (time := _TIME.search(cell)):
        hour = int(time[1]) % 12 + 12 * (time[4].lower() == "pm") if time[4] else int(time[1])
        with suppress(ValueError):
            date = date.replace(hour=hour, minute=int(time[2]), second=int(time[3] or 0))
    return date
