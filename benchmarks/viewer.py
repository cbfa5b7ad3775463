"""The viewer's list and one call, in a small store and in a large one."""

import json
import random
import re
import time
from collections.abc import AsyncIterator
from pathlib import Path
from statistics import median

import aiohttp

from benchmarks import processes
from benchmarks.figures import Figure
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import Call, RunStart
from memtoll.proxy.store.writer import Tape

_JSON = (("content-type", "application/json"),)
_RULES = '[[injected]]\nstart = "<memory>"\nend = "</memory>"'
_RUNS = 10
_REQUESTS = 40


def write_short_calls(store: Store, calls: int) -> list[str]:
    """Each has a question of its own, and half have a task. Returns some ids from all through the store."""
    ids = []
    for run in range(_RUNS):
        with Tape(store, RunStart(run=f"run-{run}", arm="memory", rules=(_RULES,))) as tape:
            for number in range(run * calls // _RUNS, (run + 1) * calls // _RUNS):
                messages = [
                    {"role": "system", "content": f"Be brief. <memory>Locker {number % 500}.</memory>"},
                    {"role": "user", "content": f"Where is parcel {number}?"},
                ]
                reply = {"role": "assistant", "content": f"On shelf {number % 997}."}
                usage = {"prompt_tokens": 30, "completion_tokens": 5}
                call = Call(
                    run=f"run-{run}",
                    arm="memory",
                    task=f"task-{number // 20}" if number % 2 else None,
                    owner=f"user-{number % 500}",
                    path="/v1/chat/completions",
                    request_headers=_JSON,
                    request=json.dumps({"model": "stand-in", "messages": messages}).encode(),
                    status=200,
                    response_headers=(*_JSON, ("x-memtoll-stand-in", "1")),
                    response=json.dumps({"choices": [{"message": reply}], "usage": usage}).encode(),
                )
                tape.append(call)
                if number % (calls // _REQUESTS) == calls // _REQUESTS - 1:
                    ids.append(call.id)
    return random.Random(0).sample(ids, len(ids))


async def page_seconds(servers: list[processes.Server], ids: list[list[str]], address: str) -> list[float]:
    """Each server's median, over requests that take turns. `address` is of a page for each of its ids."""
    seconds: list[list[float]] = [[] for _ in servers]
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        for turn in zip(*ids, strict=True):
            for server, call, own in zip(servers, turn, seconds, strict=True):
                began = time.perf_counter()
                async with session.get(f"http://127.0.0.1:{server.port}{address.format(call)}") as response:
                    page = await response.text()
                own.append(time.perf_counter() - began)
                assert re.search(r"Where is parcel \d+", page)
    return [median(own) for own in seconds]


async def pages(scratch: Path) -> AsyncIterator[Figure]:
    stores = {calls: Store.at(scratch / str(calls)) for calls in (10_000, 1_000_000)}
    ids = [write_short_calls(store, calls) for calls, store in stores.items()]
    for store in stores.values():
        processes.finish(processes.MEMTOLL, "sql", "SELECT 1", "--store", store.root)
    with processes.viewer(stores[10_000].root) as few, processes.viewer(stores[1_000_000].root) as many:
        for what, address in (("list", "/calls?before={}"), ("one call", "/calls/{}")):
            small, large = await page_seconds([few, many], ids, address)
            basis = f"{1000 * large:.0f} and {1000 * small:.0f} ms, at {_REQUESTS} places in the store"
            yield Figure(
                f"The viewer's {what}, on 1,000,000 calls against 10,000", large / small, basis, at_most=3
            )
