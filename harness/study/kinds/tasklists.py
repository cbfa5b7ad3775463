"""The tasks of a study of commands or of existing results, and what is known about each."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from memtoll.analyzer.tables import Table, read_table, read_text
from memtoll.analyzer.tables.table import RUNNER_ID_COLUMNS
from memtoll.analyzer.tables.values import cell_text
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.text import escape_surrogates

Tasks = dict[str, dict[str, str]]


@dataclass(frozen=True)
class TaskList:
    tasks: Tasks
    holds_data: bool = False
    """Its file has more than ids, so a runner may read the tasks themselves from it."""


def listed(ids: Iterable[str | int], where: str) -> TaskList:
    """The ids keep their spelling, which the runner is given and the lock holds. Compare by `cell_text`."""
    return TaskList(_distinct([(escape_surrogates(str(task).strip()), {}) for task in ids], where))


def read_task_list(path: Path) -> TaskList:
    """Ids a line each, a JSON list of them (alone, or under any keys), or a table with a column of them."""
    if path.suffix.lower() in (".txt", ""):
        lines = (line.strip() for line in read_text(path).splitlines())
        return listed((line for line in lines if line and not line.startswith("#")), str(path))
    if path.suffix.lower() == ".json" and (ids := _json_ids(read_text(path))):
        return listed(ids, str(path))
    table = read_table(path, expect=RUNNER_ID_COLUMNS)
    return TaskList(_by_task(table), holds_data=len(table.columns) > 1)


def _json_ids(text: str) -> list[str | int] | None:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        return None  # read_table says what is wrong
    lists = list(document.values()) if isinstance(document, dict) else [document]
    if not all(isinstance(ids, list) and all(isinstance(id_, str | int) for id_ in ids) for ids in lists):
        return None
    is_columns = (
        isinstance(document, dict) and len(document) > 1 and not document.keys().isdisjoint(RUNNER_ID_COLUMNS)
    )
    return None if is_columns else [id_ for ids in lists for id_ in ids]


def _by_task(table: Table) -> Tasks:
    key = next((name for name in RUNNER_ID_COLUMNS if name in table.columns), None)
    if key is None:
        raise InputError(
            f"{table.name} has no column of task ids among {', '.join(table.columns)}. Call it `id`, "
            "or give the ids a line each in a .txt file."
        )
    return _distinct([(row.pop(key, ""), row) for row in table.warn_of_notes().text_rows()], table.name)


def _distinct(pairs: Sequence[tuple[str, dict[str, str]]], where: str) -> Tasks:
    for task, count in Counter(cell_text(task) for task, _ in pairs).items():
        if not task:
            raise InputError(f"{where} has a task with no id. Give it one, or remove it.")
        if count > 1:
            raise InputError(f"{where} names the task {task!r} {count} times. To repeat tasks, set `trials`.")
    return dict(pairs)


def with_attributes(tasks: Mapping[str, Mapping[str, str]], side_file: Path | None) -> Tasks:
    side = _by_task(read_table(side_file, expect=RUNNER_ID_COLUMNS)) if side_file else {}
    return {task: {**values, **side.get(cell_text(task), {})} for task, values in tasks.items()}
