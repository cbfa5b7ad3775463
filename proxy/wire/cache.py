"""A cache that is bounded by the size of what it holds."""

from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Cache(Generic[K, V]):
    """Two generations: when the newer is full the older is dropped, and with it what went unused.

    A hit costs one dictionary look-up. Threads may share it: a race costs at most a miss.
    """

    def __init__(self, capacity: int) -> None:
        self._room = self._generation_size = capacity // 2
        self._newer: dict[K, V] = {}
        self._older: dict[K, V] = {}

    def get(self, key: K, size: int) -> V | None:
        value = self._newer.get(key)
        if value is None and (value := self._older.get(key)) is not None:
            self.put(key, value, size)
        return value

    def put(self, key: K, value: V, size: int) -> V:
        if size <= self._generation_size:
            if size > self._room:
                self._older, self._newer, self._room = self._newer, {}, self._generation_size
            self._newer[key] = value
            self._room -= size
        return value
