"""Verifying a store. Sync trusts a file whose size and time have not changed; this reads every byte."""

import os
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import duckdb

from memtoll.analyzer.db.connect import connect, is_intact
from memtoll.proxy.common.errors import MemtollError
from memtoll.proxy.store import Store
from memtoll.proxy.store.folder import SegmentReader
from memtoll.proxy.store.records import Call, Scoring

_TABLES = ("tape_calls", "tape_outcomes")
_REBUILD = "Run `memtoll check --rebuild`."


@dataclass(frozen=True)
class StoreCheck:
    segments: int
    calls: int
    outcomes: int
    notices: list[str]
    faults: list[str]


def check_store(store: Store) -> StoreCheck:
    counts: Counter[tuple[str, str]] = Counter()
    finished: list[str] = []
    notices, faults = [], []
    segments = store.segments()
    for segment in segments:
        reader = SegmentReader(segment)
        run = None
        for record in reader:
            run = record.run
            if isinstance(record, Call):
                counts["tape_calls", segment.name] += 1
            elif isinstance(record, Scoring):
                counts["tape_outcomes", segment.name] += len(record.outcomes)
        place = f"tape/{segment.path.name}{f' (run {run})' if run else ''}"
        if reader.state != "recording":
            finished.append(segment.name)
        if reader.state == "interrupted":
            notices.append(
                f"{place} was not closed: its writer was killed, or the disk was full. "
                "Every call in it is kept."
            )
        elif reader.state == "damaged":
            faults.append(
                f"{place} is damaged: {reader.problem}. Calls before the damage, and so still read: "
                f"{counts['tape_calls', segment.name]:,}. If you have a sound copy of the store, "
                "`memtoll merge` it into this one."
            )
            with suppress(OSError):  # a new time makes sync read it again, and so every report say so
                os.utime(segment.path)
    faults += _database_faults(store, counts, finished)
    calls, outcomes = (sum(counts[table, segment.name] for segment in segments) for table in _TABLES)
    return StoreCheck(len(segments), calls, outcomes, notices, faults)


def _database_faults(store: Store, counts: Counter[tuple[str, str]], finished: list[str]) -> list[str]:
    stored: Counter[tuple[str, str]] = Counter()
    readable = False
    with suppress(duckdb.Error, MemtollError), connect(store) as db:
        for table in _TABLES:
            for segment, number in db.sql(f"SELECT segment, count(*) FROM {table} GROUP BY 1").fetchall():
                stored[table, segment] = number
        readable = is_intact(db)
    if not readable:
        return [f"{store.database.name} cannot be read. {_REBUILD}"]
    keys = ((table, segment) for table in _TABLES for segment in finished)
    if any(counts[key] != stored[key] for key in keys):
        return [f"{store.database.name} does not hold what the tape does. {_REBUILD}"]
    return []
