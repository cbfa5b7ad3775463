"""The spend cap.

A call is admitted with a reservation of more than it should cost. If that does not fit, it is held for the
calls in flight, in this process and in others. With none in flight, it is admitted if its likely cost fits,
and refused if not.

Invariants:
- Only spend refuses a call. Reservations only hold it.
- A call's reservation is in the store's ledger before the call is sent.
- While no call costs more than its reservation, spend passes the cap by less than the cost of one call.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from msgspec import Raw

from memtoll.proxy.accounting.meter import FIRST_CALL_USD, Meter, Quote
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.common.errors import Notice, TapeError
from memtoll.proxy.common.text import usd
from memtoll.proxy.server.refusal import TAPE_FAILED, Refusal, unpriced
from memtoll.proxy.server.spending import SpendCounter
from memtoll.proxy.store import Store
from memtoll.proxy.store.ledger import Tally
from memtoll.proxy.store.records import Call, RunStart

SPEND_CAP = "spend_cap"
"""The code of the refusal, and of the halt."""
FIRST_BILL_WAIT_S = 2.0
"""How long a request that may stand for a far longer prompt can hold others, for want of a first bill."""
_POLL_S = 0.05


@dataclass(eq=False, slots=True)
class Reservation:
    asked: Call
    quote: Quote
    prices: Prices
    tally: Tally
    is_admitted: bool | None = None
    """None while it is held."""
    decided: Future[None] | None = None
    reserved_usd: float = 0.0
    likely_usd: float = 0.0


class Budget:
    """What `runs` and their lineages have spent, and will. Several proxies may share it, on any threads.

    With no limit it only counts. `prices` come ahead of the prices that runs have or had. Its calls are also
    put down to `account`, and it counts every account that `counts`, even if their runs are forgotten.
    """

    def __init__(
        self,
        limit_usd: float | None,
        store: Store,
        runs: Iterable[str] = (),
        prices: Prices | None = None,
        *,
        account: str = "",
        counts: Callable[[str], bool] = lambda account: False,
    ) -> None:
        self.limit_usd = limit_usd
        self._account = account
        self._lock = threading.Lock()
        self._meter = Meter(prices or Prices())
        self._waiting: dict[Reservation, None] = {}
        self._in_flight: set[Reservation] = set()
        self._cautious: set[Reservation] = set()
        self._first_sent_at: dict[str | None, float] = {}
        self._tallies: dict[tuple[str, str], Tally] = {}
        try:
            self._spending = SpendCounter(store, self._meter, counts)
        except OSError as error:
            raise TapeError(_ledger_problem(error)) from error
        for run in runs:
            self._spending.include(self._spending.root_of(run))
        self._spending.notice_deaths()

    @property
    def spent_usd(self) -> float:
        return self._spending.spent_usd

    def warnings(self) -> list[Notice]:
        """Where the spend that it starts from is not simply what the tape shows."""
        with self._lock:
            self._spending.notice_deaths()
            missing, damage = self._spending.off_tape_usd, self._spending.damage
        texts = []
        if missing > 1e-9:
            texts.append(
                f"The cap counts {usd(missing)} for calls that are not on the tape: they were forgotten, "
                "lost to damage, or in flight when memtoll was killed. Reports leave them out."
            )
        if damage:
            texts.append(
                f"The segment {damage[0]} is damaged. If it was recorded with no cap, the cap cannot count "
                "the calls that it has lost. See `memtoll check`."
            )
        return [Notice(text) for text in texts if self.limit_usd is not None]

    @contextmanager
    def serving(self, start: RunStart) -> Iterator[None]:
        """For the life of the proxy that `start` describes."""
        with ExitStack() as held:
            try:
                held.enter_context(self._spending.ledger.running(start.id))
            except OSError as error:
                raise TapeError(_ledger_problem(error)) from error
            self.include(start, start.run)
            yield

    def includes(self, start: RunStart, run: str) -> bool:
        return (start.id, run) in self._tallies

    def include(self, start: RunStart, run: str) -> None:
        """Count a run that this proxy is about to send calls for. It may read the tape."""
        with self._lock:
            root = start.root if run == start.run else self._spending.root_of(run)
            self._spending.include(root)
            self._tallies[start.id, run] = self._spending.own_tally(start.id, run, root, self._account)

    def reserve(
        self, start: RunStart, asked: Call, prices: Prices, size: int, fields: dict[str, Raw] | None
    ) -> Reservation:
        """Put a call in line, or raise `Refusal`. Then `admit`, `wait`, and `settle` or `release` it."""
        quote = self._meter.quote(asked, prices, size, fields)
        if self.limit_usd is not None and not quote.is_priced:
            raise unpriced(quote.request.model, is_deferred=quote.is_deferred)
        reservation = Reservation(asked, quote, prices, self._tallies[start.id, asked.run])
        with self._lock:
            if quote.fee_usd == 0:  # a free call need not wait its turn
                self._admit(reservation, 0.0)
            else:
                self._waiting[reservation] = None
        return reservation

    def admit(self, reservations: Iterable[Reservation]) -> Refusal | None:
        """Admit what fits, and write the ledger once for all. Given a refusal, send none of them."""
        with self._lock:
            problem = self._decide()
            for reservation in reservations:
                if reservation.is_admitted is None:
                    reservation.decided = Future()
                    reservation.decided.set_running_or_notify_cancel()  # so that only `_decide` can end it
        if problem and self.limit_usd is not None:
            return Refusal(424, TAPE_FAILED, _ledger_problem(problem), halts=True)
        return None

    async def wait(self, reservation: Reservation, is_wanted: Callable[[], bool]) -> None:
        """Return once it is admitted or no longer wanted, or raise `Refusal`."""
        if reservation.decided:
            decided = asyncio.wrap_future(reservation.decided)
            while reservation.is_admitted is None and is_wanted():
                await asyncio.wait([decided], timeout=_POLL_S)
                with self._lock:  # another process may have made room
                    if next(iter(self._waiting), None) is reservation:
                        self._decide()
        if reservation.is_admitted is False:
            raise Refusal(
                402,
                SPEND_CAP,
                "The spend cap is reached. To go on, resume the run with a higher cap.",
                "max_spend",
                detail=f"The spend cap is reached: {usd(self.spent_usd)} is spent of "
                f"{usd(self.limit_usd or 0)}, and the next call would pass it.",
                halts=True,
            )

    def release(self, reservation: Reservation) -> None:
        """For a call that was not sent."""
        with self._lock:
            self._waiting.pop(reservation, None)
            if reservation.is_admitted:
                self._end(reservation)
                self._spending.changed(reservation.tally)
            self._decide()

    def settle(self, sent: Sequence[tuple[Reservation, Call]]) -> list[Exception]:
        """Charge calls that went upstream. One that raises is charged its reservation; return the errors."""
        errors = []
        with self._lock:
            surprising = set()  # models whose bill was their first, or more than was reserved
            for reservation, call in sent:
                is_first = not self._meter.has_billed(model := reservation.quote.request.model)
                try:
                    cost = self._meter.charge(call, reservation.prices, reservation.quote)
                except Exception as error:
                    cost = reservation.reserved_usd
                    errors.append(error)
                reservation.tally.calls += 1
                reservation.tally.spent_usd += cost
                self._end(reservation)
                if cost > reservation.reserved_usd or (is_first and self._meter.has_billed(model)):
                    surprising.add(model)
            for tally in {id(reservation.tally): reservation.tally for reservation, _ in sent}.values():
                self._spending.changed(tally)
            if surprising:
                self._reserve_again([it for it in self._in_flight if it.quote.request.model in surprising])
            self._decide()
        return errors

    def _end(self, reservation: Reservation) -> None:
        """The caller then gives its tally to `changed`."""
        self._in_flight.discard(reservation)
        self._cautious.discard(reservation)
        tally = reservation.tally
        tally.in_flight -= 1
        tally.reserved_usd -= reservation.reserved_usd
        tally.likely_usd -= reservation.likely_usd

    def _decide(self) -> OSError | None:
        """Admit or refuse held calls, first come first served. Return any failure of the ledger."""
        try:
            self._spending.lock()
        except OSError as error:
            self._decide_in_order()
            return error
        try:
            self._decide_in_order()
        except BaseException:
            with suppress(OSError):
                self._spending.commit()
            raise
        try:
            self._spending.commit()
        except OSError as error:
            return error
        return None

    def _decide_in_order(self) -> None:
        if self._cautious:
            self._reserve_again([each for each in self._cautious if not self._awaits_bill(each.quote)])
        while self._waiting:
            reservation = next(iter(self._waiting))
            amount = self._meter.reservation(reservation.quote)
            is_cautious = 0 < amount < FIRST_CALL_USD and self._awaits_bill(reservation.quote)
            if is_cautious:
                amount = FIRST_CALL_USD
            fits = self._fits(reservation, amount)
            if fits is None:
                return
            del self._waiting[reservation]
            if fits:
                self._admit(reservation, amount)
                if is_cautious:
                    self._cautious.add(reservation)
            reservation.is_admitted = fits
            if reservation.decided:
                reservation.decided.set_result(None)

    def _fits(self, reservation: Reservation, amount: float) -> bool | None:
        """None if that depends on the calls in flight."""
        spending, limit = self._spending, self.limit_usd
        if limit is None or not amount or spending.spent_usd + spending.reserved_usd + amount <= limit:
            return True
        spending.notice_deaths()
        room = limit - spending.spent_usd
        if room <= 0:
            return False
        if spending.in_flight:
            return None
        return self._meter.likely_cost(reservation.quote, reservation.asked) <= room * (1 + 1e-9)

    def _admit(self, reservation: Reservation, amount: float) -> None:
        reservation.is_admitted = True
        reservation.reserved_usd = amount
        reservation.likely_usd = self._meter.usual_cost(reservation.quote)
        self._in_flight.add(reservation)
        tally = reservation.tally
        tally.in_flight += 1
        tally.reserved_usd += reservation.reserved_usd
        tally.likely_usd += reservation.likely_usd
        self._spending.changed(tally)

    def _awaits_bill(self, quote: Quote) -> bool:
        model = quote.request.model
        if not quote.may_stand_for_more or self._meter.has_billed(model):
            return False
        now = time.monotonic()
        return now - self._first_sent_at.setdefault(model, now) < FIRST_BILL_WAIT_S

    def _reserve_again(self, in_flight: list[Reservation]) -> None:
        """Have these calls reserve what they would if they were admitted now."""
        for reservation in in_flight:
            self._cautious.discard(reservation)
            amount = self._meter.reservation(reservation.quote)
            reservation.tally.reserved_usd += amount - reservation.reserved_usd
            reservation.reserved_usd = amount
            self._spending.changed(reservation.tally)


def _ledger_problem(error: OSError) -> str:
    return (
        f"Cannot write the store's ledger of spend: {error.strerror}. Free some space or repair the folder."
    )
