"""A cache that is bounded by the size of what it holds.

Sync looks up every message of every request here. With cachetools' LRU cache it takes a fifth longer or more.
"""

from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Cache(Generic[K, V]):
    """Two generations: when the newer is full the older is dropped, and with it what went unused.

    A hit costs one dictionary look-up. Threads may share it: a race costs at most a miss.
    """

    def __init__(self, capacity: int, size_of: Callable[[K, V], int] = lambda key, value: 1) -> None:
        self._room = self._generation_size = capacity // 2
        self._size_of = size_of
        self._newer: dict[K, V] = {}
        self._older: dict[K, V] = {}

    def get(self, key: K) -> V | None:
        value = self._newer.get(key)
        if value is None and (value := self._older.get(key)) is not None:
            self.put(key, value)
        return value

    def recent(self, keys: Iterable[K]) -> list[V | None]:
        """Far quicker than `get` for each, but it finds only what was used lately: ask `get` for the rest."""
        return list(map(self._newer.get, keys))

    def put(self, key: K, value: V) -> V:
        size = self._size_of(key, value)
        if size <= self._generation_size:
            if size > self._room:
                self._older, self._newer, self._room = self._newer, {}, self._generation_size
            self._newer[key] = value
            self._room -= size
        return value
