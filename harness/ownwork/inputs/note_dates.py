"""Where a note or a diary's paragraph gives its date: in its name, at its start, in a field or a heading."""

import re
from collections.abc import Sequence
from datetime import datetime

from memtoll.harness.ownwork.inputs.dates import find_date, leading_date, try_dates, written_date

_DATED_OPENING = re.compile(
    r"\A\W*(?=\d)(.{8,12})|^\W*(?:date|日付|日期)\W+(.+)", re.IGNORECASE | re.MULTILINE
)
_CREATED = re.compile(
    r"^\W*(?:(?:date[ _-]?)?(?:created|published|posted|sent|written)(?:[ _-]?(?:at|on|date))?"
    r"|creation[ _-]?date|datum|fecha|作成日)[*\"']* ?[:=：](.+)",
    re.IGNORECASE | re.MULTILINE,
)
_FRONT_MATTER = re.compile(r"\A(---|\+\+\+)\n.*?\n\1\s*", re.DOTALL)
_HEADING = re.compile(r"#+ .+|\*\*.+\*\*$|.+(?=\n[=-]{3,}$)", re.MULTILINE)
_BEFORE_A_DATE = re.compile(r"\A\W*(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+)?", re.IGNORECASE)
_OPENING_CHARACTERS = 400
_PLACES_SHOWN = 5


def note_dates(
    texts: Sequence[str], names: Sequence[str], places: Sequence[str], first_rules: bool
) -> tuple[list[datetime | None], list[str]]:
    """Each note's date, and a warning of those that could not be read. A paragraph's name is empty."""
    dates = [find_date(name) or _year_first(text) for text, name in zip(texts, names, strict=True)]
    if first_rules:
        return dates, []
    written = ["" if date else _written(*note) for date, *note in zip(dates, texts, names, strict=True)]
    dates = [date or other for date, other in zip(dates, try_dates(written), strict=True)]
    unread = [
        f"{form!r} in {place}"
        for form, place, date in zip(written, places, dates, strict=True)
        if form and not date
    ]
    if not unread:
        return dates, []
    some = "; ".join(unread[:_PLACES_SHOWN]) + ("; ..." if unread[_PLACES_SHOWN:] else "")
    return dates, [
        f"The history may be out of order, since a date that lacks its year or has two readings is not used: "
        f"{some}. Write each year first, as 2025-03-04."
    ]


def _year_first(text: str) -> datetime | None:
    lines = _DATED_OPENING.finditer(text[:_OPENING_CHARACTERS])
    return next(filter(None, (find_date(line[1] or line[2]) for line in lines)), None)


def _written(text: str, name: str) -> str:
    """The note's date as it is written, from the surest place that has one; else nothing."""
    front = found[0] if (found := _FRONT_MATTER.match(text)) else ""
    body = text[len(front) :][:_OPENING_CHARACTERS]
    fields = [line[2] for line in _DATED_OPENING.finditer(front + body) if line[2]]
    fields += _CREATED.findall(front + body)
    heading = found[0] if (found := _HEADING.match(body)) else ""
    forms = (
        written_date(name.replace("/", "_")),  # the path 1/13/10 is more likely numbered than dated
        leading_date(_BEFORE_A_DATE.sub("", body)),
        *map(written_date, fields),
        *(leading_date(_BEFORE_A_DATE.sub("", field)) for field in fields),
        written_date(heading),
        leading_date(name.rpartition("/")[2]),
        leading_date(_BEFORE_A_DATE.sub("", heading), without_year=True),
    )
    return next(filter(None, forms), "")
