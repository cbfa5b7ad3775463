"""Rows on their way into the database. A batch goes in whole or not at all."""

from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection

from memtoll.analyzer.db.sync.rows import Row, message_row, price_id, price_rows
from memtoll.proxy.accounting.tokens import message_tokens
from memtoll.proxy.accounting.user_prices import Price
from memtoll.proxy.wire.types import Message

# Messages newer than the sorted arrays wait in a dict, which costs ten times the memory for each.
_UNSORTED_MESSAGES = 500_000


def insert(db: DuckDBPyConnection, table: str, rows: list[Row]) -> None:
    schema = db.sql(f"FROM {table} LIMIT 0").to_arrow_table().schema
    if unknown := set().union(*rows).difference(schema.names):  # Arrow would drop them in silence
        raise KeyError(f"{table} has no column {', '.join(sorted(unknown))}")
    db.from_arrow(pa.Table.from_pylist(rows, schema)).insert_into(table)


class RowBatch:
    def __init__(self, db: DuckDBPyConnection) -> None:
        self._db = db
        self._rows: defaultdict[str, list[Row]] = defaultdict(list)
        self._deletions: list[tuple[str, str]] = []
        self._price_ids: dict[Price, int] = {}
        self._stored_prices = {row[0] for row in db.sql("SELECT price_id FROM price_tiers").fetchall()}
        self._load_messages()

    def _load_messages(self) -> None:
        stored: Any = self._db.sql("SELECT message_id, tokens FROM tape_messages ORDER BY 1").fetchnumpy()
        self._message_ids, self._message_tokens = stored["message_id"], stored["tokens"]
        self._new_messages: dict[int, int] = {}

    def add(self, table: str, row: Row) -> None:
        self._rows[table].append(row)

    def delete(self, table: str, segment: str) -> None:
        """Drop what earlier batches stored from `segment`."""
        self._deletions.append((table, segment))

    def keep_message(self, message: Message) -> int:
        """Store and tokenise a message unless that has been done; return its tokens."""
        if (tokens := self._new_messages.get(message.id)) is not None:
            return tokens
        if len(self._message_ids):
            place = self._message_ids.searchsorted(np.uint64(message.id))
            if place < len(self._message_ids) and self._message_ids[place] == message.id:
                return int(self._message_tokens[place])
        tokens = self._new_messages[message.id] = message_tokens(message)
        self.add("tape_messages", message_row(message, tokens))
        return tokens

    def keep_price(self, price: Price) -> int:
        if (key := self._price_ids.get(price)) is None:
            key = self._price_ids[price] = price_id(price)
            if key not in self._stored_prices:
                self._rows["price_tiers"] += price_rows(price)
        return key

    def __len__(self) -> int:
        return sum(map(len, self._rows.values()))

    def commit(self) -> None:
        self._db.begin()
        for table, segment in self._deletions:
            self._db.execute(f"DELETE FROM {table} WHERE segment = ?", [segment])
        for table, rows in self._rows.items():
            insert(self._db, table, rows)
        self._db.commit()
        self._rows.clear()
        self._deletions.clear()
        if len(self._new_messages) >= _UNSORTED_MESSAGES:
            self._load_messages()
