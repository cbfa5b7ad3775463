"""Inference when the same tasks are run in several orders, or against several builds of a memory.

An order can be lucky for all of its tasks at once, and a task can be easy in every order. So both are
sampled. `values` is indexed [repeat, task], where a repeat is an order or a build.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace
from scipy.special import ndtr, stdtr, stdtrit

from memtoll.analyzer.stats import ALPHA, Floats, Integers, Interval, Z
from memtoll.analyzer.stats.paired import Estimate, by_unit
from memtoll.analyzer.stats.power import errors_needed

FEWEST_REPEATS = 3
"""With fewer there is no verdict."""
_MOST_REPEATS = 10_000


@dataclass(frozen=True)
class Crossed:
    """The variance of a grand mean: the part from the repeats, and the further part from the tasks."""

    repeats: int
    units: int
    from_repeats: float
    from_units: float

    @classmethod
    def of(cls, values: Floats, clusters: Integers | None = None) -> "Crossed | None":
        """None without two repeats and two units. A cluster counts by the sum of its tasks' deviations."""
        if len(values) < 2 or values.shape[1] < 2:
            return None
        deviations = np.array([by_unit(row, clusters)[0] for row in values - values.mean()])
        repeats, units = deviations.shape
        if units < 2:
            return None
        deviations *= units / values.shape[1]
        of_repeats, of_units = deviations.mean(1), deviations.mean(0)
        residuals = np.square(deviations - of_repeats[:, None] - of_units).sum()
        noise = residuals / ((repeats - 1) * (units - 1) * repeats * units)  # both sets of means hold it
        from_units = max(of_units.var(ddof=1) / units - noise, 0)
        return cls(repeats, units, float(of_repeats.var(ddof=1) / repeats), float(from_units))

    def _span(self, multiplier: Callable[[int], float], repeats: int) -> float:
        between = multiplier(repeats - 1) ** 2 * self.from_repeats * self.repeats / repeats
        return math.sqrt(between + multiplier(self.units - 1) ** 2 * self.from_units)

    def margin(self, alpha: float = ALPHA) -> float:
        """Half the interval. Each part has Student's multiplier for its own degrees of freedom."""
        return self._span(lambda freedom: float(stdtrit(freedom, 1 - alpha / 2)), self.repeats)

    def p(self, mean: float) -> float:
        """The level at which the interval around `mean` just reaches 0."""
        low, high = math.log(1e-12), 0.0
        for _ in range(48):
            middle = (low + high) / 2
            low, high = (low, middle) if self.margin(math.exp(middle)) < abs(mean) else (middle, high)
        return math.exp(high)

    def repeats_needed(self, gain: float, alpha: float) -> int | None:
        """In all, to find `gain` on these tasks with `POWER`. None: no number of them would."""
        return _least(lambda more: self._span(lambda df: errors_needed(alpha, df), more) < gain, self.repeats)


def _least(is_enough: Callable[[int], bool], done: int) -> int | None:
    found = bisect_left(range(_MOST_REPEATS + 1), True, lo=max(done + 1, FEWEST_REPEATS), key=is_enough)
    return found if found <= _MOST_REPEATS else None


def widened(interval: Interval, mean: float, crossed: Crossed | None, limits: Interval) -> Interval:
    """The interval that counts repeats and tasks alike, and is nowhere narrower than that of the tasks alone.

    A few repeats may agree by chance, and a few tasks may hide a rare kind.
    """
    half = crossed.margin() if crossed else 0.0
    return min(interval[0], max(mean - half, limits[0])), max(interval[1], min(mean + half, limits[1]))


def counting_repeats(estimate: Estimate, crossed: Crossed | None, bound: float) -> Estimate:
    """The tasks' own `estimate`, with the wider interval and the larger p."""
    if crossed is None or estimate.mean is None or estimate.interval is None or estimate.p is None:
        return estimate
    interval = widened(estimate.interval, estimate.mean, crossed, (-bound, bound))
    return replace(estimate, interval=interval, p=max(estimate.p, crossed.p(estimate.mean)), method="crossed")


@dataclass(frozen=True)
class Rise:
    """How much higher the differences are late in an order than early in it."""

    orders: int
    mean: float
    spread: float
    """The standard deviation of the orders' rises."""
    chance_spread: float
    """What it would be if position did not matter. A few orders may agree by chance, so this is a floor."""

    @classmethod
    def of(cls, values: Floats, thirds: Integers) -> "Rise | None":
        """`thirds` is -1 in the first third of an order, 1 in its last, else 0. NaN is left out."""
        known = np.isfinite(values)
        early, late = ((known & (thirds == end)) for end in (-1, 1))
        usable = early.any(1) & late.any(1)
        if not usable.any():
            return None
        values, early, late = values[usable], early[usable], late[usable]
        rises = values.mean(1, where=late) - values.mean(1, where=early)
        seen = values[known[usable]]
        variance = (np.square(seen - seen.mean()).sum() + 2) / (len(seen) + 2)  # as in `adjusted_mean`
        chance = math.sqrt(variance * (1 / early.sum(1) + 1 / late.sum(1)).mean())
        spread = float(rises.std(ddof=1)) if len(rises) > 1 else 0.0
        return cls(len(rises), round(float(rises.mean()), 12) + 0.0, spread, chance)

    @property
    def interval(self) -> Interval | None:
        if self.orders < 2:
            return None
        students = float(stdtrit(self.orders - 1, 1 - ALPHA / 2)) * self.spread
        half = max(students, Z * self.chance_spread) / math.sqrt(self.orders)
        return max(self.mean - half, -2.0), min(self.mean + half, 2.0)

    @property
    def p(self) -> float | None:
        if self.orders < 2:
            return None
        size = -abs(self.mean) * math.sqrt(self.orders)
        students = stdtr(self.orders - 1, size / self.spread) if self.spread else 0.0
        return 2 * float(max(students, ndtr(size / self.chance_spread)))

    def orders_needed(self, rise: float, alpha: float) -> int | None:
        """In all, to find `rise` with `POWER`."""
        spread = max(self.spread, self.chance_spread)
        return _least(
            lambda more: errors_needed(alpha, more - 1) * spread < rise * math.sqrt(more), self.orders
        )
