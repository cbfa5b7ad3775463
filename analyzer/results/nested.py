"""Finding the tasks' rows in a JSON document: grouped by conversation, beside a summary, or at a path.

Invariant: a table of summary figures is never taken for the tasks, unless the user names it.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from typing import Any, NamedTuple

from memtoll.analyzer.results.categories import CATEGORY_NAMES, are_categories
from memtoll.analyzer.results.choices import Choices
from memtoll.analyzer.results.columns import (
    CONVERSATION_KEY,
    CONVERSATION_NAMES,
    EXPECTED_NAMES,
    LABEL_NAMES,
    OWNER,
    QUESTION_NAMES,
    SCORE_NAMES,
    flat_row,
    is_judges_label,
)
from memtoll.analyzer.results.formats.format import ResultFormat
from memtoll.analyzer.results.scoring import VOTE_NAME
from memtoll.analyzer.tables import Table, column_key
from memtoll.analyzer.tables.documents import KEY_COLUMN, document_table, is_rows, records_table
from memtoll.analyzer.tables.table import RUNNER_ID_COLUMNS
from memtoll.analyzer.tables.values import cell_text, verdict
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.settings import did_you_mean

Row = dict[str, Any]
ONLY_SUMMARY = "only_summary"
"""The code of the error for a file with summary figures and no tasks."""
NEEDS_PATH = "needs_path"
"""The code of the error for a file whose tasks are in several places, or not at the path given."""

_IDS = set(RUNNER_ID_COLUMNS)
_SCORES = {name.rpartition(".")[0] or name for tier in SCORE_NAMES for name in tier}
_SUMMARY_PATH = re.compile(r"summar|aggregat|overall|breakdown|statistics|categor|(by|per)_\w*type", re.I)
_TASK_COUNT = re.compile(r"(num|n|total)_(questions|tasks|samples|examples)|(question|task|sample)_count")
_COUNT = re.compile(rf"count|n|total|support|{_TASK_COUNT.pattern}")
_MOST_CATEGORIES = 10
_DEEPEST = 5
_ROWS_LOOKED_AT = 20


class _Group(NamedTuple):
    path: tuple[str, ...]
    rows: list[Row]


def task_table(
    name: str, document: Any, expect: Set[str], choices: Choices, formats: Sequence[ResultFormat]
) -> Table:
    if choices.records:
        document = _chosen(name, document, choices.records)
    for known in formats:
        rows = _at(document, known.records) if known.records else None
        if is_rows(rows) and set(known.signature) <= set(map(column_key, rows[0])):
            return _grouped_table(name, [_Group((known.records,), rows)])
    found = list(_groups(document, (), choices))
    groups = _largest_family(found)
    try:
        table = document_table(name, document, expect)
    except InputError:
        # Rows that are to be matched need no score. Finding them lets the error be about the missing column.
        unscored = _groups(document, (), replace(choices, score=None, answer=None, match="exact"))
        groups = groups or _largest_family([group for group in unscored if _asks(group.rows)])
        if not groups:
            raise
        table = None
    is_summary = table is not None and not choices.records and _is_summary(table, groups)
    if table and not is_summary and not (groups and _stands_for(groups, table, choices)):
        return table
    if not groups:
        raise InputError(
            f"{name} has summary figures, and no row for each task was found. Import the file that has such "
            "rows. If this one does, give the path to them.",
            settings=("records",),
            code=ONLY_SUMMARY,
        )
    if _repeat_each_other(groups):
        raise InputError(
            f"{name} has the same tasks under each of {_listed(groups)}, as arms or trials would. "
            "Import one at a time, by its path.",
            settings=("records",),
            code=NEEDS_PATH,
        )
    table = _grouped_table(name, groups)
    if (
        isinstance(document, dict)
        and not table.find(OWNER)
        and (owner := _cell(document, CONVERSATION_NAMES))
    ):
        table = table.with_column(OWNER, [owner] * len(table.rows))
    if others := [group for group in found if len(group.path) != len(groups[0].path)]:
        return table.with_notes([f"{name}: read {_listed(groups)} and not {_listed(others)}."])
    return table


def _listed(groups: Sequence[_Group]) -> str:
    return ", ".join(".".join(group.path) for group in groups[:5]) + (", ..." if len(groups) > 5 else "")


def _at(value: Any, path: str) -> Any:
    """The value at a path such as `runs.0.rows`, or None. A key may itself hold dots."""
    if isinstance(value, list):
        value = {str(index): item for index, item in enumerate(value)}
    if not isinstance(value, dict):
        return None
    if path in value:
        return value[path]
    inner = (_at(value[key], path[len(key) + 1 :]) for key in value if path.startswith(f"{key}."))
    return next((found for found in inner if found is not None), None)


def _chosen(name: str, document: Any, path: str) -> Any:
    if isinstance(found := _at(document, path), list | dict):
        return found
    keys = list(document) if isinstance(document, dict) else []
    hint = did_you_mean(path, keys) or (f" Its keys are {', '.join(keys[:20])}." if keys else "")
    raise InputError(f"{name} has no records at {path!r}.{hint}", settings=("records",), code=NEEDS_PATH)


def _names(rows: Sequence[Row]) -> set[str]:
    """The rows' columns, by their paths and by each part of a path."""
    paths = {column_key(path) for row in rows[:_ROWS_LOOKED_AT] for path in flat_row(row)}
    return paths | {part for path in paths for part in path.split(".")}


def _own_names(rows: Sequence[Row]) -> set[str]:
    return {column_key(key) for row in rows[:_ROWS_LOOKED_AT] for key in row}


def _asks(rows: Sequence[Row]) -> bool:
    return not _own_names(rows).isdisjoint(QUESTION_NAMES)


def _are_results(rows: Sequence[Row], choices: Choices) -> bool:
    names, score = _names(rows), choices.score or choices.answer
    if score:
        has_score = column_key(score) in names
    else:
        has_score = bool(choices.match or names & _SCORES or any(map(VOTE_NAME.search, names)))
        cells = (item for row in rows[:_ROWS_LOOKED_AT] for item in flat_row(row).items())
        labels = (cell for name, cell in cells if column_key(name).rpartition(".")[2] in LABEL_NAMES)
        has_score = has_score or is_judges_label(labels)
    has_id = column_key(choices.task) in names if choices.task else bool(_own_names(rows) & _IDS)
    return has_score and (has_id or _asks(rows))


def _groups(value: Any, path: tuple[str, ...], choices: Choices) -> Iterator[_Group]:
    """Every collection of result rows. One whose rows ask nothing gives way to questions inside them."""
    if len(path) > _DEEPEST:
        return
    if isinstance(value, dict):
        rows = list(value.values())
        if is_rows(rows) and all(_asks([row]) for row in rows) and _are_results(rows, choices):
            yield _Group(path, [{KEY_COLUMN: key} | row for key, row in value.items()])
        else:
            for key, item in value.items():
                yield from _groups(item, (*path, key), choices)
    elif isinstance(value, list) and value and all(isinstance(item, list) for item in value):
        for index, item in enumerate(value):
            yield from (group for group in _groups(item, (*path, str(index)), choices) if _asks(group.rows))
    elif is_rows(value):
        are_results = _are_results(value, choices)
        is_conversations = not _asks(value) and not _own_names(value).isdisjoint(CONVERSATION_NAMES)
        inner = []
        if is_conversations or not are_results:
            for index, item in enumerate(value):
                label = _cell(item, (OWNER, *CONVERSATION_NAMES, KEY_COLUMN)) or str(index)
                inner += [group for group in _groups(item, (*path, label), choices) if _asks(group.rows)]
        yield from inner or ([_Group(path, value)] if are_results else [])


def _cell(row: Row, names: Sequence[str]) -> str:
    plain = {column_key(key): cell for key, cell in row.items() if not isinstance(cell, list | dict)}
    return next((text for name in names if (text := cell_text(plain.get(name)))), "")


def _largest_family(groups: Sequence[_Group]) -> list[_Group]:
    """The groups at the depth that has most rows. Those that state their questions come first."""
    groups = [group for group in groups if _asks(group.rows)] or groups
    depths = Counter(len(group.path) for group in groups for _ in group.rows)
    return [group for group in groups if len(group.path) == depths.most_common(1)[0][0]]


def _has_verdicts(table: Table) -> bool:
    cells = [cell for row in table.rows for key, cell in row.items() if column_key(key) in _SCORES]
    return bool(cells) and all(cell in (0, 1, None) or verdict(cell) is not None for cell in cells)


def _is_summary(table: Table, groups: Sequence[_Group]) -> bool:
    """Whether each row sums up several tasks, as its count of them or the table's own name shows."""
    if not table.rows or _asks(table.rows):
        return False
    names = _own_names(table.rows)
    has_count = any(map(_COUNT.fullmatch, names))
    is_named_so = bool(_SUMMARY_PATH.search(table.path))
    if groups and _asks(groups[0].rows) and (has_count or is_named_so):
        return True
    if not table.keyed and names & _IDS - {"name"}:
        return False
    if any(map(_TASK_COUNT.fullmatch, names)):
        return True
    gives_rates = has_count and not names.isdisjoint(("accuracy", "acc", "llm_score", "correct"))
    return (is_named_so or (gives_rates and len(table.rows) <= _MOST_CATEGORIES)) and not _has_verdicts(table)


def _stands_for(groups: Sequence[_Group], table: Table, choices: Choices) -> bool:
    """Whether the groups hold the tasks, of which the table is only a part or a heading."""
    if not _are_results(table.rows, choices):
        return True
    if any(group.rows[0] is table.rows[0] for group in groups):
        return (len(groups) > 1 and not _repeat_each_other(groups)) or not _own_names(table.rows) & _IDS
    more = sum(len(group.rows) for group in groups) > len(table.rows)
    has_own_ids = not table.keyed and _own_names(table.rows) & _IDS - {"name", "sample_id"}
    return more and _asks(groups[0].rows) and not (_asks(table.rows) or has_own_ids)


def _repeat_each_other(groups: Sequence[_Group]) -> bool:
    """Whether most of some group's tasks are in another too. Conversations may number their tasks alike."""

    def task(row: Row) -> tuple[str, str]:
        return _cell(row, QUESTION_NAMES) or _cell(row, sorted(_IDS)), _cell(row, EXPECTED_NAMES)

    if all(CONVERSATION_KEY.fullmatch(owner) for owner in _owners(groups)):
        return False
    tasks = [set(map(task, group.rows)) for group in groups]
    holders = Counter(one for each in tasks for one in each)
    return any(2 * sum(holders[one] > 1 for one in each) > len(each) for each in tasks)


def _owners(groups: Sequence[_Group]) -> list[str]:
    """The parts of each path that tell it from the others, unless they only repeat the rows' category.

    A lone group's key counts if it is numbered.
    """
    categories = [_cell(row, CATEGORY_NAMES) for group in groups for row in group.rows]

    def is_owner(keys: Sequence[str]) -> bool:
        if len(groups) == 1:
            if not (keys[0].isdigit() or CONVERSATION_KEY.fullmatch(keys[0])):
                return False
        elif len(set(keys)) == 1:
            return False
        by_row = [key for key, group in zip(keys, groups, strict=True) for _ in group.rows]
        return not are_categories(by_row, categories)

    levels = [keys for keys in zip(*(group.path for group in groups), strict=True) if is_owner(keys)]
    return ["/".join(keys[index] for keys in levels) for index in range(len(groups))]


def _grouped_table(name: str, groups: Sequence[_Group]) -> Table:
    def owned(key: str, row: Row) -> Row:
        if not key and len(groups) > 1:  # they are categories
            key = _cell(row, [name for name in CONVERSATION_NAMES if name not in _IDS])
        return {OWNER: key} | row if key else row

    return records_table(
        name,
        [
            (
                f"record {number} of {'.'.join(group.path)}".removesuffix(" of "),
                owned(key, row),
            )
            for key, group in zip(_owners(groups), groups, strict=True)
            for number, row in enumerate(group.rows, 1)
        ],
    )
