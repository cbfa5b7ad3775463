"""The viewer's own copy of a store's database.

DuckDB admits no second process beside a writer, and no writer beside a reader. So the viewer never opens the
store's database: it copies the file, and reads whatever the tape gains into the copy.

Invariants:
- No lock of the store is taken, and nothing in it is written.
- The copy's file is deleted once it is open, so a viewer that is killed leaves no database behind.
- The tables `viewer_calls` and `viewer_runs` can be read at any time. Anything else is read under `steady`.
"""

import shutil
import tempfile
import threading
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NoReturn

import duckdb
from duckdb import DuckDBPyConnection

from memtoll.analyzer.db.queries import without_progress_bar
from memtoll.analyzer.db.sync.plan import is_current, plan
from memtoll.analyzer.db.sync.update import create_schema, update
from memtoll.analyzer.viewer.listing import Overview, index_calls
from memtoll.proxy.common.errors import MemtollError
from memtoll.proxy.store import Store

_COPY_ATTEMPTS = 3
_LONGEST_WAIT_S = 3.0  # of a page, for what the tape has gained
_QUICK_S = 0.5


class StoreMirror:
    def __init__(self, store: Store, folder: Path) -> None:
        """`folder` is private, and the caller removes it."""
        self.store = store
        self.steady = threading.RLock()
        self.version = 0
        """It goes up whenever there is something new to show."""
        self.generation = 0
        """It goes up when the copy is replaced, as after `memtoll forget`."""
        self.overview = Overview()
        self.problem: str | None = None
        """Why the copy is behind the tape."""
        self._files = (Path(tempfile.mkdtemp(dir=folder)) / "viewer.duckdb" for _ in count())
        self._db: DuckDBPyConnection | None = None
        self._seen: object = None
        self._last_refresh_s = 0.0
        self._wanted = threading.Event()
        self._refreshed = threading.Condition()
        self._checked_at = 0.0

    def cursor(self) -> DuckDBPyConnection:
        """A connection for one thread."""
        assert self._db, "refresh() comes first"
        return _cursor(self._db)

    def close(self) -> None:
        if self._db:
            self._db.close()

    def refresh(self) -> None:
        """Read what the tape has gained. The first time, a failure is raised; later it is the `problem`."""
        with self.steady:
            if (state := self._tape_state()) == self._seen:
                return
            try:
                if self._db is None or self.problem or not self._update(self._db):
                    self._db = self._afresh()
                    self.generation += 1
                self.problem = None
            except (duckdb.Error, OSError, MemtollError) as error:
                self.problem = f"Cannot read the store into {tempfile.gettempdir()}: {error}"
                if self._db is None:
                    raise MemtollError(f"{self.problem}. $TMPDIR names another folder.") from error
            self._seen = state
            self.version += 1

    def follow(self) -> NoReturn:
        """Refresh whenever `catch_up` asks. With no page open, that is never."""
        while True:
            self._wanted.wait()
            self._wanted.clear()
            began = time.monotonic()
            self.refresh()
            with self._refreshed:
                self._checked_at, self._last_refresh_s = began, time.monotonic() - began
                self._refreshed.notify_all()
            if self._last_refresh_s > _QUICK_S:  # leave a recording half of the time
                time.sleep(self._last_refresh_s)

    def catch_up(self) -> None:
        """Have `follow` read anything new, and wait for that unless it is known to be slow."""
        asked_at = time.monotonic()
        if self._tape_state() == self._seen:
            return
        self._wanted.set()
        if self._last_refresh_s < _LONGEST_WAIT_S:
            with self._refreshed:
                self._refreshed.wait_for(lambda: self._checked_at >= asked_at, _LONGEST_WAIT_S)

    def _tape_state(self) -> object:
        return [(it.name, it.size, it.modified_ns, it.is_being_written()) for it in self.store.segments()]

    def _update(self, db: DuckDBPyConnection) -> bool:
        """False if the database must be made afresh."""
        with _cursor(db) as writer:
            if (work := plan(writer, self.store)) is None:
                return False
            if work or not is_current(writer, self.store):
                update(writer, self.store, work)
            self.overview = index_calls(writer)
            with suppress(duckdb.TransactionException):  # a page is being made; the next one will do
                writer.execute("CHECKPOINT")
        return True

    def _afresh(self) -> DuckDBPyConnection:
        with suppress(duckdb.Error, OSError):  # the store's database may be missing, unreadable or damaged
            if (copy := self._copy()) and self._update(db := _open_unlinked(copy)):
                return db
        db = _open_unlinked(next(self._files))
        create_schema(db)
        self._update(db)
        return db

    def _copy(self) -> Path | None:
        """Files that stay the same while they are copied are as a crash leaves them, which DuckDB mends."""
        originals = [self.store.database, self.store.database.with_suffix(".duckdb.wal")]

        def state() -> dict[Path, tuple[int, int, int]]:
            stats = {path: path.stat() for path in originals if path.exists()}
            return {path: (it.st_ino, it.st_size, it.st_mtime_ns) for path, it in stats.items()}

        for _ in range(_COPY_ATTEMPTS):
            if originals[0] not in (before := state()):
                break
            copy = next(self._files)
            with suppress(FileNotFoundError):
                for path in before:
                    shutil.copyfile(path, copy.with_name(path.name.replace(originals[0].name, copy.name)))
                if state() == before:
                    return copy
            shutil.rmtree(copy.parent)
        return None


def _cursor(db: DuckDBPyConnection) -> DuckDBPyConnection:
    return without_progress_bar(db.cursor())


def _open_unlinked(path: Path) -> DuckDBPyConnection:
    try:
        return duckdb.connect(path)
    finally:
        path.unlink(missing_ok=True)
