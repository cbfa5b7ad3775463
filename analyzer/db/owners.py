"""An owner's memory and cost over time, for `memtoll show` and the viewer.

The calls are those that count in a cell, and those that built its memory. Memory is known only where it
passes through a call: as text that a prompt holds, or as the reply of a call that writes it.
"""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from duckdb import DuckDBPyConnection

from memtoll.analyzer.db.conversation import MessageReader
from memtoll.analyzer.db.queries import named_rows
from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.wire.values import canonical

OWNED = "(counted OR (builds AND is_original AND NOT abandoned AND (is_model_call OR is_service)))"
TOTALS = """
    count(*) AS calls, count(DISTINCT task) AS tasks, min(started_at) AS first_at, max(started_at) AS last_at,
    fsum(cost_usd) AS cost_usd, fsum(if(is_memory, cost_usd, 0)) AS memory_cost_usd,
    bool_or(cost_unknown) AS cost_unknown, bool_or(cost_unknown AND is_memory) AS memory_cost_unknown,
    arg_max(injected_tokens, (injected_tokens > 0, started_at)) FILTER (NOT is_memory) AS injected_tokens
"""

_IN_CELLS = """
    SELECT *, fsum(cost_usd) OVER so_far AS total_usd, bool_or(cost_unknown) OVER so_far AS total_unknown,
        last(if(NOT is_memory AND injected_tokens > 0, call_id, NULL) IGNORE NULLS) OVER before AS previous_id
    FROM (
        SELECT call_id, started_at, arm, factors, task, purpose, is_memory, memory_use, reply_id, cost_usd,
            cost_unknown, if(is_memory, NULL, injected_tokens) AS injected_tokens
        FROM {calls} WHERE owner = $owner AND {owned} AND list_contains($cells, arm || ' ' || factors)
    )
    WINDOW so_far AS (PARTITION BY arm, factors ORDER BY started_at, call_id ROWS UNBOUNDED PRECEDING),
        before AS (
            PARTITION BY arm, factors ORDER BY started_at, call_id
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        )
"""


class OwnerCell(CellKey, frozen=True, kw_only=True):
    """An owner's totals in one cell."""

    calls: int
    tasks: int
    first_at: datetime
    last_at: datetime
    cost_usd: float | None
    memory_cost_usd: float | None
    """Memory's own calls."""
    cost_unknown: bool
    memory_cost_unknown: bool
    """Whether each is a lower bound."""
    injected_tokens: int | None
    """In the latest task call that had any."""


class OwnerCall(CellKey, frozen=True, kw_only=True):
    call_id: str
    started_at: datetime
    task: str | None
    purpose: str
    injected_tokens: int | None
    cost_usd: float | None
    total_usd: float | None
    total_unknown: bool
    """The owner's dollars in this cell so far, and whether they are a lower bound."""
    added: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()
    kept: int = 0
    """Its lines of injected memory, against those of the cell's last call that had any."""
    written: str | None = None
    """The reply, if the call writes to memory."""


def owner_cells(db: DuckDBPyConnection, owner: str, calls: str = "calls") -> list[OwnerCell]:
    """`calls` names that view, or a table of its columns."""
    query = (
        f"SELECT arm, factors, {TOTALS} FROM {calls} WHERE owner = ? AND {OWNED} GROUP BY ALL ORDER BY ALL"
    )
    return [
        OwnerCell(**row | {"factors": json.loads(row["factors"])}) for row in named_rows(db, query, [owner])
    ]


def owner_calls(
    db: DuckDBPyConnection,
    owner: str,
    cells: Sequence[CellKey],
    most: int,
    skip: int = 0,
    calls: str = "calls",
) -> list[OwnerCall]:
    """Newest first."""
    query = f"{_IN_CELLS.format(calls=calls, owned=OWNED)} ORDER BY started_at DESC, call_id DESC"
    rows = named_rows(db, f"{query} LIMIT {most:d} OFFSET {skip:d}", _parameters(owner, cells))
    ids = {row[name] for row in rows if row["injected_tokens"] for name in ("call_id", "previous_id")}
    lines = _memory_lines(db, list(filter(None, ids)))
    writes = {row["call_id"]: row["reply_id"] for row in rows if row["memory_use"] == "write"}
    replies = MessageReader(db, writes.values())
    found = []
    for row in rows:
        now = lines.get(row["call_id"], {})
        before = lines.get(row["previous_id"], {}) if now else {}
        reply = replies.turn(writes.get(row["call_id"]))
        changes: dict[str, Any] = {
            "added": tuple(line for line in now if line not in before),
            "dropped": tuple(line for line in before if line not in now),
            "kept": len(now.keys() & before.keys()),
            "written": reply.text if reply else None,
        }
        found.append(_owner_call(row | changes))
    return found


def owner_trend(
    db: DuckDBPyConnection, owner: str, cells: Sequence[CellKey], most: int, calls: str = "calls"
) -> list[OwnerCall]:
    """Oldest first, with no text: each cell's evenly spaced calls, up to `most` of each kind."""
    query = f"""
        FROM (
            SELECT *, ntile({most:d}) OVER (
                PARTITION BY arm, factors, injected_tokens IS NULL ORDER BY started_at, call_id
            ) AS part
            FROM ({_IN_CELLS.format(calls=calls, owned=OWNED)})
        )
        QUALIFY row_number() OVER (
            PARTITION BY arm, factors, injected_tokens IS NULL, part ORDER BY started_at DESC, call_id DESC
        ) = 1
        ORDER BY started_at, call_id"""
    return [_owner_call(row) for row in named_rows(db, query, _parameters(owner, cells))]


def _parameters(owner: str, cells: Sequence[CellKey]) -> dict[str, object]:
    return {"owner": owner, "cells": [f"{cell.arm} {canonical(cell.factors)}" for cell in cells]}


def _owner_call(row: dict[str, Any]) -> OwnerCall:
    fields = {name: row[name] for name in OwnerCall.__struct_fields__ if name in row}
    return OwnerCall(**fields | {"factors": json.loads(row["factors"])})


def _memory_lines(db: DuckDBPyConnection, ids: Sequence[str]) -> dict[str, dict[str, None]]:
    """Each call's distinct lines of injected memory, in order."""
    query = f"""SELECT call_id, message_ids, injected_spans FROM tape_calls
        WHERE call_id IN ({", ".join("?" * len(ids)) or "NULL"})"""
    spans = {
        call_id: [(prompt[place], start, stop) for place, start, stop in marked or ()]
        for call_id, prompt, marked in db.execute(query, ids).fetchall()
    }
    reader = MessageReader(db, (id for own in spans.values() for id, _, _ in own))
    return {
        call_id: dict.fromkeys(
            line.strip()
            for id, start, stop in own
            if (turn := reader.turn(id))
            for line in turn.text[start:stop].splitlines()
            if line.strip()
        )
        for call_id, own in spans.items()
    }
