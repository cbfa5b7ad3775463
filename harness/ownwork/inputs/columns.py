"""What the history's and the tasks' tables have in common."""

from collections.abc import Iterable
from datetime import datetime

from memtoll.analyzer.tables import Table
from memtoll.analyzer.tables.values import text_of as text_of
from memtoll.harness.ownwork.inputs.dates import read_dates
from memtoll.proxy.common.errors import InputError

DATE_COLUMNS = ("date", "timestamp", "created_at")


def first_column(table: Table, names: Iterable[str]) -> str | None:
    return next(filter(None, map(table.find, names)), None)


def texts(table: Table, column: str | None) -> list[str]:
    """A column's cells, all empty if there is no such column."""
    return [text_of(row.get(column)) if column else "" for row in table.rows]


def dates(table: Table, column: str | None) -> list[datetime | None]:
    return read_dates(texts(table, column), [table.where(index) for index in range(len(table.rows))])


def ids(table: Table, column: str | None, prefix: str) -> list[str]:
    """Each row's id, or its number after `prefix` where it has none."""
    seen: dict[str, int] = {}
    for index, written in enumerate(texts(table, column)):
        name = written or f"{prefix}-{index + 1}"
        if seen.setdefault(name, index) != index:
            raise InputError(
                f"{table.where(index)}: the id {name!r} is also at {table.places[seen[name]]}. "
                "Give each row its own id."
            )
    return list(seen)
