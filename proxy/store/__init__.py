"""A store on disk: the records of its tape, how they are written and read, and the runs that they make up."""

from memtoll.proxy.store.folder import Store

__all__ = ["Store"]
