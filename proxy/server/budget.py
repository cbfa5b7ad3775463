"""The spend cap.

A call is admitted with a reservation of the most that it should cost. If that does not fit, it waits for
the calls in flight. With none in flight, it is admitted if its likely cost fits, and refused if not.

Invariants:
- Only real spend refuses a call. Reservations only make it wait.
- While no call costs more than its reservation, spend passes the cap by less than the cost of one call.
"""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterable
from concurrent.futures import Future
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from memtoll.proxy.accounting.call import price_of, read_call
from memtoll.proxy.accounting.tokens import rough_count
from memtoll.proxy.accounting.user_prices import Price, Prices
from memtoll.proxy.common.text import usd
from memtoll.proxy.server.refusal import Refusal
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import Call
from memtoll.proxy.store.runs import calls_of, recording_runs
from memtoll.proxy.wire.apis import runs_no_model
from memtoll.proxy.wire.types import Request, Usage

SPEND_CAP = "spend_cap"
"""The code of the refusal, and of the halt."""
ASSUMED_OUTPUT_TOKENS = 4096
"""Reserved for a request that sets no limit."""
FIRST_CALL_MARGIN = 16
"""Until a model has been billed once, nothing shows what its gateway adds: prompts, searches, reasoning."""
FIRST_CALL_MIN_USD = 1.0
"""A short request may stand for a long prompt, which the gateway keeps or fetches."""
_TOKENS_PER_ATTACHMENT = 2000


def _rough_prompt_tokens(request: Request) -> int:
    return sum(
        rough_count(message.text) + sum(rough_count(call.arguments) for call in message.tool_calls)
        for message in request.messages
    )


@dataclass
class _ModelCosts:
    """What one model's calls have cost so far."""

    calls: int = 0
    output_tokens: int = 0
    highest_usd: float = 0.0


@dataclass(eq=False)
class Reservation:
    request: Request
    size: int
    """The request's bytes, which no count of its tokens can exceed."""
    price: Price | None
    held_usd: float = 0.0
    decided: Future[bool] = field(default_factory=Future)
    call: Call | None = None
    """Put the recorded call here, to have it charged."""


class Budget:
    """What `runs` and their lineages have spent, and will. Several proxies may share it, on any threads.

    With no limit it only counts. `prices` price earlier calls, ahead of the prices that their runs had.
    """

    def __init__(
        self, limit_usd: float | None, store: Store, runs: Iterable[str] = (), prices: Prices | None = None
    ) -> None:
        self.limit_usd = limit_usd
        self.spent_usd = 0.0
        self._store = store
        self._prices = prices or Prices()
        self._lock = threading.Lock()
        self._including = threading.Lock()
        self.counted_runs: set[str] = set()
        self._costs_by_model: dict[str | None, _ModelCosts] = {}
        self._in_flight: set[Reservation] = set()
        self._held_usd = 0.0
        self._waiting: dict[Reservation, None] = {}
        self.include(runs)

    def include(self, runs: Iterable[str]) -> None:
        """Add what the tape says that these runs spent. Call it before a run's first reservation."""
        with self._including:
            for run in recording_runs(self._store, runs):
                if run not in self.counted_runs:
                    start_id, recorded = None, Prices()
                    for start, call in calls_of(self._store, run):
                        if start.id != start_id:
                            start_id, recorded = start.id, Prices.loads(start.prices)
                        self._charge(call, recorded, self._prices)
                    self.counted_runs.add(run)

    def _charge(self, call: Call, prices: Prices, overrides: Prices) -> None:
        if call.origin != "upstream" or not (reading := read_call(call)).billable:
            return
        price = overrides.own(reading.model, reading.request.model) or price_of(call, reading, prices)
        if price is None:
            return
        # A call that broke off with nothing to show may still have been billed for its prompt.
        usage = reading.usage or Usage(input_tokens=_rough_prompt_tokens(reading.request), output_tokens=0)
        cost = price.cost(usage)
        with self._lock:
            self.spent_usd += cost
            if reading.usage:
                earlier = self._costs_by_model.setdefault(reading.request.model, _ModelCosts())
                earlier.calls += 1
                earlier.output_tokens += usage.output_tokens
                earlier.highest_usd = max(earlier.highest_usd, cost)

    @asynccontextmanager
    async def reserve(self, asked: Call, size: int, prices: Prices) -> AsyncIterator[Reservation]:
        """Wait for room, or raise `Refusal`. `size` is the decoded request's length."""
        reading = read_call(asked)
        price = None if reading.api == "other" else price_of(asked, reading, prices)
        reservation = Reservation(reading.request, size, price)
        try:
            if self.limit_usd is not None and (
                reading.api != "other" or not runs_no_model(asked.method, asked.path)
            ):
                if price is None and reading.api != "other":
                    raise _unpriced(reading.request.model)
                await self._admit(reservation, self.limit_usd)
            yield reservation
        finally:
            self._release(reservation, prices)

    async def _admit(self, reservation: Reservation, limit: float) -> None:
        reservation.decided.set_running_or_notify_cancel()  # so that only `_decide` can end it
        with self._lock:
            self._waiting[reservation] = None
            self._decide(limit)
        decided = reservation.decided
        if not (decided.result() if decided.done() else await asyncio.wrap_future(decided)):
            raise Refusal(
                402,
                SPEND_CAP,
                "The spend cap is reached. To go on, resume the run with a higher cap.",
                "max_spend",
                detail=f"The spend cap is reached: {usd(self.spent_usd)} is spent of {usd(limit)}, "
                "and the next call would pass it.",
                halts=True,
            )

    def _release(self, reservation: Reservation, prices: Prices) -> None:
        try:
            if reservation.call is not None:
                self._charge(reservation.call, prices, prices)
        finally:
            with self._lock:
                self._waiting.pop(reservation, None)
                self._in_flight.discard(reservation)
                self._held_usd = self._held_usd - reservation.held_usd if self._in_flight else 0.0
                if self.limit_usd is not None:
                    self._decide(self.limit_usd)

    def _decide(self, limit: float) -> None:
        """Admit or refuse waiting calls, first come first served."""
        while self._waiting:
            reservation = next(iter(self._waiting))
            earlier = self._costs_by_model.get(reservation.request.model)
            maximum = _maximum_cost(reservation, earlier)
            room = limit - self.spent_usd
            if room <= 0:
                admitted = maximum == 0 and reservation.price is not None  # a free model
            elif self._held_usd + maximum <= room:
                admitted = True
            elif self._in_flight:
                return
            else:
                admitted = _likely_cost(reservation, earlier) <= room * (1 + 1e-9)
            del self._waiting[reservation]
            if admitted:
                reservation.held_usd = maximum
                self._held_usd += maximum
                self._in_flight.add(reservation)
            reservation.decided.set_result(admitted)


def _maximum_cost(reservation: Reservation, earlier: _ModelCosts | None) -> float:
    request = reservation.request
    if reservation.price is None:
        return earlier.highest_usd if earlier else 0.0
    attachments = sum(message.attachments for message in request.messages)
    prompt = reservation.size + attachments * _TOKENS_PER_ATTACHMENT
    choices = request.params.get("n")
    output = (request.max_output_tokens or ASSUMED_OUTPUT_TOKENS) * (
        min(max(choices, 1), 128) if isinstance(choices, int) else 1
    )
    bound = reservation.price.cost(Usage(input_tokens=prompt, output_tokens=output))
    if earlier:
        return max(bound, earlier.highest_usd)
    return max(bound * FIRST_CALL_MARGIN, FIRST_CALL_MIN_USD) if bound else 0.0


def _likely_cost(reservation: Reservation, earlier: _ModelCosts | None) -> float:
    if reservation.price is None:
        return 0.0
    usual = earlier.output_tokens // earlier.calls if earlier else 0
    output = min(usual, reservation.request.max_output_tokens or usual)
    prompt = _rough_prompt_tokens(reservation.request)
    return reservation.price.cost(Usage(input_tokens=prompt, output_tokens=output))


def _unpriced(model: str | None) -> Refusal:
    name = f"The model {model[:100]!r}" if model else "A request that names no model"
    problem = "has no price, so the spend cap cannot hold. Give it one, in USD per million tokens."
    return Refusal(
        402,
        "unpriced_model",
        f"This model {problem}",
        "price",
        "prices",
        detail=f"{name} {problem}",
        halts=True,
    )
