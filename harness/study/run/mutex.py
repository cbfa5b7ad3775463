"""Keeping two processes from paying for the same work in one store."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from memtoll.harness.study.run.schedule import Shard
from memtoll.proxy.common.errors import MemtollError
from memtoll.proxy.store import Store
from memtoll.proxy.store.folder import run_key


@contextmanager
def exclusively(store: Store, study: str, shard: Shard) -> Iterator[None]:
    """Meanwhile only other shards with the same count may run. A killed process releases its lock."""
    store.create()
    prefix = f"study-{run_key(study)}"
    with ExitStack() as held:
        try:
            with store.lock(prefix):
                for other in store.root.glob(f"{prefix}-*of*.lock"):
                    if not other.stem.endswith(f"of{shard.count}"):
                        with store.lock(other.stem, wait=False):
                            pass
                held.enter_context(store.lock(f"{prefix}-{shard.index}of{shard.count}", wait=False))
        except BlockingIOError:
            raise MemtollError(
                f"The study {study!r} is already being run in {store.root}, by a process whose work overlaps "
                "this. Wait for it to end, or stop it; then the same command does what is left."
            ) from None
        yield
