"""One call in full, for `memtoll show` and the viewer."""

from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection

from memtoll.analyzer.db.conversation import MessageReader, TranscriptCall, message_ids
from memtoll.analyzer.db.queries import named_rows

_LEAST_PREFIX = 6
_AS_RECORDED = """
    SELECT started_at, message_ids, removed_id, injected_spans, error, params, finish_reason, upstream, site,
        cache_read_tokens, reasoning_tokens, usage_source, library
    FROM tape_calls WHERE call_id = ?
"""


class WholeCall(NamedTuple):
    row: dict[str, Any]
    """Columns of the `calls` view."""
    transcript: TranscriptCall


def read_whole_call(db: DuckDBPyConnection, call_id: str, calls: str = "calls") -> WholeCall | None:
    """`calls` names that view, or a table of its columns in order of time, which is quicker."""
    for recorded in named_rows(db, _AS_RECORDED, [call_id]):
        query = f"FROM {calls} WHERE started_at = ? AND call_id = ?"
        for placed in named_rows(db, query, [recorded["started_at"], call_id]):
            row = placed | recorded
            if row["is_memory"]:  # its prompt only quotes the memory
                row["injected_tokens"] = None
            (transcript,) = MessageReader(db, message_ids(row)).conversation([row], whole=True)
            return WholeCall(row, transcript)
    return None


def calls_starting_with(db: DuckDBPyConnection, start: str) -> list[str]:
    """The ids that equal `start`, or that begin with it if it is long enough to be meant so."""
    query = """SELECT DISTINCT call_id FROM calls
        WHERE call_id = $1 OR (length($1) >= $2 AND starts_with(call_id, $1)) ORDER BY 1"""
    return [id for (id,) in db.execute(query, [start, _LEAST_PREFIX]).fetchall()]
