"""Finding the answer in what a model wrote: JSON may stand in a fence, among prose, or after reasoning."""

import ast
import itertools
import json
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from memtoll.analyzer.tables import column_key

_OPENING = re.compile(r"""\{\s*["'}]""")
_FLAT_OBJECT = re.compile(r"\{[^{}]{0,10000}\}")
_STRING_OR_TRAILING_COMMA = re.compile(r'("(?:[^"\\]|\\.)*+")|,(?=\s*[\]}])')
_MOST_OPENINGS = 500  # each costs a pass over the rest of the output
_DECODER = json.JSONDecoder(strict=False)


def without_reasoning(output: str) -> str:
    """What follows the `<think>` block that some open models write."""
    return output.rpartition("</think>")[2].partition("<think>")[0]


def _objects(text: str) -> Iterator[dict[str, Any]]:
    for opening in itertools.islice(_OPENING.finditer(text), _MOST_OPENINGS):
        try:
            yield _DECODER.raw_decode(text, opening.start())[0]
        except (ValueError, RecursionError):
            if flat := _FLAT_OBJECT.match(text, opening.start()):
                yield from _nearly_json(flat[0])


def _nearly_json(text: str) -> Iterator[dict[str, Any]]:
    """An object with a trailing comma, or written as Python prints one.

    Nothing else is repaired: a general repair would read `{"a": 12 or 13}` as the answer 12.
    """
    with suppress(ValueError, RecursionError):
        yield _DECODER.decode(_STRING_OR_TRAILING_COMMA.sub(lambda found: found[1] or "", text))
        return
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if isinstance(value := ast.literal_eval(text), dict):
            yield json.loads(json.dumps(value))


def find_object(output: str, keys: Sequence[str]) -> dict[str, Any] | None:
    """The values of `keys` in the last JSON object that has most of them: a model may correct itself."""
    best: dict[str, Any] = {}
    for found in _objects(without_reasoning(output)):
        respelled = {column_key(key): value for key, value in found.items()}
        values = {
            key: found.get(key, respelled.get(column_key(key)))
            for key in keys
            if column_key(key) in respelled
        }
        if len(values) >= len(best):
            best = values
    return best or None


def answers_in(output: str, fields: Sequence[str]) -> dict[str, Any] | None:
    """The fields' answers, or None if the output cannot be read. One field may be answered in plain text."""
    if (found := find_object(output, fields)) is not None:
        return found
    text = without_reasoning(output).strip()
    if not text:
        return {}
    tried_json = re.search(rf"""\{{\s*["']{re.escape(fields[0])}["']\s*:""", text)
    if len(fields) > 1 or tried_json:
        return None
    fenced = re.fullmatch(r"```[\w-]*\n(.*)```", text, re.DOTALL)
    return {fields[0]: fenced[1].strip() if fenced else text}
