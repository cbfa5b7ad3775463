"""Reading segments into a database.

Invariant: a segment's rows and the note of how far it was read commit together, so a sync can be killed at
any point and the next one neither loses nor repeats a record.
"""

from contextlib import closing

from duckdb import DuckDBPyConnection
from rich.console import Console
from rich.progress import track

from memtoll import sql
from memtoll.analyzer.db.sync.batch import RowBatch
from memtoll.analyzer.db.sync.plan import SegmentToRead, fingerprint, plan
from memtoll.analyzer.db.sync.settle import settle_calls
from memtoll.analyzer.db.sync.workers import read_segments
from memtoll.proxy.accounting.tokens import counter_name
from memtoll.proxy.store import Store

_BATCH_ROWS = 30_000
_PROGRESS_FROM_BYTES = 1 << 20  # of tape, which is some thousands of calls


def create_schema(db: DuckDBPyConnection) -> None:
    db.begin()
    for statement in sql.statements():
        db.execute(statement)
    db.execute("INSERT INTO derivation VALUES (?, ?, true)", [fingerprint(), counter_name()])
    db.commit()


def update(db: DuckDBPyConnection, store: Store, work: list[SegmentToRead]) -> None:
    # Once any count is rough, all are made again when there is a vocabulary.
    db.execute("UPDATE derivation SET steps_are_current = false, token_counter = ?", [counter_name()])
    while _load_segments(db, work):  # it met later rules, so their runs must be read again
        work = plan(db, store) or []
    db.begin()
    settle_calls(db)
    for step in sql.steps():
        db.execute(step)
    db.execute("UPDATE derivation SET steps_are_current = true")
    db.commit()


def _load_segments(db: DuckDBPyConnection, work: list[SegmentToRead]) -> bool:
    """Read the segments, and return whether any held rules that were given after a recording."""
    batch, met_new_rules = RowBatch(db), False
    retag_ids = {row[0] for row in db.sql("SELECT retag_id FROM tape_retags").fetchall()}
    console = Console(stderr=True)
    quiet = not console.is_terminal or sum(item.segment.size for item in work) < _PROGRESS_FROM_BYTES
    shown = track(work, "Reading the tape", console=console, transient=True, disable=quiet)
    with closing(read_segments(batch.reader, work)) as segments:
        for item, parts in zip(shown, segments, strict=True):
            batch.add(item, parts)
            met_new_rules |= any(part.retag_ids - retag_ids for part in parts)
            if len(batch) >= _BATCH_ROWS:
                batch.commit()
    batch.commit()
    return met_new_rules
