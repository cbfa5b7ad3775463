"""Coupled cells: one response for the same request in several cells, paid for once.

Invariants:
- A response is shared only for the same task, trial, upstream and request as sent, and never with no task.
- No cell gets a response twice, so a cell's Nth such request meets the Nth of the others.
- A failure is never shared. A call that waited for one goes upstream itself.
"""

import asyncio
import threading
from collections.abc import AsyncIterator, Hashable, Iterable
from concurrent.futures import Future
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from memtoll.proxy.server.replay.copies import succeeded, without_request
from memtoll.proxy.server.replay.key import Matcher
from memtoll.proxy.store import Store
from memtoll.proxy.store.lineage import calls_of, recording_runs
from memtoll.proxy.store.records import Call
from memtoll.proxy.wire import classify
from memtoll.proxy.wire.values import canonical

_HEADERS_THAT_MATTER = ("anthropic-beta", "anthropic-version", "openai-beta")


@dataclass(eq=False, slots=True)
class Draw:
    """One response, or the call in flight that will bring it."""

    cells: set[Hashable]
    call: Call | None = None
    flight: Future[None] | None = field(default=None, repr=False)


def _cell(call: Call) -> Hashable:
    return call.arm, frozenset(call.factors.items())


def _key(call: Call) -> Hashable | None:
    if call.task is None or classify(call.method, call.path) == "other":
        return None
    # Whether the proxy asked for usage depends on what it has learnt of the gateway, and changes no answer.
    changes = canonical({name: value for name, value in call.changes.items() if name != "stream_options"})
    headers = frozenset(header for header in call.request_headers if header[0] in _HEADERS_THAT_MATTER)
    return call.task, call.trial, call.upstream, Matcher().key(call), changes, headers


class Coupler:
    """Shared by the proxies of one study, on any threads. It starts with what `runs` recorded."""

    def __init__(self, store: Store, runs: Iterable[str] = ()) -> None:
        self._lock = threading.Lock()
        self._draws: dict[Hashable, list[Draw]] = {}
        by_source: dict[str, Draw] = {}
        originals = []
        for run in recording_runs(store, runs):
            for _, call in calls_of(store, run):
                if call.origin in ("upstream", "coupled") and (key := _key(call)) and succeeded(call):
                    source = call.source or call.id
                    if source not in by_source:
                        by_source[source] = Draw(set(), without_request(call))
                        originals.append((call.at, key, by_source[source]))
                    by_source[source].cells.add(_cell(call))
        for _, key, draw in sorted(originals, key=lambda original: original[0]):
            self._draws.setdefault(key, []).append(draw)

    @asynccontextmanager
    async def draw(self, asked: Call) -> AsyncIterator[Draw]:
        """If the draw has a `call`, copy it. If not, go upstream and put the recorded call there."""
        key = _key(asked)
        if key is None:
            yield Draw(set())
            return
        while True:
            draw, leads = self._claim(key, _cell(asked))
            if leads:
                break
            if (flight := draw.flight) is not None:
                await asyncio.wrap_future(flight)
            if draw.call is not None:
                yield draw
                return
        own = Draw(set())  # the others must not see the call before it is known to be a success
        try:
            yield own
        finally:
            self._land(key, draw, own.call)

    def _claim(self, key: Hashable, cell: Hashable) -> tuple[Draw, bool]:
        with self._lock:
            draws = self._draws.setdefault(key, [])
            for draw in draws:
                if cell not in draw.cells:
                    draw.cells.add(cell)
                    return draw, False
            flight: Future[None] = Future()
            flight.set_running_or_notify_cancel()  # so that a waiter's cancellation cannot cancel it
            draws.append(Draw({cell}, flight=flight))
            return draws[-1], True

    def _land(self, key: Hashable, draw: Draw, call: Call | None) -> None:
        shared = without_request(call) if call is not None and succeeded(call) else None
        with self._lock:
            draw.call = shared
            if shared is None:
                self._draws[key].remove(draw)
            flight, draw.flight = draw.flight, None
        if flight is not None:
            flight.set_result(None)
