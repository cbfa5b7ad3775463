"""One cell's success rate."""

import math

import numpy as np
from scipy.special import betaincinv

from memtoll.analyzer.stats import ALPHA, Floats, Integers, Interval, Z
from memtoll.analyzer.stats.intervals import cluster_robust


def wilson(successes: float, n: float) -> Interval:
    """Wilson's score interval. `successes` may be a sum of per-task means."""
    centre = successes + Z**2 / 2
    half = Z * math.sqrt(max(successes * (n - successes), 0) / n + Z**2 / 4)
    low = 0.0 if successes <= 0 else (centre - half) / (n + Z**2)
    high = 1.0 if successes >= n else (centre + half) / (n + Z**2)
    return low, high


def clopper_pearson(events: int, n: int, alpha: float = ALPHA) -> Interval:
    """The exact binomial interval, used to bound the rate of a rare event: 0 of 6 allows up to 46%."""
    low = betaincinv(events, n - events + 1, alpha / 2) if events else 0.0
    high = betaincinv(events + 1, n - events, 1 - alpha / 2) if events < n else 1.0
    return float(low), float(high)


def effective_units(sizes: Integers) -> float:
    """Kish's effective sample size, for clusters of these sizes whose tasks are perfectly correlated."""
    return float(sizes.sum() ** 2 / np.square(sizes).sum())


def clustered_rate(values: Floats, sums: Floats, sizes: Integers) -> Interval:
    """The interval for a mean of values from 0 to 1, in large clusters."""
    low, high = cluster_robust(values - 0.5, sums - sizes / 2, sizes, bound=0.5)
    return low + 0.5, high + 0.5


def flip_rate(successes: Integers, trials: Integers) -> float | None:
    """The chance that a task passes one trial and fails the next, over the tasks that have two."""
    successes, trials = successes[trials > 1], trials[trials > 1]
    chances = successes * (trials - successes) / (trials * (trials - 1))
    return math.fsum(chances) / len(chances) if len(chances) else None


def pass_hat_k(successes: Integers, trials: Integers) -> dict[int, float]:
    """For each k, the mean of C(successes, k) / C(trials, k) over the tasks that have k trials."""
    means = {}
    chance = np.ones(len(trials))
    for k in range(1, int(trials.max(initial=0)) + 1):
        enough = trials >= k
        successes, trials, chance = successes[enough], trials[enough], chance[enough]
        chance = chance * np.maximum(successes - k + 1, 0) / (trials - k + 1)
        means[k] = math.fsum(chance) / len(chance)
    return means
