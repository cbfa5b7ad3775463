"""Whether a memory learns: success and cost against a task's position in its order."""

from collections.abc import Iterator, Sequence

import numpy as np

from memtoll.analyzer.report.data.grid import Mask
from memtoll.analyzer.report.data.loaded import CellPair, ReportData, mean
from memtoll.analyzer.report.gains.verdicts import adjusted_p
from memtoll.analyzer.report.repeats.episodes import RepeatedEpisodes
from memtoll.analyzer.report.repeats.model import AtPosition, Learning, LearningGap, LearningVerdict
from memtoll.analyzer.stats import ALPHA, Floats, Integers
from memtoll.analyzer.stats.repeats import FEWEST_REPEATS, Rise

_MOST_POINTS = 10
_LEAST_SOUGHT = 0.1
"""Orders are counted for the rise that was seen, or for this if that is less."""
_VERDICTS: dict[int, LearningVerdict] = {1: "learns", -1: "declines", 0: "inconclusive"}


class _Orders:
    """One comparison's episodes, indexed [order, task]."""

    def __init__(self, repeated: RepeatedEpisodes, pair: CellPair) -> None:
        self.repeated, self.pair = repeated, pair
        self._weights, self._trials = {pair[1]: 1, pair[0]: -1}, repeated.shared_trials(pair)
        self.position, length = (it[pair[1], self._trials] for it in (repeated.position, repeated.length))
        self.differences = repeated.differences(self._weights, slice(None))
        self.paired = np.isfinite(self.differences) & (length > 0)
        third = length // 3
        late = (third > 0) & (self.position >= length - third)
        is_scored = np.isfinite(repeated.scores[list(pair)]).any((0, 1))  # else it only teaches the memory
        self.thirds: Integers = (late.astype(np.int64) - (self.position < third)) * is_scored

    def rise_against(self, sign: int) -> Rise | None:
        """With every missing score set against a rise of that sign."""
        with_sign, against = (
            self.repeated.differences(self._weights, slice(None), it) for it in (sign, -sign)
        )
        filled = np.where(self.thirds > 0, against, np.where(self.thirds < 0, with_sign, self.differences))
        return Rise.of(filled, self.thirds)

    def gain_in(self, third: int) -> float:
        chosen = self.paired & (self.thirds == third)
        usable = np.all([(self.paired & (self.thirds == end)).any(1) for end in (-1, 1)], axis=0)
        return round(float(self.differences[usable].mean(1, where=chosen[usable]).mean()), 12)

    def positions(self) -> Iterator[AtPosition]:
        longest = int(self.position[self.paired].max()) + 1
        for span in np.array_split(np.arange(longest), min(longest, _MOST_POINTS)):
            chosen = self.paired & (self.position >= span[0]) & (self.position <= span[-1])
            if chosen.any():
                rates, costs = (
                    self._means(it, chosen)
                    for it in (self.repeated.scores, self.repeated.amounts["cost_usd"])
                )
                yield AtPosition(
                    first=int(span[0]) + 1,
                    last=int(span[-1]) + 1,
                    episodes=int(chosen.sum()),
                    arm_rate=rates[1] or 0.0,
                    baseline_rate=rates[0] or 0.0,
                    arm_cost_usd=costs[1],
                    baseline_cost_usd=costs[0],
                )

    def _means(self, values: Floats, chosen: Mask) -> list[float | None]:
        return [mean(values[cell, self._trials][chosen]) for cell in self.pair]


def _sign(rise: Rise | None, rivals: Sequence[float]) -> int:
    p = adjusted_p(rise.p, rivals) if rise else None
    return int(np.sign(rise.mean)) if rise and p is not None and p < ALPHA else 0


def measure_learning(data: ReportData, pairs: Sequence[CellPair]) -> Iterator[Learning]:
    """For each comparison whose arm has orders of three tasks or more. They are one family for Holm."""
    if not data.repeated:
        return
    ordered = [_Orders(data.repeated, pair) for pair in pairs if pair[1] in data.repeated.reordered]
    rises = {orders: rise for orders in ordered if (rise := Rise.of(orders.differences, orders.thirds))}
    for orders, rise in rises.items():
        rivals = [p for other, it in rises.items() if other is not orders and (p := it.p) is not None]
        yield _learning(data, orders, rise, rivals)


def _learning(data: ReportData, orders: _Orders, rise: Rise, rivals: Sequence[float]) -> Learning:
    base, arm = orders.pair
    sign = _sign(rise, rivals)
    gap: LearningGap | None = None
    if orders.repeated.ignored_order(arm):
        gap = "order-ignored"
    elif rise.orders < FEWEST_REPEATS:
        gap = "few-orders"
    elif sign and _sign(orders.rise_against(sign), rivals) != sign:
        gap = "missing-scores"
    sought = max(abs(rise.mean), _LEAST_SOUGHT) if gap == "few-orders" or not (gap or sign) else None
    return Learning(
        data.cells[arm].arm,
        data.cells[arm].factors,
        baseline=data.cells[base],
        orders=rise.orders,
        tasks=int(orders.paired.any(0).sum()),
        first_gain=orders.gain_in(-1),
        last_gain=orders.gain_in(1),
        rise=rise.mean,
        interval=rise.interval,
        p=rise.p,
        p_adjusted=adjusted_p(rise.p, rivals),
        verdict=_VERDICTS[0 if gap else sign],
        gap=gap,
        rise_sought=sought,
        orders_needed=rise.orders_needed(sought, ALPHA / (len(rivals) + 1)) if sought else None,
        positions=tuple(orders.positions()),
    )
