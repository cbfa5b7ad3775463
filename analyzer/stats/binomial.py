"""The binomial distribution, without `scipy.stats`, which is slow to load."""

import numpy as np

from memtoll.analyzer.stats import Floats, Integers
from memtoll.analyzer.stats.special import gammaln, xlog1py, xlogy


def probabilities(counts: Integers, trials: int, chance: float) -> Floats:
    """The probability of each of `counts` successes."""
    ways = gammaln(trials + 1) - gammaln(counts + 1) - gammaln(trials - counts + 1)
    return np.asarray(np.exp(ways + xlogy(counts, chance) + xlog1py(trials - counts, -chance)), np.float64)
