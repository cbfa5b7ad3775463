"""Keeping two processes from paying for the same work in one store."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from memtoll.harness.study.run.schedule import Shard
from memtoll.proxy.common.errors import MemtollError
from memtoll.proxy.store import Store
from memtoll.proxy.store.folder import run_key


def _try_lock(path: Path) -> int | None:
    descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


@contextmanager
def exclusively(store: Store, study: str, shard: Shard) -> Iterator[None]:
    """Meanwhile only other shards with the same count may run. A killed process releases its lock."""
    store.create()
    prefix = f"study-{run_key(study)}"
    busy = MemtollError(
        f"The study {study!r} is already being run in {store.root}, by a process whose work overlaps this. "
        "Wait for it to end, or stop it; then the same command does what is left."
    )
    with store.lock(prefix):
        for other in store.root.glob(f"{prefix}-*of*.lock"):
            if not other.name.endswith(f"of{shard.count}.lock"):
                if (probe := _try_lock(other)) is None:
                    raise busy
                os.close(probe)
        held = _try_lock(store.root / f"{prefix}-{shard.index}of{shard.count}.lock")
    if held is None:
        raise busy
    try:
        yield
    finally:
        os.close(held)
