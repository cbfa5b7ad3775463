"""Putting rows into a table. They travel as JSON, which is quick to write and which DuckDB reads itself."""

import json
from collections.abc import Sequence
from itertools import accumulate, groupby
from typing import Any

import msgspec
from duckdb import DuckDBPyConnection

Row = dict[str, Any]

_CHUNK_BYTES = 16 << 20  # DuckDB holds several times this while it parses
_SENT_AS = {"JSON": "VARCHAR", "TIMESTAMP": "BIGINT"}
_encode = msgspec.json.Encoder().encode


class TableWriter:
    """It holds no connection, so another process can encode the rows."""

    def __init__(self, db: DuckDBPyConnection, table: str) -> None:
        relation = db.sql(f"FROM {table}")
        self._table = table
        self._types = dict(zip(relation.columns, map(str, relation.types), strict=True))
        self._nulls: Row = dict.fromkeys(self._types)

    def encode(self, row: Row) -> str:
        """A column that it leaves out is NULL. A timestamp is in microseconds, and JSON is text."""
        whole = self._nulls | row
        if len(whole) > len(self._nulls):
            raise KeyError(f"{self._table} has no column {', '.join(sorted(row.keys() - self._types))}")
        return _encode(whole).decode()

    def insert(self, db: DuckDBPyConnection, encoded: Sequence[str]) -> None:
        structure = json.dumps({name: _SENT_AS.get(kind, kind) for name, kind in self._types.items()})
        columns = ", ".join(
            f'make_timestamp(sent."{name}")' if kind == "TIMESTAMP" else f'sent."{name}"'
            for name, kind in self._types.items()
        )
        parsed = f"SELECT from_json_strict(unnest(?::VARCHAR[]), '{structure}') AS sent"
        placed = zip(accumulate(map(len, encoded)), encoded, strict=True)
        for _, chunk in groupby(placed, lambda each: each[0] // _CHUNK_BYTES):
            rows = [row for _, row in chunk]
            db.execute(f"INSERT INTO {self._table} SELECT {columns} FROM ({parsed})", [rows])


def insert(db: DuckDBPyConnection, table: str, rows: Sequence[Row]) -> None:
    writer = TableWriter(db, table)
    writer.insert(db, [writer.encode(row) for row in rows])
