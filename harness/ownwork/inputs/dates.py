"""Dates as people write them. A day and a month that could be swapped are never guessed."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from dateutil.parser import parse

from memtoll.proxy.common.errors import InputError

_YEAR_FIRST = re.compile(
    r"(?<!\d)((?:19|20)\d\d)(?:[-/._年년] ?(\d\d?)[-/._月월] ?(\d\d?)|(\d\d)(\d\d))(?!\d)"
)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4})(?!\d)")
_SHORT_YEAR = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d\d)(?![\d/.-])")
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_GAP = r"[-_ .,/]{1,2}"
_IN_WORDS = re.compile(
    rf"(?<![a-z\d])(?:{_DAY}(?: of)?(?:{_GAP})?{_MONTH}(?:{_GAP})?|{_MONTH}{_GAP}{_DAY}{_GAP})"
    r"(?:19|20)\d\d(?!\d)",
    re.IGNORECASE,
)
_SHORT_YEAR_IN_WORDS = re.compile(rf"(\d\d?[- ]{_MONTH}[- ])(\d\d)(?![\d:])", re.IGNORECASE)
# Of dates with a short year, 1.2.25 is left out, since it is more often a version.
_WRITTEN = re.compile(
    rf"{_IN_WORDS.pattern}|(?<![\d.])\d\d?([-/._])\d\d?\1(?:19|20)\d\d(?!\d)"
    r"|(?<![\w./-])\d\d?/\d\d?/\d\d(?![\d/])",
    re.IGNORECASE,
)
_LEADING_SHORT = re.compile(
    rf"(?:\d\d?-\d\d?-|\d\d\.\d\d\.|\d\d?[- ]{_MONTH}[- ])\d\d(?![\d:]|[./-]\d)", re.IGNORECASE
)
_NO_YEAR = re.compile(rf"(?:{_DAY}(?: of)? {_MONTH}|{_MONTH}\.? {_DAY}|\d\d?/\d\d?)\b", re.IGNORECASE)
_CLOCK = re.compile(
    r"\d\d?(?::\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]\.?m\.?)?| ?[ap]\.?m\.?)(?: ?[a-z]*[-+\d:]*)", re.I
)
_UNIX = re.compile(r"(\d{10})(?:\d{3}){0,3}(?:[.,]\d+)?")  # seconds, or thousandths of them and finer
_SERIAL = re.compile(r"[2-6]\d{4}(?:[.,]\d+)?")  # a spreadsheet's count of days, for 1954 to 2091
_SERIAL_ZERO = datetime(1899, 12, 30)
_ZONE_HOURS = {"PST": -8, "PDT": -7, "MST": -7, "MDT": -6, "CST": -6, "CDT": -5, "EST": -5, "EDT": -4}
_ZONE_HOURS |= {"BST": 1, "CET": 1, "CEST": 2, "JST": 9, "KST": 9}
_DEFAULTS = (datetime(2000, 1, 1), datetime(2001, 3, 28))  # a date that lacks a part differs between these


def find_date(text: str) -> datetime | None:
    """The first date in `text` that is written year first."""
    for found in _YEAR_FIRST.finditer(unicodedata.normalize("NFKC", text)):
        year, month, day = map(int, filter(None, found.groups()))
        with suppress(ValueError):
            return datetime(year, month, day)
    return None


def written_date(text: str) -> str:
    """The date in `text`, as it is written, for `try_dates`; else nothing."""
    if date := find_date(text):
        return date.date().isoformat()
    found = _WRITTEN.search(unicodedata.normalize("NFKC", text))
    return found[0].replace("_", "-") if found else ""


def leading_date(text: str, *, without_year: bool = False) -> str:
    """The date that `text` begins with, where looser forms are safe to take for one; else nothing."""
    text = unicodedata.normalize("NFKC", text)
    forms = (_YEAR_FIRST, _WRITTEN, _LEADING_SHORT, *([_NO_YEAR] if without_year else []))
    found = next(filter(None, (form.match(text) for form in forms)), None)
    return found[0].replace("_", "-") if found else ""


def at_time(date: datetime, cell: str) -> datetime | None:
    """`date` at the time that a cell gives, alone or with the same date. None if it gives no time."""
    cell = unicodedata.normalize("NFKC", cell).strip()
    if _CLOCK.fullmatch(cell):
        return _with_clock(date, cell)
    whole = _read_date(cell, None)
    return whole if whole and whole.date() == date.date() else None


def instant(date: datetime | None) -> timedelta:
    """What dates sort by. One with no time zone counts as UTC, and none at all as the oldest."""
    if date is None:
        return timedelta.min
    return date.replace(tzinfo=None) - datetime.min - (date.utcoffset() or timedelta())


def read_dates(cells: Sequence[str], places: Sequence[str]) -> list[datetime | None]:
    """A column of dates, of which only an empty cell gives None."""
    dates = try_dates(cells)
    for date, written, place in zip(dates, cells, places, strict=True):
        if written.strip() and date is None:
            raise InputError(
                f"{place}: cannot tell what date {written!r} is. Write it year first, as 2025-03-04."
            )
    return dates


def try_dates(cells: Sequence[str]) -> list[datetime | None]:
    """Those that can be read. One such as 25/03/2025 shows the order of day and month for them all."""
    plain = _with_centuries([unicodedata.normalize("NFKC", cell).strip() for cell in cells])
    pairs = [(int(found[1]), int(found[3])) for cell in plain if (found := _YEAR_LAST.match(cell))]
    orders = {first > 12 for first, second in pairs if max(first, second) > 12}
    day_first = orders.pop() if len(orders) == 1 else None
    return [_read_date(cell, day_first) for cell in plain]


def _with_centuries(cells: list[str]) -> list[str]:
    """`3/24/25` as `3/24/2025`, unless the column reads as well with the year first, as 25/03/04 may."""

    def full(found: re.Match[str] | None, cell: str) -> str:
        if not found:
            return cell
        year = found.end() - 2
        return cell[:year] + ("19" if cell[year] in "789" else "20") + cell[year:]

    short = [found for cell in cells if (found := _SHORT_YEAR.match(cell))]
    may_be_year_first = short and all(
        len(it[1]) == 2 and int(it[3]) <= 12 and int(it[4]) <= 31 for it in short
    )
    if may_be_year_first and len({it[1] for it in short}) <= len({it[4] for it in short}):
        return cells
    return [full(_SHORT_YEAR.match(cell) or _SHORT_YEAR_IN_WORDS.match(cell), cell) for cell in cells]


def _read_date(cell: str, day_first: bool | None) -> datetime | None:
    """The date with its local time, to the second, and any offset. Other words may stand beside a date."""
    if found := _UNIX.fullmatch(cell):
        return datetime.fromtimestamp(int(found[1]), UTC) if cell[0] == "1" else None
    if _SERIAL.fullmatch(cell):
        return _SERIAL_ZERO + timedelta(seconds=round(float(cell.replace(",", ".")) * 86400))
    if found := _YEAR_LAST.match(cell):
        date, rest = _parse(found[0], day_first), cell[found.end() :]
    elif date := find_date(cell):
        rest = _YEAR_FIRST.sub(" ", cell)
    elif len(in_words := _IN_WORDS.findall(cell)) == 1:
        date, rest = _parse(in_words[0].replace(",", " "), None), _IN_WORDS.sub(" ", cell)
    else:
        date, rest = _parse(cell, None), ""
    if date and ":" in rest:
        date = _with_clock(date, rest) or date
    return date and date.replace(microsecond=0)


def _with_clock(date: datetime, text: str) -> datetime | None:
    try:
        # dateutil gives GMT+1 the sign that POSIX does, which is the reverse of everyone else's.
        clock = parse(re.sub(r"(?:GMT|UTC)(?=[-+]\d)", "", text), fuzzy=True, tzinfos=_offset)
        clock.utcoffset()  # raises for one of a day or more
    except (ValueError, ArithmeticError):
        return None
    return datetime.combine(date, clock.timetz())


def _offset(name: str | None, seconds: int | None) -> int | None:
    return _ZONE_HOURS[name] * 3600 if seconds is None and name in _ZONE_HOURS else seconds


def _parse(text: str, day_first: bool | None) -> datetime | None:
    """None unless the date is complete, has a four-digit year, and can be read in only one way."""
    orders = (True, False) if day_first is None else (day_first,)
    try:
        date, *others = {parse(text, default=d, dayfirst=o, ignoretz=True) for d in _DEFAULTS for o in orders}
    except (ValueError, ArithmeticError):
        return None
    return date if not others and str(date.year) in text else None
