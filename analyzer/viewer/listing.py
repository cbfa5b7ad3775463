"""The list of calls, whose pages take as long in a large store as in a small one.

The `calls` view joins the whole store, so its columns are kept in a table, in order of time. A page reads
that table backwards, a stretch at a time. One call and its messages are found by index.
"""

from typing import Any

from duckdb import DuckDBPyConnection
from msgspec import Struct

from memtoll.analyzer.db.conversation import MessageReader
from memtoll.analyzer.db.queries import named_rows

CALLS = "viewer_calls"
PAGE_SIZE = 50
KINDS = {
    "tasked": ("With a task", "task IS NOT NULL"),
    "untasked": ("With no task", "task IS NULL"),
    "injected": ("With injected memory", "NOT is_memory AND injected_tokens > 0"),
    "memory": ("Memory’s own calls", "is_memory OR is_memory_turn"),
    "failed": ("Failed", "outcome <> 'ok'"),
}
"""Each kind of call that the list can be narrowed to: its name and its condition."""

_FIRST_STRETCH = 2048  # calls
_TABLES = f"""
    CREATE INDEX IF NOT EXISTS viewer_call_ids ON tape_calls (call_id);
    CREATE INDEX IF NOT EXISTS viewer_message_ids ON tape_messages (message_id);
    BEGIN;
    CREATE OR REPLACE TABLE {CALLS} AS
    SELECT row_number() OVER (ORDER BY started_at, call_id) AS place,
        call_id, started_at, run, arm, factors, task, trial, owner, purpose, api, method, path, model, status,
        outcome, origin, input_tokens, output_tokens, injected_tokens, context_truncated, latency_s, cost_usd,
        cost_unknown, is_memory, is_memory_turn, memory_use, is_model_call, is_service, is_original, counted,
        builds, abandoned, stand_in, message_ids[-1] AS last_id, reply_id
    FROM calls ORDER BY place;
    CREATE OR REPLACE TABLE viewer_runs AS
    SELECT run, kind, arm, factors, started_at, calls, outcomes, spent_usd, cost_unknown, exit_status, states
    FROM runs LEFT JOIN (SELECT run, list(DISTINCT state) AS states FROM segments GROUP BY run) USING (run);
    COMMIT;
"""
_MENTIONS = """(
    last_id IN (SELECT message_id FROM messages WHERE contains(lower(text), lower($text)))
    OR reply_id IN (SELECT message_id FROM messages WHERE contains(lower(text || tool_calls), lower($text)))
)"""


class Overview(Struct, frozen=True):
    calls: int = 0
    stand_in: bool = False
    is_damaged: bool = False
    choices: dict[str, list[str]] = {}
    """The values of each column that the list offers in a menu."""


class CallFilter(Struct, frozen=True):
    """An empty value keeps every call."""

    run: str = ""
    arm: str = ""
    purpose: str = ""
    model: str = ""
    task: str = ""
    owner: str = ""
    kind: str = ""
    text: str = ""
    """In the prompt's last message or in the reply."""


def index_calls(db: DuckDBPyConnection) -> Overview:
    db.execute(_TABLES)
    ((calls, stand_in),) = db.execute(f"SELECT count(*), bool_or(stand_in) FROM {CALLS}").fetchall()
    choices = {
        name: [it for (it,) in db.execute(f"SELECT DISTINCT {name} FROM {CALLS} ORDER BY 1").fetchall() if it]
        for name in ("run", "arm", "purpose", "model")
    }
    damaged = db.execute("FROM segments WHERE state = 'damaged' LIMIT 1").fetchall()
    return Overview(calls, bool(stand_in), bool(damaged), choices)


def place_of(db: DuckDBPyConnection, call_id: str) -> int | None:
    for (started_at,) in db.execute(
        "SELECT started_at FROM tape_calls WHERE call_id = ?", [call_id]
    ).fetchall():
        query = f"SELECT place FROM {CALLS} WHERE started_at = ? AND call_id = ?"
        for (place,) in db.execute(query, [started_at, call_id]).fetchall():
            return int(place)
    return None


def list_calls(db: DuckDBPyConnection, wanted: CallFilter, last: int) -> tuple[list[dict[str, Any]], bool]:
    """A page of calls from the place `last` back, and whether there are older ones."""
    values = {name: value for name in wanted.__struct_fields__ if (value := getattr(wanted, name))}
    conditions = [KINDS[values.pop("kind")][1]] if wanted.kind else []
    conditions += [_MENTIONS if name == "text" else f"{name} = ${name}" for name in values]
    rows: list[dict[str, Any]] = []
    # A search reads every message, so it is done once.
    stretch = last if wanted.text else _FIRST_STRETCH
    while last > 0 and len(rows) <= PAGE_SIZE:
        where = ") AND (".join([f"place > {last - stretch:d} AND place <= {last:d}", *conditions])
        query = f"FROM {CALLS} WHERE ({where}) ORDER BY place DESC LIMIT {PAGE_SIZE + 1 - len(rows)}"
        rows += named_rows(db, query, values)
        last, stretch = last - stretch, 32 * stretch
    shown = rows[:PAGE_SIZE]
    reader = MessageReader(db, (row[name] for row in shown for name in ("last_id", "reply_id")))
    texts = ({"said": reader.turn(row["last_id"]), "reply": reader.turn(row["reply_id"])} for row in shown)
    return [row | own for row, own in zip(shown, texts, strict=True)], len(rows) > PAGE_SIZE


def neighbours(db: DuckDBPyConnection, place: int) -> dict[str, str]:
    """The ids of the `older` and the `newer` call, where there is one."""
    query = f"SELECT place, call_id FROM {CALLS} WHERE place BETWEEN {place - 1:d} AND {place + 1:d}"
    return {"older" if at < place else "newer": id for at, id in db.execute(query).fetchall() if at != place}
