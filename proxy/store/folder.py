"""A store's folder, and reading its tape.

    format                      the format version
    tape/RUN-TIME-ID.zst        a closed segment; RUN is a hash of the run's name, TIME is in microseconds
    tape/RUN-TIME-ID.open       a segment being written (its writer holds a lock), or whose writer was killed
    forgotten/RUN-TIME          the run's segments from before TIME are dead, wherever they come from
    undone/TIME-ID              that segment held an import that was taken back, or a run that was moved
    saved-reports/KEY.json      a study's last report, for the viewer; safe to delete
    memtoll.duckdb              derived from the tape; safe to delete

Every name is globally unique, so stores merge by copying files.
"""

import fcntl
import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.files import atomic_write
from memtoll.proxy.common.text import escape_surrogates
from memtoll.proxy.store.clock import FILE_TIME_ERROR_S
from memtoll.proxy.store.records import FORMAT, RunRecord
from memtoll.proxy.store.segment import CutShort, Damaged, decode, require_known_format

CLOSED_SUFFIX = ".zst"
OPEN_SUFFIX = ".open"
EDIT_LOCK = "edit"
"""Held by whatever decides from the tape what to add to it or take from it: import, merge and forget."""
_SEGMENT_NAME = re.compile(r"([0-9a-f]{16})-(\d+)-[0-9a-f]+")
_TOMBSTONE_NAME = re.compile(r"([0-9a-f]{16})-(\d+)")

SegmentState = Literal["closed", "recording", "interrupted", "damaged"]


def run_key(run: str) -> str:
    """The part of a segment's name that says which run it holds."""
    return hashlib.sha256(escape_surrogates(run).encode()).hexdigest()[:16]


class _SegmentFile(NamedTuple):
    name: str
    run_key: str
    created_us: int
    size: int
    modified_ns: int


@dataclass(frozen=True)
class Segment:
    path: Path
    run_key: str
    created_us: int
    size: int
    modified_ns: int

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def identity(self) -> str:
        """The part of its name that it keeps whatever its run is called."""
        return self.name.removeprefix(f"{self.run_key}-")

    def open(self) -> BinaryIO:
        try:
            return self.path.open("rb")
        except FileNotFoundError:  # its writer closed it after it was listed
            return self.path.with_suffix(CLOSED_SUFFIX).open("rb")

    def is_being_written(self) -> bool:
        if self.path.suffix != OPEN_SUFFIX:
            return False
        try:
            with self.path.open("rb") as file:
                return _is_locked(file)
        except FileNotFoundError:
            return False


def _is_locked(file: BinaryIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


class SegmentReader:
    """Iterate over a segment's sound records; afterwards `state` and `problem` say how it ended."""

    def __init__(self, segment: Segment) -> None:
        self._segment = segment
        self.state: SegmentState = "closed"
        self.problem: str | None = None

    @property
    def position(self) -> int:
        """While iterating: how many of the file's bytes it took to reach the end of the latest record."""
        return self._file.tell()

    def __iter__(self) -> Iterator[RunRecord]:
        is_open, recording = False, False
        try:
            with self._segment.open() as file:
                self._file = file
                is_open = file.name.endswith(OPEN_SUFFIX)
                recording = is_open and _is_locked(file)
                yield from decode(file)
        except (Damaged, OSError) as error:
            if isinstance(error, CutShort) and is_open:
                self.state = "recording" if recording else "interrupted"
            else:
                self.state = "damaged"
            self.problem = None if self.state == "recording" else str(error)


@dataclass(frozen=True)
class Store:
    root: Path

    @classmethod
    def at(cls, directory: str | os.PathLike[str] | None = None) -> "Store":
        """The store in `directory`, else in `$MEMTOLL_STORE`, else in `./.memtoll`. It need not exist yet."""
        store = cls(Path(directory or os.environ.get("MEMTOLL_STORE") or ".memtoll").expanduser().absolute())
        store._check()
        return store

    @property
    def tape(self) -> Path:
        return self.root / "tape"

    @property
    def tombstones(self) -> Path:
        return self.root / "forgotten"

    @property
    def undo_marks(self) -> Path:
        return self.root / "undone"

    @property
    def reports(self) -> Path:
        return self.root / "saved-reports"

    @property
    def database(self) -> Path:
        return self.root / "memtoll.duckdb"

    def _check(self) -> None:
        if self.root.exists() and not self.root.is_dir():
            raise InputError(f"The store {self.root} is a file. Name a folder.", settings=("store",))
        marker = self.root / "format"
        # Every segment states its own format too, so a damaged marker is no reason to refuse.
        if marker.is_file() and (version := marker.read_bytes().strip()).isdigit():
            require_known_format(int(version), f"The store {self.root}")

    def create(self) -> None:
        """Make the folder, private to its owner, unless it is a store already."""
        marker = self.root / "format"
        try:
            if not marker.exists():
                self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
                if not any(self.root.iterdir()):
                    self.root.chmod(0o700)
                with atomic_write(marker, private=True) as file:
                    file.write(b"%d\n" % FORMAT)
            self.tape.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot create a store at {self.root}: {error.strerror}. Choose another folder.",
                settings=("store",),
            ) from error

    @contextmanager
    def lock(self, name: str, *, wait: bool = True) -> Iterator[None]:
        """Hold the lock `name`, which a killed holder frees. Wait for it, or raise `BlockingIOError`."""
        descriptor = os.open(self.root / f"{name}.lock", os.O_CREAT | os.O_RDWR, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield
        finally:
            os.close(descriptor)

    def forgotten(self) -> dict[str, int]:
        """For each forgotten run's key, the time in microseconds before which its segments are dead."""
        times: dict[str, int] = {}
        for path in self.tombstones.glob("*"):
            if name := _TOMBSTONE_NAME.fullmatch(path.name):
                times[name[1]] = max(times.get(name[1], 0), int(name[2]))
        return times

    def undone(self) -> set[str]:
        """The `Segment.identity` of each import that was taken back."""
        return {path.name for path in self.undo_marks.glob("*")}

    def latest_time(self, now: float) -> float:
        """The time of the last record or tombstone here, or `now` if that is later.

        A file's own time says only whether to read it, since an archive or a file server can make that wrong.
        """
        listed = self._listed(None)
        times_us = [*self.forgotten().values(), *(file.created_us for file in listed)]
        latest = max(now, max(times_us, default=0) / 1e6)
        for file in sorted(listed, key=lambda file: -file.modified_ns):
            if file.modified_ns / 1e9 > now and file.modified_ns / 1e9 + FILE_TIME_ERROR_S > latest:
                latest = max([latest, *(record.at for record in SegmentReader(self._segment(file)))])
        return latest

    def segments(self, run: str | None = None) -> list[Segment]:
        """The live segments of one run or of all, oldest first."""
        return sorted(map(self._segment, self._listed(run)), key=lambda it: (it.created_us, it.name))

    def _segment(self, file: _SegmentFile) -> Segment:
        return Segment(self.tape / file.name, file.run_key, file.created_us, file.size, file.modified_ns)

    def _listed(self, run: str | None) -> list[_SegmentFile]:
        """Every writer calls this as it starts, and a study may have thousands, so it makes no `Path`."""
        forgotten, undone, folder = self.forgotten(), self.undone(), os.fspath(self.tape)
        prefix = run_key(run) if run is not None else ""
        try:
            names = [name for name in os.listdir(folder) if name.startswith(prefix)]
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return []
        found: dict[str, _SegmentFile] = {}
        # A copy taken during a recording leaves an open twin, which the closed file replaces.
        for name in sorted(names):
            stem, _, suffix = name.rpartition(".")
            parts = _SEGMENT_NAME.fullmatch(stem)
            if not parts or f".{suffix}" not in (OPEN_SUFFIX, CLOSED_SUFFIX):
                continue
            if int(parts[2]) <= forgotten.get(parts[1], -1) or stem.partition("-")[2] in undone:
                continue
            for candidate in (name, stem + CLOSED_SUFFIX):
                try:
                    stat = os.stat(f"{folder}/{candidate}")
                except FileNotFoundError:
                    continue
                found[stem] = _SegmentFile(candidate, parts[1], int(parts[2]), stat.st_size, stat.st_mtime_ns)
                break
        return list(found.values())

    def records(self, run: str) -> Iterator[RunRecord]:
        """Every sound record of a run, segment by segment."""
        for segment in self.segments(run):
            yield from SegmentReader(segment)
