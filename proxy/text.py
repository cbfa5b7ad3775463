"""Text from outside, made safe to store and to print."""

import re

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def storable(text: str) -> str:
    """Spell out lone surrogates (as `\\ud83d`), which UTF-8, and so the tape and DuckDB, cannot hold."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode("utf-8")


def printable(text: str) -> str:
    """Spell out every character that could steer a terminal. Newlines and tabs stay."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode("ascii"), storable(text))


def one_line(text: str) -> str:
    """`printable`, for a name or a table cell."""
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")
