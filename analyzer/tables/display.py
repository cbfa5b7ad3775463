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
