"""Text from outside, made safe to store and to print; and counts and dollars, as people read them."""

import math
import re
import unicodedata
from typing import Any

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def escape_surrogates(text: str) -> str:
    """Spell out lone surrogates (as `\\ud83d`), which UTF-8, and so the tape and DuckDB, cannot hold."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode("utf-8")


def escape_all_surrogates(value: Any) -> Any:
    """`escape_surrogates` for every string in plain data."""
    if isinstance(value, dict):
        return {escape_all_surrogates(key): escape_all_surrogates(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [escape_all_surrogates(item) for item in value]
    return escape_surrogates(value) if isinstance(value, str) else value


def composed(text: str) -> str:
    """With accents composed (NFC), so that ids which look the same are equal however they were saved."""
    return unicodedata.normalize("NFC", text)


def printable(text: str) -> str:
    """Spell out every character that could steer a terminal. Newlines and tabs stay."""
    return _CONTROLS.sub(
        lambda found: found[0].encode("unicode_escape").decode("ascii"), escape_surrogates(text)
    )


def one_line(text: str) -> str:
    """`printable`, for a name or a table cell."""
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def shortened(text: str, longest: int, mark: str = "…") -> str:
    """The first `longest` characters, and `mark` if there were more."""
    return text if len(text) <= longest else text[:longest] + mark


def counted(number: int, noun: str, plural: str = "") -> str:
    """`1 task`, `2 tasks`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def usd(amount: float) -> str:
    """Dollars to four places, and never fewer than two figures: a small amount must not read as nothing."""
    places = 1 - math.floor(math.log10(amount)) if 0 < amount < 0.001 else 4
    return f"${amount:,.{places}f}"
