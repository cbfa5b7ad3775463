"""A workbook's cell as a person sees it: 0.15 in the format `0%` is `15%`."""

import datetime
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

_LITERAL = r'"([^"]*)"|\\(.)|\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].|([$€£¥%() +-])'
_NUMBER = re.compile(
    rf"(?P<before>(?:{_LITERAL})*+)(?P<whole>[#,]*0[0,]*(?<!,))(?:\.(?P<places>0+))?(?P<after>(?:{_LITERAL})*+)"
)
_CLOCK = re.compile(r"(?:\[\$[^\]]*\])?(hh?):mm(:ss)?(\\? AM/PM)?(?:;@)?", re.IGNORECASE)
_EXACT = Context(prec=400, rounding=ROUND_HALF_UP)
_DATE_PART = re.compile(
    r'"([^"]*)"|\\(.)|\[[^\]]*\]|[_*].|(am/pm|y+|m+|d+|h+|s+)|(.)', re.IGNORECASE | re.DOTALL
)
# A workbook leaves these to the reader's region. They are given as the United States shows them.
_REGIONAL = {"mm-dd-yy": "m/d/yyyy", "m/d/yy h:mm": "m/d/yyyy h:mm"}


class DateCell(str):
    """A date's text, year first so that it has one reading, with what its cell shows."""

    shown: str = ""


def displayed_date(value: datetime.datetime, number_format: str) -> str:
    """4 March 2025 in the format `d mmm yyyy` is `4 Mar 2025`. Months and weekdays are in English."""
    parts = _DATE_PART.findall(_REGIONAL.get(number_format, number_format).split(";")[0])
    codes = [code.lower() for _, _, code, _ in parts if code]
    hour = value.hour % 12 or 12 if "am/pm" in codes else value.hour
    figures = {"d": value.day, "m": value.month, "h": hour, "s": value.second}
    words = {"mmm": "%b", "mmmm": "%B", "ddd": "%a", "dddd": "%A", "y": "%y", "yy": "%y", "am/pm": "%p"}

    def shown(before: str, code: str, after: str) -> str:
        if code in words or code[0] not in figures:
            return value.strftime(words.get(code, "%Y"))
        is_minutes = code[0] == "m" and (before.startswith("h") or after.startswith("s"))
        return f"{value.minute if is_minutes else figures[code[0]]:0{min(len(code), 2)}d}"

    values = map(shown, ["", *codes], codes, [*codes[1:], ""])
    return "".join(
        next(values) if code else quoted + escaped + other for quoted, escaped, code, other in parts
    ).strip()


def displayed(value: Any, number_format: str) -> str | None:
    """None for a format that shows the value as it is, or that is not one of the usual ones."""
    if isinstance(value, datetime.time) and (clock := _CLOCK.fullmatch(number_format)):
        hour = value.hour % 12 or 12 if clock[3] else value.hour
        seconds, half = f":{value.second:02d}" if clock[2] else "", " AM" if value.hour < 12 else " PM"
        return f"{hour:0{len(clock[1])}d}:{value.minute:02d}{seconds}{half if clock[3] else ''}"
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    if not (found := _NUMBER.fullmatch(number_format.split(";")[0])):
        return None
    is_percentage = "%" in re.sub(r'"[^"]*"|\\.', "", found[0])
    figure = abs(Decimal(f"{value:.15g}")) * (100 if is_percentage else 1)
    figure = figure.quantize(Decimal(1).scaleb(-len(found["places"] or "")), context=_EXACT)
    whole, point, fraction = f"{figure:{',' if ',' in found['whole'] else ''}f}".partition(".")
    before, after = (re.sub(_LITERAL, r"\1\2\3\4", found[side]) for side in ("before", "after"))
    digits = whole.zfill(found["whole"].count("0")) + point + fraction
    return ("-" if value < 0 else "") + f"{before}{digits}{after}".strip()
