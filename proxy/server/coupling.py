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

from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.server.replay.copies import succeeded, without_request
from memtoll.proxy.server.replay.key import Matcher
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import Call
from memtoll.proxy.store.runs import calls_of, recording_runs
from memtoll.proxy.wire.apis import VERSION_HEADERS, classify
from memtoll.proxy.wire.values import canonical


@dataclass(eq=False, slots=True)
class SharedResponse:
    """One response, or the call in flight that will bring it."""

    cells: set[CellKey]
    """Those that have had it."""
    call: Call | None = None
    pending: Future[None] | None = field(default=None, repr=False)


def _key(call: Call, matcher: Matcher) -> Hashable | None:
    if call.task is None or classify(call.method, call.path) == "other":
        return None
    # Whether the proxy asked for usage depends on what it has learnt of the gateway, and changes no answer.
    changes = canonical({name: value for name, value in call.changes.items() if name != "stream_options"})
    headers = frozenset(header for header in call.request_headers if header[0] in VERSION_HEADERS)
    return call.task, call.trial, call.upstream, matcher.key(call), changes, headers


class Coupler:
    """Shared by the proxies of one study, on any threads. It starts with what `runs` recorded."""

    def __init__(self, store: Store, runs: Iterable[str] = ()) -> None:
        self._lock = threading.Lock()
        self._matcher = Matcher()
        self._responses: dict[Hashable, list[SharedResponse]] = {}
        by_source: dict[str, SharedResponse] = {}
        originals = []
        for run in recording_runs(store, runs):
            for _, call in calls_of(store, run):
                if call.is_original and (key := _key(call, self._matcher)) and succeeded(call):
                    source = call.source or call.id
                    if source not in by_source:
                        by_source[source] = SharedResponse(set(), without_request(call))
                        originals.append((call.at, key, by_source[source]))
                    by_source[source].cells.add(call.cell)
        for _, key, shared in sorted(originals, key=lambda original: original[0]):
            self._responses.setdefault(key, []).append(shared)

    @asynccontextmanager
    async def share(self, asked: Call) -> AsyncIterator[SharedResponse]:
        """If the result has a `call`, copy it. If not, go upstream and put the recorded call there."""
        key = _key(asked, self._matcher)
        if key is None:
            yield SharedResponse(set())
            return
        while True:
            shared, is_first = self._claim(key, asked.cell)
            if is_first:
                break
            if (pending := shared.pending) is not None:
                await asyncio.wrap_future(pending)
            if shared.call is not None:
                yield shared
                return
        own = SharedResponse(set())  # the others must not see the call before it is known to be a success
        try:
            yield own
        finally:
            self._publish(key, shared, own.call)

    def _claim(self, key: Hashable, cell: CellKey) -> tuple[SharedResponse, bool]:
        with self._lock:
            responses = self._responses.setdefault(key, [])
            for shared in responses:
                if cell not in shared.cells:
                    shared.cells.add(cell)
                    return shared, False
            pending: Future[None] = Future()
            pending.set_running_or_notify_cancel()  # so that a waiter's cancellation cannot cancel it
            responses.append(SharedResponse({cell}, pending=pending))
            return responses[-1], True

    def _publish(self, key: Hashable, shared: SharedResponse, call: Call | None) -> None:
        success = without_request(call) if call is not None and succeeded(call) else None
        with self._lock:
            shared.call = success
            if success is None:
                self._responses[key].remove(shared)
            pending, shared.pending = shared.pending, None
        if pending is not None:
            pending.set_result(None)
