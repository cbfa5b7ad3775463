"""Keeping only the rows that the user asks for."""

from collections.abc import Sequence
from typing import Any

from memtoll.analyzer.results.columns import choose, flattened
from memtoll.analyzer.tables import Table
from memtoll.analyzer.tables.values import cell_text
from memtoll.proxy.common.errors import InputError

_VALUES_SHOWN = 10


def selected(table: Table, conditions: Sequence[str]) -> Table:
    """The rows that meet each `COLUMN=VALUE`. Several values for one column are alternatives."""
    if not conditions:
        return table
    flat = flattened(table)
    wanted: dict[str, set[str]] = {}
    for condition in conditions:
        name, equals, value = condition.partition("=")
        if not (name.strip() and equals):
            raise InputError(f"{condition!r} is no condition. Write COLUMN=VALUE.", settings=("where",))
        column = choose(flat, "condition", name.strip(), (), setting="where")
        wanted.setdefault(column, set()).add(_spelling(value))
    kept = [
        index
        for index, row in enumerate(flat.rows)
        if all(_spelling(row.get(column)) in values for column, values in wanted.items())
    ]
    if not kept:
        seen = {column: sorted({cell_text(row.get(column))[:40] for row in flat.rows}) for column in wanted}
        held = (f"{column!r} holds {', '.join(values[:_VALUES_SHOWN])}" for column, values in seen.items())
        raise InputError(
            f"No row of {table.name} has {' and '.join(conditions)}: {'; '.join(held)}.", settings=("where",)
        )
    note = f"{table.name}: {len(kept)} of {len(table.rows)} rows were selected."
    return table.only(kept).with_notes([note])


def _spelling(cell: Any) -> str:
    """One for `True` and `true`, and for `1` and `1.0`."""
    text = cell_text(cell)
    if text.lower() in ("true", "false"):
        return text.lower()
    return text.removesuffix(".0") if text.removesuffix(".0").lstrip("-").isdigit() else text
