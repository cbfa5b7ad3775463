"""How two requests differ, for people to read."""

import bisect
import itertools
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

_ABSENT: Any = object()
_SHOWN = 3
_CONTEXT = 40
_WIDTH = 120


class RequestDifference(NamedTuple):
    place: str
    recorded: str
    asked: str
    size: int
    """Roughly how many characters differ."""


def differences(recorded: Any, asked: Any, place: str = "") -> Iterator[RequestDifference]:
    if type(recorded) is type(asked) and recorded == asked:
        return
    if isinstance(recorded, dict) and isinstance(asked, dict):
        for key in recorded | asked:
            inner = f"{place}.{key}" if place else key
            yield from differences(recorded.get(key, _ABSENT), asked.get(key, _ABSENT), inner)
    elif isinstance(recorded, list) and isinstance(asked, list):
        for index, (old, new) in enumerate(itertools.zip_longest(recorded, asked, fillvalue=_ABSENT)):
            yield from differences(old, new, f"{place}[{index}]")
    else:
        yield _between(place or "the body", _text(recorded), _text(asked))


def describe(found: list[RequestDifference]) -> str:
    lines = []
    for difference in found[:_SHOWN]:
        lines += [f"at {difference.place}", f"  recorded: {difference.recorded}"]
        lines += [f"  now:      {difference.asked}"]
    if len(found) > _SHOWN:
        lines.append(f"and at {len(found) - _SHOWN} more")
    return "\n".join(lines)


def _text(value: Any) -> str:
    if isinstance(value, bytes):
        value = value.decode("utf-8", "backslashreplace")
    return "(absent)" if value is _ABSENT else json.dumps(value, ensure_ascii=False)


def _shared_length(one: str, other: str) -> int:
    lengths = range(1, min(len(one), len(other)) + 1)
    return bisect.bisect_left(lengths, True, key=lambda length: one[:length] != other[:length])


def _between(place: str, old: str, new: str) -> RequestDifference:
    start = _shared_length(old, new)
    end = _shared_length(old[start:][::-1], new[start:][::-1])

    def excerpt(text: str) -> str:
        left = max(start - _CONTEXT, 0)
        right = min(len(text) - end + _CONTEXT, left + _WIDTH)
        return ("…" if left else "") + text[left:right] + ("…" if right < len(text) else "")

    return RequestDifference(place, excerpt(old), excerpt(new), max(len(old), len(new)) - start - end)
