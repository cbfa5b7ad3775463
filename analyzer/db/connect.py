"""The way to a store's database, which is never stale and never needed by a recording.

DuckDB admits one writer or many readers. When another program holds the file and the tape has grown, a
private copy is synced instead.
"""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
from duckdb import DuckDBPyConnection

from memtoll.analyzer.db.queries import without_progress_bar
from memtoll.analyzer.db.scope import narrow
from memtoll.analyzer.db.sync.plan import is_current, plan
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.common.errors import InputError, MemtollError
from memtoll.proxy.store import Store

PRIVATE_PREFIX = "private-"
_UNREADABLE = (
    duckdb.IOException,
    duckdb.SerializationException,
    duckdb.InternalException,
    duckdb.FatalException,
    duckdb.TransactionException,
)


class _Held(Exception):
    """Another program, or another connection of this one, has the database open."""


def require_tape(store: Store) -> None:
    """A store that forgot its last run may still be asked, if only to see that the run has gone."""
    if not store.segments() and not store.forgotten() and not store.undone():
        raise InputError(
            f"The store {store.root} holds nothing yet. Record calls with `memtoll proxy` or `memtoll run`, "
            "add outcomes with `memtoll import`, or name another store.",
            settings=("store",),
        )


def sync(store: Store, *, rebuild: bool = False) -> bool:
    """Bring `memtoll.duckdb` up to date. False if it is held; then the next analysis does this."""
    with store.lock("sync"):
        try:
            if rebuild:
                _remove_unless_held(store.database)
            _current(store.database, store).close()
        except _Held:
            return False
    return True


@contextmanager
def connect(
    store: Store, runs: Iterable[str] | None = None, prices: Prices | None = None
) -> Iterator[DuckDBPyConnection]:
    """A read-only connection that has all the tape holds now.

    `runs` narrows the views to those runs with their lineages and build runs; `prices` reprices the calls.
    """
    require_tape(store)
    with _open_for_reading(store) as db:
        narrow(db, runs, prices)
        try:
            yield db
        except duckdb.IOException as error:
            if is_intact(db):  # the fault is in another file, which a query named
                raise
            raise MemtollError(
                f"{store.database} is damaged. The tape holds everything: run `memtoll check --rebuild`."
            ) from error


def is_intact(db: DuckDBPyConnection) -> bool:
    """Read every block of the database, which verifies its checksum."""
    try:
        for (table,) in db.sql("SELECT table_name FROM duckdb_tables() WHERE NOT temporary").fetchall():
            db.sql(f"SELECT max(hash(COLUMNS(*))) FROM {table}").fetchall()
    except duckdb.Error:
        return False
    return True


def damage(db: DuckDBPyConnection) -> list[str]:
    """A sentence for each damaged segment, for a command that shows figures without an audit."""
    rows = db.sql("SELECT segment, run FROM segments WHERE state = 'damaged' ORDER BY ALL").fetchall()
    return [
        f"Segment {segment}{f' of run {run}' if run else ''} is damaged, and the rest of it is left out. "
        "`memtoll check` says more."
        for segment, run in rows
    ]


def _open_for_reading(store: Store) -> DuckDBPyConnection:
    if not os.access(store.root, os.W_OK):
        return _private_copy(store, None)
    with store.lock("sync"):
        for leftover in store.root.glob(f"{PRIVATE_PREFIX}*"):  # of an analysis that was killed
            shutil.rmtree(leftover, ignore_errors=True)
        try:
            return _current(store.database, store)
        except _Held:
            return _private_copy(store, store.root)


def _private_copy(store: Store, parent: Path | None) -> DuckDBPyConnection:
    """The copy's files are deleted at once; the connection keeps them readable until it closes."""
    with tempfile.TemporaryDirectory(prefix=PRIVATE_PREFIX, dir=parent) as folder:
        copy = Path(folder) / store.database.name
        for original, target in zip(_files(store.database), _files(copy), strict=True):
            with suppress(FileNotFoundError):
                shutil.copyfile(original, target)
        return _current(copy, store)


def _files(path: Path) -> tuple[Path, Path]:
    return path, path.with_name(f"{path.name}.wal")


def _open(path: Path, *, read_only: bool) -> DuckDBPyConnection:
    # With DuckDB's usual blocks of 256 KiB, a small store would be mostly padding.
    config: dict[str, Any] = {} if read_only or path.exists() else {"default_block_size": 32768}
    try:
        db = duckdb.connect(path, read_only=read_only, config=config)
    except (duckdb.IOException, duckdb.ConnectionException, duckdb.BinderException) as error:
        if not isinstance(error, duckdb.IOException) or _is_locked(path):
            raise _Held from error
        raise
    return without_progress_bar(db)


def _is_locked(path: Path) -> bool:
    """Whether another process holds the lock that DuckDB takes on its file."""
    with suppress(OSError), path.open("r+b") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return True
    return False


def _remove_unless_held(path: Path) -> None:
    if path.exists():
        with suppress(duckdb.Error):
            _open(path, read_only=False).close()
    for file in reversed(_files(path)):
        file.unlink(missing_ok=True)


def _current(path: Path, store: Store) -> DuckDBPyConnection:
    """A read-only connection to `path`, once it holds all that the tape does."""
    with suppress(duckdb.Error), ExitStack() as unless_current:  # a missing or unreadable file is made again
        db = unless_current.enter_context(_open(path, read_only=True))
        if is_current(db, store):
            unless_current.pop_all()
            return db
    try:
        _write(path, store)
    except _UNREADABLE:
        _remove_unless_held(path)
        try:
            _write(path, store)
        except _UNREADABLE as error:
            raise MemtollError(
                f"Cannot write {path}: {error}. The tape is unharmed; free some space and try again."
            ) from error
    return _open(path, read_only=True)


def _write(path: Path, store: Store) -> None:
    from memtoll.analyzer.db.sync.update import create_schema, update

    if path.exists():
        with _open(path, read_only=False) as db:
            if (work := plan(db, store)) is not None:
                update(db, store, work)
                return
    _remove_unless_held(path)
    with _open(path, read_only=False) as db:
        path.chmod(0o600)
        create_schema(db)
        update(db, store, plan(db, store) or [])
