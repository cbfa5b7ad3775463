"""How the report writes numbers, in every form."""

import math
from collections.abc import Iterable

from memtoll.proxy.common import text
from memtoll.proxy.common.text import counted as counted

UNKNOWN = "unknown"
ABSENT = "-"
"""In a table, where a figure does not apply."""


def count(value: float | None, *, at_least: bool = False) -> str:
    return UNKNOWN if value is None else f"{'≥' if at_least else ''}{value:,.0f}"


def about(number: int) -> str:
    return f"about {round(number, 2 - len(str(number))):,}"


def percent(fraction: float | None) -> str:
    if fraction is None:
        return UNKNOWN
    return "<0.1%" if 0 < fraction < 0.0005 else f"{fraction:.1%}"


def percent_range(interval: tuple[float, float] | None) -> str:
    return ABSENT if interval is None else f"{100 * interval[0]:.1f} to {100 * interval[1]:.1f}"


def points(gain: float | None) -> str:
    """A gain in percentage points, with its sign: `+18.0`."""
    if gain is None:
        return ABSENT
    return "0.0" if gain == 0 else f"{100 * gain:+.1f}"


def points_range(interval: tuple[float, float] | None) -> str:
    return ABSENT if interval is None else f"{points(interval[0])} to {points(interval[1])}"


def p_value(p: float | None) -> str:
    if p is None:
        return ABSENT
    return "<0.0001" if p < 0.0001 else f"{p:.4f}"


def p_clause(p: float) -> str:
    return "p < 0.0001" if p < 0.0001 else f"p = {p_value(p)}"


def usd(amount: float | None, *, at_least: bool = False) -> str:
    """Dollars, to the cent from $100 up and more finely below."""
    if amount is None:
        return UNKNOWN
    size = abs(amount)
    sign = ("≥" if at_least else "") + ("-" if amount < 0 else "")
    return sign + (f"${size:,.2f}" if size >= 100 else text.usd(size))


def per_thousand(usd_each: float | None) -> str:
    """The dollars of one task, success or use, as those of 1,000: `$12.40`, `$0.061`."""
    if usd_each is None:
        return UNKNOWN
    size = abs(1000 * usd_each)
    places = 1 - math.floor(math.log10(size)) if 0 < size < 0.1 else 2
    return f"{'-' if usd_each < 0 else ''}${size:,.{places}f}"


def times_the_cost(ratio: float) -> str:
    return "the same cost" if f"{ratio:.2f}" == "1.00" else f"{ratio:.2f} times the cost"


def rate(usd_per_million: float | None) -> str:
    """A price as its vendor lists it: `0.20`, `0.075`."""
    if usd_per_million is None:
        return ABSENT
    whole, _, decimals = f"{usd_per_million:.6f}".rstrip("0").partition(".")
    return f"{whole}.{decimals:0<2}"


def seconds(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.{1 if value >= 10 else 2}f}"


MOST_NAMES = 10
FEW_NAMES = 3
"""For a list in a table cell, or in a sentence that must stay short."""


def series(names: Iterable[str], most: int = MOST_NAMES) -> str:
    """`a, b and c`, or `a, b and 7 more`."""
    parts = list(names)
    if len(parts) > most:
        parts[most:] = [f"{len(parts) - most:,} more"]
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
