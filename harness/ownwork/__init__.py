"""Testing memory on your own work. Your own memory class needs only these names: see `docs/own-work.md`."""

from memtoll.harness.ownwork.inputs.history import Record
from memtoll.harness.ownwork.inputs.tasks import Query
from memtoll.harness.ownwork.memories.base import Context, LearningMemory, Memory

__all__ = ["Context", "LearningMemory", "Memory", "Query", "Record"]
