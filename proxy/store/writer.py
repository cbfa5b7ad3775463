"""Appending to a store's tape.

Invariants:
- When `append` returns, the record is with the operating system, and survives this process being killed.
- Only this writer ever appends to its segments, and it never appends after a failed write.
- Every segment opens with its run's `RunStart`, so it can be understood when its neighbours are lost.
"""

import fcntl
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from secrets import token_hex
from typing import Self

from msgspec.structs import replace

from memtoll.proxy.common.errors import TapeError
from memtoll.proxy.store import clock
from memtoll.proxy.store.folder import CLOSED_SUFFIX, OPEN_SUFFIX, Store, run_key
from memtoll.proxy.store.masking import without_known_keys
from memtoll.proxy.store.records import FORMAT, RunRecord, RunStart, SegmentEnd, SegmentStart
from memtoll.proxy.store.segment import WINDOW_BYTES, SegmentEncoder

# Before compression. It bounds what one piece of damage costs, and what a sync rereads of a growing segment.
SEGMENT_BYTES = 128 << 20
# Each open segment holds a file and fills a compression window, so callers that name many runs meet bounds.
MAX_OPEN_SEGMENTS = 64
MAX_FULL_WINDOWS = 8
# How far after the store's latest time a writer begins if its clock is behind.
_STEP_S = 2 * clock.FILE_TIME_ERROR_S


class _OpenSegment:
    def __init__(self, store: Store, start: RunStart, now: Callable[[], float]) -> None:
        self._now = now
        name = f"{run_key(start.run)}-{int(now() * 1e6)}-{token_hex(12)}"
        self._path = store.tape / f"{name}{OPEN_SUFFIX}"
        self.encoder = SegmentEncoder()
        # A reader sees the file only once it is locked and says what it holds.
        draft = self._path.with_suffix(".new")
        self.descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            fcntl.flock(self.descriptor, fcntl.LOCK_EX)
            self.write(SegmentStart(format=FORMAT, run=start.run))
            self.write(start)
            draft.rename(self._path)
        except OSError:
            os.close(self.descriptor)
            draft.unlink(missing_ok=True)
            raise

    def write(self, record: SegmentStart | RunRecord | SegmentEnd) -> None:
        data = self.encoder.encode(record)
        while data:
            data = data[os.write(self.descriptor, data) :]
        stat, now = os.fstat(self.descriptor), self._now()
        if stat.st_nlink == 0:
            raise OSError(0, "its segment was deleted")
        if now - stat.st_mtime > clock.FILE_TIME_ERROR_S:
            with suppress(OSError):  # the record is written, whether or not the file's time can be set
                os.utime(self.descriptor, (now, now))

    def close(self) -> None:
        """A failure here loses nothing: the segment keeps its records and reads as interrupted."""
        with suppress(OSError):
            self.write(SegmentEnd())
            os.fsync(self.descriptor)
            self._path.rename(self._path.with_suffix(CLOSED_SUFFIX))
        os.close(self.descriptor)


class Tape:
    """A writer for the run that `start` describes, and for any other run that a record names.

    It is safe to share between threads. After a `TapeError` or `close`, the next append begins a new segment.
    """

    def __init__(self, store: Store, start: RunStart) -> None:
        store.create()
        self.store = store
        is_on_a_tape, now = bool(start.version), clock.now()
        latest = max(store.latest_time(now), start.at if is_on_a_tape else now)
        self._earliest = latest + _STEP_S
        self._lead = self._earliest - now if latest > now else 0.0
        at = start.at if is_on_a_tape else self._tape_time(start.at)
        self.start = replace(start, version=version("memtoll"), at=at)
        self._open: dict[str, _OpenSegment] = {}  # the most recently used comes last
        self._lock = threading.Lock()

    def now(self) -> float:
        """The time that a record made at this moment gets."""
        return self._tape_time(clock.now())

    def _tape_time(self, at: float) -> float:
        """It is the clock's own time unless the store holds later ones."""
        return max(at + self._lead, self._earliest) if self._lead else at

    def begin(self) -> None:
        """Put the run on the tape now, and so learn whether the tape can be written."""
        self._write(self.start.run, None)

    def append(self, record: RunRecord) -> None:
        if self._lead:
            record = replace(record, at=self._tape_time(record.at))
        self._write(record.run, without_known_keys(record))

    def _write(self, run: str, record: RunRecord | None) -> None:
        with self._lock:
            segment = self._open.pop(run, None)
            try:
                segment = segment or self._new_segment(run)
                if record is not None:
                    segment.write(record)
            except OSError as error:
                if segment:
                    os.close(segment.descriptor)
                raise TapeError(
                    f"Cannot write the tape in {self.store.tape}: {error.strerror}. "
                    "Free some space or repair the folder."
                ) from error
            if segment.encoder.raw_bytes >= SEGMENT_BYTES:
                segment.close()
            else:
                self._open[run] = segment
            while self._holds_too_much():
                self._open.pop(next(iter(self._open))).close()

    def _holds_too_much(self) -> bool:
        if len(self._open) <= MAX_FULL_WINDOWS:
            return False
        filled = sum(min(segment.encoder.raw_bytes, WINDOW_BYTES) for segment in self._open.values())
        return len(self._open) > MAX_OPEN_SEGMENTS or filled > MAX_FULL_WINDOWS * WINDOW_BYTES

    def _new_segment(self, run: str) -> _OpenSegment:
        start = self.start
        if run != start.run:  # named by a caller; its id is the same in every segment that this writer begins
            start = replace(start, run=run, id=start.id + run_key(run), at=self.now())
        return _OpenSegment(self.store, start, self.now)

    def sync(self) -> None:
        """Push what is written through to the disk, against a power cut. Appends do not wait for it."""
        with self._lock:
            descriptors = [os.dup(segment.descriptor) for segment in self._open.values()]
        for descriptor in descriptors:
            with suppress(OSError):
                os.fsync(descriptor)
            os.close(descriptor)

    def close(self) -> None:
        with self._lock:
            while self._open:
                self._open.popitem()[1].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def add_to_run(store: Store, record: RunRecord) -> None:
    """Append one record to its run, from outside the process that recorded the run."""
    firsts = (start for start in store.records(record.run) if isinstance(start, RunStart))
    with Tape(store, next(firsts, None) or RunStart(run=record.run)) as tape:
        tape.append(record)
