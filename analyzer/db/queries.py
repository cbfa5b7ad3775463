"""Small helpers for any query."""

from typing import Any

from duckdb import DuckDBPyConnection


def without_progress_bar(db: DuckDBPyConnection) -> DuckDBPyConnection:
    """DuckDB would print it to stdout. Each connection and cursor has its own setting."""
    return db.execute("SET enable_progress_bar = false")


def named_rows(db: DuckDBPyConnection, query: str, parameters: object = None) -> list[dict[str, Any]]:
    # `db.sql` would bind the views twice, which is most of a small query's time.
    rows = db.execute(query, parameters)
    names = [column[0] for column in rows.description]
    return [dict(zip(names, row, strict=True)) for row in rows.fetchall()]


def exact_sum(column: str) -> str:
    """SQL for a sum of floats that is the same in any order. A nonsensical value, over 1e26, is unknown."""
    return f"sum(TRY_CAST({column} AS DECIMAL(38, 12)))::DOUBLE"


def json_pointer(key: str) -> str:
    """The path to a top-level key, whatever it holds."""
    return "/" + key.replace("~", "~0").replace("/", "~1")
