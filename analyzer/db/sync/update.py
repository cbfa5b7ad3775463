"""Reading segments into a database.

Invariant: a segment's rows and the note of how far it was read commit together, so a sync can be killed at
any point and the next one neither loses nor repeats a record.
"""

from dataclasses import replace
from itertools import islice

from duckdb import DuckDBPyConnection
from rich.console import Console
from rich.progress import track

from memtoll import sql
from memtoll.analyzer.db.sync import rows
from memtoll.analyzer.db.sync.batch import RowBatch
from memtoll.analyzer.db.sync.calls import CallReader
from memtoll.analyzer.db.sync.plan import Retags, SegmentToRead, fingerprint, plan
from memtoll.analyzer.db.sync.settle import settle_calls
from memtoll.proxy.accounting.tokens import counter_name
from memtoll.proxy.store import Store
from memtoll.proxy.store.folder import SegmentReader
from memtoll.proxy.store.records import Call, Retag, RunEnd, RunStart, Sample, Scoring, Verdicts

_SEGMENT_TABLES = (
    "tape_runs",
    "tape_run_ends",
    "tape_retags",
    "tape_calls",
    "tape_outcomes",
    "tape_libraries",
    "tape_verdicts",
    "tape_samples",
)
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
    loader = _Loader(db)
    console = Console(stderr=True)
    quiet = not console.is_terminal or sum(item.segment.size for item in work) < _PROGRESS_FROM_BYTES
    for item in track(work, "Reading the tape", console=console, transient=True, disable=quiet):
        loader.load(item)
    loader.batch.commit()
    return loader.met_new_rules


class _Loader:
    def __init__(self, db: DuckDBPyConnection) -> None:
        self.batch = RowBatch(db)
        self.met_new_rules = False
        self._retags = Retags(db)
        self._stored_retags = {row[0] for row in db.sql("SELECT retag_id FROM tape_retags").fetchall()}
        self._with_libraries = {row[0] for row in db.sql("SELECT segment FROM tape_libraries").fetchall()}

    def load(self, work: SegmentToRead) -> None:
        if not self._load(work):  # it holds fewer sound records than it did
            self._load(SegmentToRead(work.segment, known=True))
        if len(self.batch) >= _BATCH_ROWS:
            self.batch.commit()

    def _load(self, work: SegmentToRead) -> bool:
        segment = work.segment
        reader = SegmentReader(segment)
        records = iter(reader)
        start = next(records, None)
        if isinstance(start, RunStart):
            later = self._retags.for_run(start.run, start.replay_of)
            calls = CallReader(self.batch, start, later)
            # What is memory in a call then depends on the calls before it, so all are read again.
            if calls.rules.memory_tool or segment.name in self._with_libraries:
                work = replace(work, skip=0)
        count = (start is not None) + sum(1 for _ in islice(records, max(work.skip - 1, 0)))
        if count < work.skip:
            return False
        if work.known:
            for table in ("tape_segments", *(() if work.skip else _SEGMENT_TABLES)):
                self.batch.delete(table, segment.name)

        def add(table: str, row: rows.Row) -> None:
            row["segment"] = segment.name
            self.batch.add(table, row)

        summary: rows.Row = {"size_bytes": segment.size, "modified_ns": segment.modified_ns}
        if isinstance(start, RunStart):
            summary |= {"run": start.run, "root": start.replay_of, "retag_id": later and later.id}
            if not work.skip:
                add("tape_runs", rows.run_row(start, calls.rules))
            for record in records:
                count += 1
                match record:
                    case Call():
                        add("tape_calls", calls.row(record))
                    case Scoring():
                        for row in rows.outcome_rows(record):
                            add("tape_outcomes", row)
                    case Verdicts():
                        for row in rows.verdict_rows(record):
                            add("tape_verdicts", row)
                    case Sample():
                        add("tape_samples", rows.sample_row(record))
                    case RunEnd():
                        add("tape_run_ends", rows.run_end_row(record))
                    case Retag():
                        add("tape_retags", rows.retag_row(record))
                        self.met_new_rules |= record.id not in self._stored_retags
            for row in calls.library_rows():
                add("tape_libraries", row)
        add("tape_segments", summary | {"records": count, "state": reader.state, "problem": reader.problem})
        return True
