"""What a number of tasks can detect.

For one trial of each task the figures are exact, for the sign test. `harm` is the share of tasks that go
against the gain, so a gain of 0.10 with a harm of 0.05 rescues 15% of the tasks and harms 5%.
"""

import math
from bisect import bisect_left
from functools import lru_cache

import numpy as np
from scipy.special import bdtr, ndtri, stdtrit

from memtoll.analyzer.stats import ALPHA, binomial

POWER = 0.8
MOST_TASKS = 10_000_000
_MOST_EXACT = 1000
"""With more tasks than this expected to differ, the normal curve is within 1% of the exact answer."""
_GAIN_STEPS = 1000


def power(tasks: int, gain: float, harm: float = 0.0, alpha: float = ALPHA) -> float:
    """The chance that the sign test finds the gain, in the right direction."""
    differ = min(gain + 2 * harm, 1.0)
    if differ <= 0:
        return 0.0
    reach = 7 * math.sqrt(tasks * differ * (1 - differ)) + 10  # all but 1e-10 of the probability
    differing = np.arange(max(int(tasks * differ - reach), 1), min(int(tasks * differ + reach), tasks) + 1)
    # The most harmed tasks that still reject: start above the normal curve's answer, and step down.
    most = np.maximum((differing + ndtri(alpha / 2) * np.sqrt(differing)) // 2 + 2, 0).astype(np.int64)
    most = np.minimum(most, differing)
    while (too_many := (most >= 0) & (2 * bdtr(np.maximum(most, 0), differing, 0.5) >= alpha)).any():
        most -= too_many
    rejects = np.where(most >= 0, bdtr(np.maximum(most, 0), differing, harm / differ), 0)
    return float(binomial.probabilities(differing, tasks, differ) @ rejects)


@lru_cache(maxsize=4096)
def tasks_needed(gain: float, harm: float = 0.0, alpha: float = ALPHA, target: float = POWER) -> int | None:
    """The fewest tasks that reach the target power. None if even `MOST_TASKS` do not."""
    if gain * MOST_TASKS < 1:
        return None
    differ = gain + 2 * harm
    spread = ndtri(1 - alpha / 2) * math.sqrt(differ) + ndtri(target) * math.sqrt(max(differ - gain**2, 0))
    approximate = math.ceil((spread / gain) ** 2 + 1.5 / gain)  # Connor (1987), allowing for discreteness
    if approximate * differ > _MOST_EXACT:
        return approximate if approximate <= MOST_TASKS else None
    enough = 8
    while power(enough, gain, harm, alpha) < target:
        if enough >= MOST_TASKS:
            return None
        enough = min(2 * enough, MOST_TASKS)
    return bisect_left(range(enough), True, key=lambda tasks: power(tasks, gain, harm, alpha) >= target)


@lru_cache(maxsize=4096)
def detectable_gain(
    tasks: int, harm: float = 0.0, alpha: float = ALPHA, target: float = POWER
) -> float | None:
    """The least gain that reaches the target power, to a tenth of a point. None if no gain does."""
    steps = range(math.floor(round((1 - 2 * harm) * _GAIN_STEPS, 6)) + 1)
    step = bisect_left(steps, True, key=lambda step: power(tasks, step / _GAIN_STEPS, harm, alpha) >= target)
    return step / _GAIN_STEPS if step < len(steps) else None


def fewest_units(alpha: float = ALPHA) -> int:
    """The fewest units with which a sign-flip test can reject, if they all agree."""
    return math.floor(1 - math.log2(alpha)) + 1


def errors_needed(alpha: float, freedom: float) -> float:
    """How many standard errors from 0 a gain must be, to be found with `POWER`."""
    return float(stdtrit(freedom, 1 - alpha / 2) + stdtrit(freedom, POWER))


def detectable_mean(
    units: int, error: float, alpha: float = ALPHA, freedom: float = math.inf
) -> float | None:
    """`detectable_gain` for trials, graded scores or clusters, from the standard error that was seen."""
    gain = errors_needed(alpha, freedom) * error
    return gain if gain <= 1 and units >= fewest_units(alpha) else None


def units_needed(
    gain: float, units: int, error: float, alpha: float = ALPHA, freedom: float = math.inf
) -> int | None:
    """`tasks_needed` for trials, graded scores or clusters. The degrees of freedom grow with the units."""

    def enough(more: int) -> bool:
        errors = errors_needed(alpha, freedom * (more - 1) / max(units - 1, 1))
        return more >= units * (errors * error / gain) ** 2

    needed = bisect_left(range(MOST_TASKS + 1), True, lo=fewest_units(alpha), key=enough)
    return needed if needed <= MOST_TASKS else None
