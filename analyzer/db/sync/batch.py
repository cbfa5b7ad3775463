"""Segments' rows on their way into the database. A batch goes in whole or not at all."""

from collections import defaultdict
from collections.abc import Sequence

from duckdb import DuckDBPyConnection

from memtoll.analyzer.db.sync.insert import TableWriter
from memtoll.analyzer.db.sync.messages import KnownMessages
from memtoll.analyzer.db.sync.parts import PartReader, PartRows
from memtoll.analyzer.db.sync.plan import Retags, SegmentToRead
from memtoll.analyzer.db.sync.rows import price_rows

_RECORD_TABLES = (
    "tape_runs",
    "tape_run_ends",
    "tape_retags",
    "tape_calls",
    "tape_outcomes",
    "tape_libraries",
    "tape_verdicts",
    "tape_samples",
)
_MOST_ADDED_MESSAGES = 500_000


class RowBatch:
    def __init__(self, db: DuckDBPyConnection) -> None:
        tables = (*_RECORD_TABLES, "tape_segments", "tape_messages", "price_tiers")
        self._db = db
        self._writers = {table: TableWriter(db, table) for table in tables}
        self._rows: defaultdict[str, list[str]] = defaultdict(list)
        self._deletions: list[tuple[str, str]] = []
        self._price_ids = {row[0] for row in db.sql("SELECT price_id FROM price_tiers").fetchall()}
        self.reader = PartReader(self._writers, KnownMessages(db), Retags(db))
        """What `add` takes is read by this, or by a copy of it."""

    def add(self, work: SegmentToRead, parts: Sequence[PartRows]) -> None:
        """Take all of a segment's parts, in order."""
        if work.known:
            stale = ("tape_segments", *(() if parts[0].first else _RECORD_TABLES))
            self._deletions += [(table, work.segment.name) for table in stale]
        known = self.reader.known
        for part in parts:
            for table, rows in part.tables.items():
                self._rows[table] += rows
            for key, (tokens, row) in part.messages.items():
                if known.tokens(key) is None:
                    known.added[key] = tokens
                    self._rows["tape_messages"].append(row)
            for price, key in part.prices.items():
                if key not in self._price_ids:
                    self._price_ids.add(key)
                    self._rows["price_tiers"] += map(self._writers["price_tiers"].encode, price_rows(price))

    def __len__(self) -> int:
        return sum(map(len, self._rows.values()))

    def commit(self) -> None:
        self._db.begin()
        for table, segment in self._deletions:
            self._db.execute(f"DELETE FROM {table} WHERE segment = ?", [segment])
        for table, rows in self._rows.items():
            self._writers[table].insert(self._db, rows)
        self._db.commit()
        self._rows.clear()
        self._deletions.clear()
        if len(self.reader.known.added) >= _MOST_ADDED_MESSAGES:
            self.reader.known = KnownMessages(self._db)
