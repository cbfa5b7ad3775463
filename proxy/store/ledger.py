"""The store's ledger: what each recording has spent and has in flight, for the spend cap.

    spend/ledger      a line for each change: a checksum, then a `Tally` as JSON
    spend/ID.lock     locked for as long as the proxy ID is running

Invariants:
- A line holds totals, not differences, so the next line makes up for one that is lost or damaged.
- It holds hashes and amounts, and no text of the user's. So `forget` leaves it alone.
"""

import fcntl
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec
import xxhash
from msgspec import Struct

from memtoll.proxy.common.files import atomic_write
from memtoll.proxy.store.folder import Store

_SPARE_LINES = 20_000  # outdated lines that may pile up before the file is written anew


class Tally(Struct, array_like=True):
    """The calls that one proxy sent upstream for one run."""

    proxy: str
    run: str
    lineage: str
    account: str
    """What else it counts toward, such as a study."""
    calls: int = 0
    spent_usd: float = 0.0
    in_flight: int = 0
    reserved_usd: float = 0.0
    likely_usd: float = 0.0
    """What the calls in flight are expected to cost."""


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Tally).decode


def _line(tally: Tally) -> bytes:
    """It begins with its line break, so that it does not run on from a line that a full disk cut short."""
    text = _encode(tally)
    return b"\n%016x%s" % (xxhash.xxh3_64_intdigest(text), text)


def _tallies(data: bytes) -> Iterator[Tally]:
    for line in data.split(b"\n"):
        if line[:16] == b"%016x" % xxhash.xxh3_64_intdigest(line[16:]):
            yield _decode(line[16:])


class Ledger:
    """One process's view of the file. Not for several threads at once."""

    def __init__(self, store: Store) -> None:
        self.tallies: dict[tuple[str, str], Tally] = {}
        """The latest for each proxy and run."""
        self.folder = store.root / "spend"
        self._path = self.folder / "ledger"
        self._descriptor: int | None = None
        self._offset = self._lines = 0

    def read(self) -> list[Tally]:
        """The tallies that have changed. Unlike `lock`, this makes no file."""
        if not self._path.exists():
            return []
        try:
            return self.lock()
        finally:
            self.unlock()

    def lock(self) -> list[Tally]:
        """Shut other processes out until `unlock`, and return the tallies that they have changed."""
        while True:
            descriptor = self._open() if self._descriptor is None else self._descriptor
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            stat = os.fstat(descriptor)
            if stat.st_nlink:
                break
            self._close()  # it was written anew
            self._descriptor = None
        if stat.st_size <= self._offset:
            return []
        data = os.pread(descriptor, stat.st_size - self._offset, self._offset)
        self._offset += len(data)
        self._lines += data.count(b"\n")
        changed = {(tally.proxy, tally.run): tally for tally in _tallies(data)}
        self.tallies |= changed
        return list(changed.values())

    def unlock(self) -> None:
        if self._descriptor is not None:
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)

    def _open(self) -> int:
        self.folder.mkdir(mode=0o700, exist_ok=True)
        self._descriptor = os.open(self._path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        self._close = weakref.finalize(self, os.close, self._descriptor)
        self._offset = self._lines = 0
        return self._descriptor

    def write(self, tallies: list[Tally]) -> None:
        """Call it once between `lock` and `unlock`."""
        assert self._descriptor is not None
        for tally in tallies:
            self.tallies[tally.proxy, tally.run] = tally
        data = b"".join(map(_line, tallies))
        while data:
            written = os.write(self._descriptor, data)
            self._offset += written
            data = data[written:]
        self._lines += len(tallies)
        if self._lines > 2 * len(self.tallies) + _SPARE_LINES:
            self._lines = 0
            with suppress(OSError), atomic_write(self._path, private=True) as file:
                file.writelines(map(_line, self.tallies.values()))

    @contextmanager
    def running(self, proxy: str) -> Iterator[None]:
        """Show other processes that the proxy's calls in flight will still end."""
        self.folder.mkdir(mode=0o700, exist_ok=True)
        path = self.folder / f"{proxy}.lock"
        with path.open("wb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            try:
                yield
            finally:
                path.unlink(missing_ok=True)

    def is_running(self, proxy: str) -> bool:
        path = self.folder / f"{proxy}.lock"
        try:
            with path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            path.unlink()
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False
