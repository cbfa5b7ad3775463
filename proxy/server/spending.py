"""What some runs have spent and have in flight, in every process: the tape and the ledger, reconciled.

For each proxy and run, the tape decides if it has every call that the ledger counts, so that a corrected
price applies. Otherwise the ledger does: the tape has been damaged or forgotten, or is still being written.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from memtoll.proxy.accounting.meter import Meter
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.store import Store
from memtoll.proxy.store.folder import SegmentReader, run_key
from memtoll.proxy.store.ledger import Ledger, Tally
from memtoll.proxy.store.records import Call, RunStart
from memtoll.proxy.store.runs import Run, lineages, read_runs

_Key = tuple[str, str]
"""A proxy's id, and a run's key."""


@dataclass
class _Taped:
    calls: int = 0
    usd: float = 0.0


class _Share(NamedTuple):
    """What one proxy and run add to the totals."""

    spent_usd: float = 0.0
    reserved_usd: float = 0.0
    in_flight: int = 0


class SpendCounter:
    """It counts the lineages that are included, and the accounts that `counts`. Not for several threads."""

    def __init__(self, store: Store, meter: Meter, counts: Callable[[str], bool]) -> None:
        self.spent_usd = self.reserved_usd = 0.0
        self.in_flight = 0
        self.damage: list[str] = []
        self.ledger = Ledger(store)
        self._meter, self._counts = meter, counts
        self._runs = read_runs(store, unreadable=True)  # once: what is recorded later is in the ledger
        self._lineages = lineages(run for run in self._runs.values() if run.starts)
        self._included: set[str] = set()
        self._by_lineage: dict[str, set[_Key]] = defaultdict(set)
        self._taped: dict[_Key, _Taped] = {}
        self._shares: dict[_Key, _Share] = {}
        self._own: dict[_Key, Tally] = {}
        self._unwritten: dict[_Key, Tally] = {}
        self._others_in_flight: set[_Key] = set()
        self._ended: set[str] = set()
        self._take_in(self.ledger.read())

    def root_of(self, run: str) -> str:
        return self._runs[run].root if run in self._runs and self._runs[run].starts else run

    def include(self, root: str) -> None:
        """Count the lineage that `root` begins."""
        if (lineage := run_key(root)) in self._included:
            return
        self._included.add(lineage)
        for name in self._lineages[root].recording_runs if root in self._lineages else [root]:
            if run := self._runs.get(name) or self._runs.get(run_key(name)):
                self._read_tape(run)
        for key in self._by_lineage[lineage]:
            self._count(key)

    def _read_tape(self, run: Run) -> None:
        keys = set()
        for segment in run.segments:
            taped, prices = _Taped(), Prices()
            for record in (reader := SegmentReader(segment)):
                if isinstance(record, RunStart):
                    keys.add(key := (record.id.removesuffix(run.key), run.key))
                    taped, prices = self._taped.setdefault(key, _Taped()), Prices.loads(record.prices)
                elif isinstance(record, Call) and record.origin == "upstream":
                    taped.calls += 1
                    taped.usd += self._meter.charge(record, prices)
            if reader.state == "damaged":
                self.damage.append(segment.path.name)
        for key in keys:
            self._count(key)

    def _tally(self, key: _Key) -> Tally | None:
        return self._own.get(key) or self.ledger.tallies.get(key)

    def _share(self, key: _Key) -> _Share:
        tally, taped = self._tally(key), self._taped.get(key)
        if tally is None:
            return _Share(taped.usd if taped else 0.0)
        spent, unseen = tally.spent_usd, tally.in_flight
        if taped and taped.calls >= tally.calls:
            spent, unseen = taped.usd, max(unseen - (taped.calls - tally.calls), 0)
        if tally.proxy in self._ended:  # it was killed, and its calls in flight were billed all the same
            return _Share(spent + (tally.likely_usd * unseen / tally.in_flight if unseen else 0.0))
        return _Share(spent, tally.reserved_usd, tally.in_flight)

    def _count(self, key: _Key) -> None:
        old = self._shares.get(key) or _Share()
        self._shares[key] = new = self._share(key)
        self.spent_usd += new.spent_usd - old.spent_usd
        self.in_flight += new.in_flight - old.in_flight
        self.reserved_usd = self.reserved_usd + new.reserved_usd - old.reserved_usd if self.in_flight else 0.0
        if new.in_flight and key not in self._own:
            self._others_in_flight.add(key)
        else:
            self._others_in_flight.discard(key)

    def notice_deaths(self) -> None:
        """Stop waiting for the calls of proxies that were killed."""
        for key in list(self._others_in_flight):
            if not self.ledger.is_running(key[0]):
                self._ended.add(key[0])
                self._count(key)

    @property
    def off_tape_usd(self) -> float:
        """What ended proxies spent on calls that the tape lacks."""
        return sum(
            share.spent_usd - (self._taped[key].usd if key in self._taped else 0.0)
            for key, share in self._shares.items()
            if key not in self._own and not self.ledger.is_running(key[0])
        )

    def own_tally(self, proxy: str, run: str, root: str, account: str) -> Tally:
        """For this process to change, and then give to `changed`."""
        tally = Tally(proxy, run_key(run), run_key(root), account)
        return self._own.setdefault((proxy, tally.run), tally)

    def changed(self, tally: Tally) -> None:
        self._unwritten[key := (tally.proxy, tally.run)] = tally
        self._count(key)

    def lock(self) -> None:
        """Take in other processes' changes, and shut them out until `commit`. Raises `OSError`."""
        self._take_in(self.ledger.lock())

    def _take_in(self, tallies: Iterable[Tally]) -> None:
        for tally in tallies:
            self._by_lineage[tally.lineage].add(key := (tally.proxy, tally.run))
            if tally.lineage in self._included or self._counts(tally.account):
                self._count(key)

    def commit(self) -> None:
        """Raises `OSError`. What could not be written is written by the next."""
        try:
            if self._unwritten:
                self.ledger.write(list(self._unwritten.values()))
                self._unwritten.clear()
        finally:
            self.ledger.unlock()
