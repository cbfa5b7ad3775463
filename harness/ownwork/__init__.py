"""Testing memory on your own work. Your own memory class needs only these names: see `docs/own-work.md`."""

from memtoll.harness.ownwork.history import Record
from memtoll.harness.ownwork.memories.base import Context, Memory
from memtoll.harness.ownwork.tasks import Query

__all__ = ["Context", "Memory", "Query", "Record"]
