"""What the history's and the tasks' tables have in common."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path

from memtoll.analyzer.tables import Table, read_table
from memtoll.analyzer.tables.values import text_of as text_of
from memtoll.harness.ownwork.inputs.dates import read_dates
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.text import composed, one_line

DATE_COLUMNS = ("date", "timestamp", "created_at")
_LONGEST_TAG = 200  # it travels in a header


def read_input(path: Path, names: Iterable[str], first_rules: bool) -> Table:
    """Its notes are published, so they hold no path."""
    return read_table(path, names, name=path.name, fill_merged=not first_rules, as_shown=not first_rules)


def texts(table: Table, column: str | None) -> list[str]:
    """A column's cells, all empty if there is no such column."""
    return [text_of(row.get(column)) if column else "" for row in table.rows]


def dates(table: Table, column: str | None) -> list[datetime | None]:
    return read_dates(texts(table, column), [table.where(index) for index in range(len(table.rows))])


def check_tag(name: str, what: str, place: str) -> None:
    """Refuse a name that could not tag a call."""
    if len(name) > _LONGEST_TAG or one_line(name) != name:
        raise InputError(f"{place}: {what} must be one line of up to {_LONGEST_TAG} characters. Shorten it.")


def owners(table: Table, name: str | None) -> tuple[str | None, Sequence[str | None]]:
    """The column that the plan's `owner_column` names, and each row's owner."""
    if name is None:
        return None, [None] * len(table.rows)
    if (column := table.find(name)) is None:
        raise InputError(
            f"{table.name} has no column {name!r} to say whose each row is. Its columns are "
            f"{', '.join(table.columns)}. Add it, or change `owner_column`."
        )
    found = [composed(owner) for owner in texts(table, column)]
    for index, owner in enumerate(found):
        if not owner:
            raise InputError(f"{table.where(index)}: the row has no {column}. Say whose it is.")
        check_tag(owner, "an owner", table.where(index))
    return column, found


def ids(table: Table, column: str | None, prefix: str, within: Sequence[str | None] = ()) -> list[str]:
    """Each row's id, or its number after `prefix`. Rows that differ in `within` may have the same id."""
    seen: dict[tuple[str | None, str], int] = {}
    for index, written in enumerate(texts(table, column)):
        name = written or f"{prefix}-{index + 1}"
        if (first := seen.setdefault((within[index] if within else None, name), index)) != index:
            raise InputError(
                f"{table.where(index)}: the id {name!r} is also at {table.places[first]}. "
                "Give each row its own id."
            )
    return [name for _, name in seen]
