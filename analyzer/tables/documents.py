"""JSON and JSON Lines, in the shapes that programs give a list of records."""

import json
import re
from collections.abc import Callable, Iterator, Set
from dataclasses import replace
from statistics import median_low
from typing import Any, NamedTuple, TypeGuard

from memtoll.analyzer.tables.table import Table, column_key
from memtoll.analyzer.tables.values import verdict
from memtoll.proxy.common.errors import InputError

KEY_COLUMN = "id"
VALUE_COLUMN = "value"
"""The columns that the keys and the plain values of `{"t1": true, "t2": false}` become."""
SEVERAL_LISTS = "several_lists"
"""The code of the error for a document in which several lists could be the records."""

_SUFFIXES = (".json", ".jsonl", ".ndjson")
_OPENING = re.compile(r'(?:\s|//[^\n]*\n)*+(?:\{\s*["}]|\[\s*[{\]])')
_BETWEEN = re.compile(r"[\s,]*")
_STRING = r'("(?:[^"\\\n]++|\\.)*+")'
_COMMENT_OR_TRAILING_COMMA = re.compile(rf"{_STRING}|//[^\n]*|,(?=\s*[\]}}])")

Records = list[tuple[str, dict[str, Any]]]
"""Each record with its place."""
FindTable = Callable[[str, Any, Set[str]], Table]
"""Takes a file's name, its one JSON value and the expected columns."""


class _Collection(NamedTuple):
    path: str
    records: Records
    keyed: bool = False


def is_rows(value: Any) -> TypeGuard[list[dict[str, Any]]]:
    """Whether it is a list of objects, with at least one."""
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def looks_like_json(text: str, suffix: str) -> bool:
    return suffix.lower() in _SUFFIXES or bool(_OPENING.match(text))


def json_table(name: str, text: str, expect: Set[str], find: FindTable | None = None) -> Table:
    try:
        values = _parse(name, text)
    except RecursionError as error:
        raise InputError(f"{name} is nested too deeply to read. Give each record plain values.") from error
    if len(values) == 1:
        return (find or document_table)(name, values[0][1], expect)
    return records_table(name, [_record(name, f"line {line}", value) for line, value in values])


def document_table(name: str, document: Any, expect: Set[str]) -> Table:
    found = _records_in(name, document, expect)
    return replace(records_table(name, found.records), path=found.path, keyed=found.keyed)


def records_table(name: str, records: Records) -> Table:
    rows = [row for _, row in records]
    columns = tuple(dict.fromkeys(column for row in rows for column in row))
    return Table(name, columns, rows, [place for place, _ in records])


def _parse(name: str, text: str) -> list[tuple[int, Any]]:
    """Each top-level value with its line. Comments and trailing commas, as people type them, are allowed."""
    try:
        return list(_values(name, text))
    except ValueError:
        text = _COMMENT_OR_TRAILING_COMMA.sub(lambda found: found[1] or " ", text)
    try:
        return list(_values(name, text))
    except json.JSONDecodeError as error:
        line = text[: error.pos + 1].rstrip().count("\n") + 1
        raise InputError(
            f"{name}, line {line}, is not valid JSON ({error.msg.removesuffix(' at')}). "
            "Mend it there; if the file was cut short, remove its last record."
        ) from error
    except ValueError as error:
        raise InputError(f"{name} holds a number too long to read. Put quotes round it.") from error


def _values(name: str, text: str) -> Iterator[tuple[int, Any]]:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if found.setdefault(key, value) is not value and found[key] != value:
                raise InputError(f"{name} gives the key {key!r} two values in one object. Keep one of them.")
        return found

    decoder = json.JSONDecoder(object_pairs_hook=unique)
    line, counted, end = 1, 0, 0
    while (gap := _BETWEEN.match(text, end)) and (start := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        value, end = decoder.raw_decode(text, start)
        yield line, value


def _record(name: str, place: str, value: Any) -> tuple[str, dict[str, Any]]:
    if not isinstance(value, dict):
        raise InputError(
            f'{name}, {place}, is not a JSON object. Write each record as {{"name": value, ...}}.'
        )
    return place, value


def _matches(records: Records, expect: Set[str]) -> int:
    """How many expected columns most of the records have."""
    return median_low(len(expect & set(map(column_key, record))) for _, record in records[:20])


def _records_in(name: str, document: Any, expect: Set[str]) -> _Collection:
    """Of a JSON value's collections, the one with most expected columns, and its path."""
    if isinstance(document, list):
        return _Collection(
            "", [_record(name, f"record {number}", item) for number, item in enumerate(document, 1)]
        )
    whole = [_record(name, "record 1", document)]
    readings = list(_collections(document, ""))
    best = max((_matches(it.records, expect) for it in readings), default=-1)
    # A summary may have more of the names than the records beside it, so two are enough for those.
    if best < min(_matches(whole, expect), 2) or not readings:
        keyed = [] if _matches(whole, expect) else _keyed_values(document)
        return _Collection("", keyed or whole, keyed=bool(keyed))
    fitting = [it for it in readings if _matches(it.records, expect) == best]
    if len(lists := [it.path for it in fitting if it.path and len(it.records) > 1]) > 1:
        raise InputError(
            f"{name} has records under each of {', '.join(lists)}. Save one list to a file.",
            code=SEVERAL_LISTS,
        )
    return fitting[0]


def _collections(document: dict[str, Any], path: str) -> Iterator[_Collection]:
    """Every list of objects, object of objects and object of equally long lists, with its path."""
    values = list(document.values())
    if is_rows(values):
        records = [(f"record {key!r}", {KEY_COLUMN: key} | row) for key, row in document.items()]
        yield _Collection(path, records, keyed=True)
        same_keys = all(value and value.keys() == values[0].keys() for value in values)
        if not path and len(values) > 1 and same_keys:
            # pandas writes each column as an object of its rows.
            records = [(f"record {key!r}", {c: document[c][key] for c in document}) for key in values[0]]
            yield _Collection(path, records, keyed=True)
    if len(values) > 1 and all(_is_column(value) and len(value) == len(values[0]) for value in values):
        rows = enumerate(zip(*values, strict=True), 1)
        yield _Collection(
            path, [(f"record {number}", dict(zip(document, row, strict=True))) for number, row in rows]
        )
    for key, value in document.items():
        inner = f"{path}.{key}".lstrip(".")
        if is_rows(value):
            yield _Collection(
                inner, [(f"record {number} of {inner}", item) for number, item in enumerate(value, 1)]
            )
        elif isinstance(value, dict):
            yield from _collections(value, inner)


def _is_column(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and not isinstance(value[0], dict | list)


def _keyed_values(document: dict[str, Any]) -> Records:
    """`{"t1": true, "t2": 0}` as records. Only verdicts count: a summary's figures look much the same."""
    if any(value not in (0, 1, None) and verdict(value) is None for value in document.values()):
        return []
    return [(f"record {key!r}", {KEY_COLUMN: key, VALUE_COLUMN: value}) for key, value in document.items()]
