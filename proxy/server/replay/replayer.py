"""Answering from a recorded run, and keeping count of hits and misses."""

import asyncio

from memtoll.proxy.server.refusal import Notices, Refusal
from memtoll.proxy.server.replay.misses import Miss, find_miss, with_difference
from memtoll.proxy.server.replay.recordings import Recordings
from memtoll.proxy.server.tag_parser import Tags
from memtoll.proxy.store.records import Call

MISS_CODE = "replay_miss"
EXPLAINED_MISSES = 20


class Replayer:
    def __init__(self, recordings: Recordings, notify: Notices) -> None:
        self.recordings = recordings
        self.hits = 0
        self.misses: list[Miss] = []
        self._notify = notify

    def take(self, asked: Call, tags: Tags, query: str) -> Call | None:
        source = self.recordings.take(asked, tags, query)
        self.hits += source is not None
        return source

    async def miss(self, asked: Call, tags: Tags) -> Refusal:
        miss, position = find_miss(self.recordings, asked, tags), len(self.misses)
        self.misses.append(miss)
        if position < EXPLAINED_MISSES:
            miss = await asyncio.to_thread(with_difference, miss, self.recordings, asked)
            self.misses[position] = miss
            self._notify(str(miss))
        elif position == EXPLAINED_MISSES:
            self._notify("Further replay misses are counted, but not shown.")
        see = " memtoll's own output shows the nearest recording." if miss.difference else ""
        return Refusal(
            404,
            MISS_CODE,
            f"Replay miss: {miss.explanation}{see} To send new calls upstream, have misses recorded.",
            "on_miss",
        )
