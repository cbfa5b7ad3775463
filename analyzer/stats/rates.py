"""One cell's success rate."""

import math

import numpy as np
from scipy.special import betaincinv

from memtoll.analyzer.stats import ALPHA, Integers, Interval, Z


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
