"""JSON from outside, and values picked out of it without trusting their types.

`read_json` is the reader for all that is stored. Only what compares or rewrites a request needs `parse_json`,
which loses nothing. Both try msgspec first, which is quick but strict.
"""

import gc
import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from memtoll.proxy.common.text import escape_all_surrogates

Object = dict[str, Any]

# Tool schemas nest about ten deep. The limit leaves room on the stack for code that walks a parsed value.
MAX_JSON_DEPTH = 200

_VALUE_START = re.compile(r"[^\[,\s]")
_decode = msgspec.json.Decoder().decode
_decode_lines = msgspec.json.Decoder().decode_lines
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


class TooDeep(ValueError):
    def __init__(self) -> None:
        super().__init__(f"the JSON is nested more than {MAX_JSON_DEPTH} levels deep")


def parse_json(body: bytes) -> Any:
    """Parse what Python's own `json` would, keeping lone surrogates and NaN. Raises `ValueError`."""
    try:
        try:
            value = _decode(body)
        except (ValueError, msgspec.DecodeError):
            value = json.loads(body)
    except RecursionError:
        raise TooDeep from None
    return _within_depth(value)


def read_json(body: bytes | msgspec.Raw | str) -> Any:
    """Parse for storage: bad UTF-8 and lone surrogates are spelled out, and what is not JSON is None."""
    try:
        try:
            value = _decode(body)
        except (ValueError, msgspec.DecodeError):
            text = body if isinstance(body, str) else _as_text(bytes(body))
            return escape_all_surrogates(_within_depth(_LENIENT.decode(text)))
        return value if len(body) <= 2 * MAX_JSON_DEPTH else _within_depth(value)  # two brackets a level
    except (ValueError, RecursionError):
        return None


def read_json_lines(lines: list[bytes]) -> list[Any] | None:
    """The lines' values, parsed in one go; None unless every line is valid JSON."""
    try:
        values: list[Any] = _within_depth(_decode_lines(b"\n".join(lines)))
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None
    return values


def leading_values(body: bytes) -> Iterator[Any]:
    """The whole values at the start of JSON Lines, or of an array that may have broken off."""
    text, position = _as_text(body), 0
    while True:
        start = _VALUE_START.search(text, position)
        try:
            value, position = _LENIENT.raw_decode(text, start.start() if start else len(text))
            yield escape_all_surrogates(_within_depth(value))
        except (ValueError, RecursionError):
            return


def _finite(number: str) -> float | None:
    value = float(number)
    return value if abs(value) < float("inf") else None


_LENIENT = json.JSONDecoder(strict=False, parse_float=_finite, parse_constant=_finite)


def _as_text(body: bytes) -> str:
    # A bad byte becomes a lone surrogate, which is spelled out once the JSON's escapes are read.
    return body.decode("utf-8-sig", "surrogateescape")


def _within_depth(value: Any) -> Any:
    level = [value]
    for _ in range(MAX_JSON_DEPTH + 1):
        level = gc.get_referents(*level)  # every child of every list and dict, far quicker than a loop
        if not level:
            return value
    raise TooDeep


def canonical(value: Any) -> str:
    """Compact JSON with sorted keys, so that equal values are equal text."""
    try:
        return _encode_sorted(value).decode()
    except UnicodeEncodeError:
        return _encode_sorted(escape_all_surrogates(value)).decode()


def as_object(value: Any) -> Object:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    """A list as it is, a lone value as a list of one, and null as an empty list."""
    return value if isinstance(value, list) else [] if value is None else [value]


def objects(value: Any) -> list[Object]:
    return [item for item in as_list(value) if isinstance(item, dict)]


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def pick(source: Object, *keys: str) -> Any:
    """The first of these keys' values that is not null."""
    for key in keys:
        if (value := source.get(key)) is not None:
            return value
    return None
