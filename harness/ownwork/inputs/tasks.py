"""Tasks, read from a table.

Invariant: a task is a `Query` and its answer key. Agents and memories are only ever handed the query.
"""

import re
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from memtoll.analyzer.tables import Table, column_key
from memtoll.analyzer.tables.table import ID_COLUMNS
from memtoll.analyzer.tables.values import structured
from memtoll.harness.ownwork.inputs import columns
from memtoll.harness.ownwork.inputs.keys import mark_of, meant, meant_dates
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.settings import did_you_mean

ONLY_FIELD = "answer"
"""The field of a task whose `expected` is one value."""

_PROMPT_COLUMNS = ("prompt", "question", "request", "input", "task")
_EXPECTED_COLUMNS = ("expected", "answer", "target", "reference")
_LISTS = ("stale", "evidence", "cues")
_PER_FIELD = re.compile(rf"(expected|{'|'.join(_LISTS)})[\s._:-]+(.+)", re.IGNORECASE)


class Query(Struct, frozen=True):
    """All that a model or a memory may know of a task."""

    text: str
    date: str | None = None


class Key(Struct, frozen=True):
    """What is right for one field, and where the history says so."""

    expected: Any
    """None when the right answer is to give none."""
    stale: tuple[str, ...] = ()
    """Values that no longer held at the task's date."""
    evidence: tuple[str, ...] = ()
    """The ids of records, any one of which gives the fact."""
    cues: tuple[str, ...] = ()
    """Words that together show the fact in a memory that rewrites records. `a|b` is either."""
    needs_all: bool = False
    """The fact is spread over the records of `evidence`, so no one of them is enough."""
    also: str = ""
    """Another spelling that is right, such as `0.15` for a cell that shows `15%`."""


class Task(Struct, frozen=True):
    id: str
    query: Query
    keys: dict[str, Key]
    attributes: dict[str, str] = {}
    owner: str | None = None


def read_tasks(
    path: Path, split: str, owner_column: str | None = None, first_rules: bool = False
) -> tuple[list[tuple[Task, str]], list[str]]:
    """Each task with its place in the file, and notes on what was assumed."""
    known = (*_PROMPT_COLUMNS, *ID_COLUMNS, *_EXPECTED_COLUMNS, *_LISTS, *columns.DATE_COLUMNS, "group")
    table = columns.read_input(path, known, first_rules)
    if table.find("haystack_sessions") and not first_rules:
        raise InputError(
            f"{path} gives each question a history of its own, as LongMemEval does. Use it through "
            "`memtoll study init --template longmemeval --data FILE`."
        )
    prompt_column = table.find_first(_PROMPT_COLUMNS)
    expected_column = table.find_first(_EXPECTED_COLUMNS)
    per_field = {column: found for column in table.columns if (found := _PER_FIELD.fullmatch(column))}
    if not prompt_column:
        raise _missing_column(table, "prompt", "what the model is asked")
    if not expected_column and not any(found[1].lower() == "expected" for found in per_field.values()):
        raise _missing_column(table, "expected", "the right answer")
    if not table.rows:
        raise InputError(f"{path} has a header and no tasks. Add a row for each task.")
    id_column = table.find_first(name for name in ID_COLUMNS if name != prompt_column)
    date_column = table.find_first(columns.DATE_COLUMNS)
    if not first_rules:
        id_column = id_column or table.find("question_id")
        date_column = date_column or table.find_first(("question_date", "datetime"))
    used = {prompt_column, expected_column, id_column, date_column, *per_field, *_LISTS}
    others = [column for column in table.columns if column not in used]
    for column in others:
        if "." in column and (hint := did_you_mean(column.partition(".")[0], ("expected", *_LISTS))):
            raise InputError(f"{path}: the start of the column name {column!r} is not known.{hint}")

    key_columns = [expected_column or "", *(c for c, it in per_field.items() if it[1].lower() == "expected")]
    mark = "." if first_rules else mark_of(table, key_columns)
    tasks = []
    places = map(table.where, range(len(table.rows)))
    names, dates = columns.ids(table, id_column, split), columns.dates(table, date_column)
    _, owners = columns.owners(table, owner_column)
    for row, place, name, when, owner in zip(table.rows, places, names, dates, owners, strict=True):
        if not (prompt := columns.text_of(row.get(prompt_column))):
            raise InputError(f"{place}: the task has no {prompt_column}. Fill it in, or remove the row.")
        columns.check_tag(name, "a task's id", place)
        parts = {part: structured(row.get(part, "")) for part in _LISTS}
        parts["expected"] = structured(row.get(expected_column or "", ""))
        by_field: dict[str, dict[str, Any]] = {part: {} for part in parts}
        for column, found in per_field.items():
            by_field[found[1].lower()][found[2]] = structured(row.get(column, ""))
        attributes = {column: cell for column in others if (cell := columns.text_of(row.get(column)))}
        query = Query(prompt, when.date().isoformat() if when else None)
        keys = _keys(parts, by_field, place)
        if not isinstance(parts["expected"], dict):  # JSON has its own way to write numbers
            shown = meant_dates(map(row.get, key_columns))
            for field, key in keys.items():
                expected, also = shown.get(str(key.expected)) or meant(key.expected, table, mark, place)
                keys[field] = replace(key, expected=expected, also=also)
        tasks.append((Task(name, query, keys, attributes, owner), place))
    notes = list(table.notes)
    if mark == ",":
        notes.append(f"The numbers in {path.name} are read with a decimal comma, so 1.250 is 1250.")
    for column in others:
        if column_key(column) in (*_PROMPT_COLUMNS, "context"):
            notes.append(
                f"The model is shown the column {prompt_column!r} of {path.name}, and not {column!r}."
            )
    return tasks, notes


def _missing_column(table: Table, column: str, meaning: str) -> InputError:
    return InputError(
        f"{table.name} has no column `{column}` for {meaning}. Its columns are {', '.join(table.columns)}. "
        "Rename one, or add it."
    )


def _items(value: Any) -> tuple[str, ...]:
    items = value.split(";") if isinstance(value, str) else value if isinstance(value, list) else [value]
    return tuple(filter(None, map(columns.text_of, items)))


def _keys(parts: dict[str, Any], by_field: dict[str, dict[str, Any]], place: str) -> dict[str, Key]:
    """`parts` has the plain columns, and `by_field` those like `stale.price`. An empty cell says nothing."""
    whole = parts["expected"]
    expected = (whole if isinstance(whole, dict) else {ONLY_FIELD: whole}) | {
        name: value for name, value in by_field["expected"].items() if value != ""
    }
    expected = {columns.text_of(name): value for name, value in expected.items() if value != ""}
    if not expected:
        raise InputError(
            f"{place}: the task has no expected answer. Fill it in, or write null if giving none is right."
        )
    spellings = {column_key(name): name for name in expected}
    lists: dict[str, dict[str, Any]] = {name: {} for name in expected}
    for part in _LISTS:
        given = parts[part] if isinstance(parts[part], dict) else dict.fromkeys(expected, parts[part])
        for name, value in [*given.items(), *by_field[part].items()]:
            if not (items := _items(value)):
                continue
            field = name if name in expected else spellings.get(column_key(name))
            if field is None:
                hint = did_you_mean(name, expected) or f" Its fields are {', '.join(expected)}."
                raise InputError(f"{place}: `{part}` names the field {name!r}, which the task lacks.{hint}")
            lists[field][part] = items
    return {name: Key(value, **lists[name]) for name, value in expected.items()}
