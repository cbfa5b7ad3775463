"""The binomial distribution, without `scipy.stats`, which is slow to load."""

import numpy as np
from scipy.special import gammaln, xlog1py, xlogy

from memtoll.analyzer.stats import Floats, Integers


def probabilities(counts: Integers, trials: int, chance: float) -> Floats:
    """The probability of each of `counts` successes."""
    ways = gammaln(trials + 1) - gammaln(counts + 1) - gammaln(trials - counts + 1)
    return np.asarray(np.exp(ways + xlogy(counts, chance) + xlog1py(trials - counts, -chance)), np.float64)
