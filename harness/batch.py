"""Sending a list of memtoll's own calls through a proxy: in parallel, under a cap, and with a free resume.

Invariants:
- A batch is one lineage. Sent again under its run's name, what was answered is replayed and not paid for.
- The cap counts the whole lineage.
- A call that fails, or is never sent, has no result. It is never taken for an answer.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from memtoll.harness.ownwork.agents.gateway import CallFailed, Gateway, connect
from memtoll.harness.wrap.signals import stop_signals
from memtoll.proxy.common.errors import Notice
from memtoll.proxy.server.budget import Budget
from memtoll.proxy.server.config import ProxyConfig
from memtoll.proxy.server.refusal import print_notice
from memtoll.proxy.server.replay.copies import succeeded
from memtoll.proxy.server.start import start_proxy, take_back
from memtoll.proxy.server.summary import ProxySummary
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import Call
from memtoll.proxy.store.runs import calls_of, read_run, recording_runs

Item = TypeVar("Item")
Result = TypeVar("Result")

WORKERS = 8
KEY_VARIABLE = "OPENAI_API_KEY"
# A wrong key or a dead gateway fails every call alike, and there is no point in trying them all.
_FAILURES_IN_A_ROW = 10
_POLL_S = 0.1


@dataclass(frozen=True)
class Batch(Generic[Result]):
    results: dict[int, Result]
    failures: dict[int, CallFailed]
    """Both are by the item's position. An item in neither was not tried, or was cut off by the stop."""
    stopped: Notice | None
    """Why it ended early: the proxy's halt, such as `spend_cap`, or `interrupted`, or `gateway_failing`."""
    summary: ProxySummary
    spent_usd: float
    """By the whole lineage, on calls whose price is known."""


def answered_calls(store: Store, run: str) -> Iterator[Call]:
    """The calls of a batch that need not be paid for again, for a dry run to leave out."""
    for name in recording_runs(store, [run]):
        yield from (call for _, call in calls_of(store, name) if call.is_original and succeeded(call))


def send_batch(
    config: ProxyConfig,
    items: Sequence[Item],
    send: Callable[[Gateway, Item], Result],
    *,
    workers: int = WORKERS,
    progress: Callable[[int, int, Budget], None] = lambda done, total, budget: None,
    notify: Callable[[Notice], None] = print_notice,
) -> Batch[Result]:
    """Call `send` for each item, on `workers` threads. `config.run` names the batch.

    `send` calls the gateway, or any client at its `proxy_url`, and raises `CallFailed` if it gets no answer.
    """
    assert config.run is not None
    take_back(config.store, notify)
    budget = Budget(config.max_spend, config.store, [config.run], config.prices)
    for warning in budget.warnings():
        notify(warning)
    if read_run(config.store, config.run):
        config = replace(config, replay=config.run, on_miss="record")
    results: dict[int, Result] = {}
    failures: dict[int, CallFailed] = {}
    reasons: list[Notice] = []
    stop, in_a_row = threading.Event(), 0

    def end(reason: Notice) -> None:
        reasons.append(reason)
        stop.set()

    def attempt(position: int) -> None:
        nonlocal in_a_row
        if stop.is_set() or proxy.halted.is_set():
            return
        try:
            results[position], in_a_row = send(gateway, items[position]), 0
        except CallFailed as failure:
            if stop.is_set() or proxy.halted.is_set():
                return
            failures[position] = failure
            in_a_row = 0 if failure.this_task_only else in_a_row + 1
            if in_a_row >= _FAILURES_IN_A_ROW:
                end(Notice(f"{in_a_row} calls in a row got no answer. {failure}", code="gateway_failing"))

    key = os.environ.get(KEY_VARIABLE, "").strip() or "no-key"
    with (
        start_proxy(config, budget, notify=notify) as proxy,
        stop_signals(lambda: end(Notice("Interrupted.", code="interrupted")), lambda: proxy.stop(0)),
        connect(proxy.url, key, False, config.timeout_s, stop) as gateway,
        ThreadPoolExecutor(workers) as pool,
    ):
        try:
            for future in [pool.submit(attempt, position) for position in range(len(items))]:
                while wait([future], _POLL_S).not_done:  # a signal is handled only when this thread wakes
                    pass
                future.result()
                progress(len(results) + len(failures), len(items), budget)
        finally:
            stop.set()
    return Batch(
        results, failures, proxy.halt or next(iter(reasons), None), proxy.summary(), budget.spent_usd
    )
