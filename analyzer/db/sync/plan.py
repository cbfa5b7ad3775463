"""What a database lacks, worked out from file names, sizes and times without reading the tape."""

import functools
import hashlib
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from memtoll import proxy, sql
from memtoll.proxy.accounting.tokens import counter_name
from memtoll.proxy.store import Store
from memtoll.proxy.store.folder import Segment
from memtoll.proxy.store.records import Retag


@dataclass(frozen=True)
class SegmentToRead:
    segment: Segment
    known: bool = False
    """The database has read it before."""
    skip: int = 0
    """How many of its records the database holds and can keep."""


class Retags:
    """The newest rules given for each run after it was recorded."""

    def __init__(self, db: DuckDBPyConnection) -> None:
        query = "SELECT run, retag_id, epoch(given_at), rules FROM tape_retags ORDER BY given_at, retag_id"
        rows = db.sql(query).fetchall()
        self._by_run = {
            run: Retag(id=key, at=at, run=run, rules=tuple(texts)) for run, key, at, texts in rows
        }

    def for_run(self, run: str | None, root: str | None) -> Retag | None:
        """Re-tagging the first run of a lineage re-tags its replays and resumes too."""
        given = [self._by_run[name] for name in (run, root) if name in self._by_run]
        return max(given, key=lambda retag: retag.at, default=None)


@functools.cache
def fingerprint() -> str:
    """Changes with the schema, the parsers, the libraries or the prices, so a fix corrects old runs."""
    digest = hashlib.sha256("".join([*sql.statements(), version("genai-prices")]).encode())
    for package in (Path(proxy.__file__).parent, Path(__file__).parent):
        for source in sorted([*package.rglob("*.py"), *package.rglob("libraries/*.toml")]):
            digest.update(source.read_bytes())
    return digest.hexdigest()


def plan(db: DuckDBPyConnection, store: Store) -> list[SegmentToRead] | None:
    """The segments to read, or None if the database must be made afresh."""
    try:
        made = db.sql("SELECT fingerprint, token_counter FROM derivation").fetchall()
    except (duckdb.CatalogException, duckdb.BinderException):
        return None
    # Exact counts are kept where the vocabulary has gone; rough ones are redone once it is there.
    if made not in ([(fingerprint(), "tiktoken")], [(fingerprint(), counter_name())]):
        return None
    retags = Retags(db)
    columns = "segment, run, root, size_bytes, modified_ns, records, retag_id, state"
    stored = {row[0]: row[1:] for row in db.sql(f"SELECT {columns} FROM tape_segments").fetchall()}
    # What is memory in such a segment's calls depends on the calls before them, so all are read again.
    with_libraries = {row[0] for row in db.sql("SELECT segment FROM tape_libraries").fetchall()}
    work = []
    for segment in store.segments():
        if segment.name not in stored:
            work.append(SegmentToRead(segment))
            continue
        run, root, size, modified_ns, records, retag_id, state = stored.pop(segment.name)
        later = retags.for_run(run, root)
        skip = 0 if segment.name in with_libraries else records
        if retag_id != (later.id if later else None):
            work.append(SegmentToRead(segment, known=True))
        elif (segment.size, segment.modified_ns) != (size, modified_ns):
            grown = segment.size > size and state in ("recording", "interrupted")
            work.append(SegmentToRead(segment, known=True, skip=skip if grown else 0))
        elif state == "recording" and not segment.is_being_written():
            work.append(SegmentToRead(segment, known=True, skip=skip))
    # A segment that has gone takes its messages with it, and only a fresh start can tell which those are.
    return None if stored else work


def is_current(db: DuckDBPyConnection, store: Store) -> bool:
    return plan(db, store) == [] and bool(db.sql("FROM derivation WHERE steps_are_current").fetchall())
