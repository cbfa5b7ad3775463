"""Intervals for a mean paired difference.

A unit is a task or a cluster of tasks: `sums` holds each unit's summed differences, `sizes` its tasks.
"""

import math
from functools import lru_cache

import numpy as np
from scipy.special import ndtr, stdtrit

from memtoll.analyzer.stats import ALPHA, Floats, Integers, Interval, Z

LARGE_CLUSTER = 20
"""From this many tasks in the average cluster, `cluster_robust` is used."""
RESAMPLES = 10_000
_DRAWS_AT_ONCE = 2_000_000


@lru_cache(maxsize=4096)
def tango(rescued: int, harmed: int, n: int, z: float = Z) -> Interval:
    """Tango's (1998) score interval for the difference of two paired proportions."""
    return -_tango_upper(harmed, rescued, n, z), _tango_upper(rescued, harmed, n, z)


def _tango_upper(rescued: int, harmed: int, n: int, z: float) -> float:
    inside, outside = (rescued - harmed) / n, 1.0
    for _ in range(52):
        gain = (inside + outside) / 2
        # The likeliest rate of harm, given this gain, is the larger root of a quadratic.
        slope = (2 * n - rescued + harmed) * gain - rescued - harmed
        harm = (math.sqrt(max(slope**2 + 8 * n * harmed * gain * (1 - gain), 0)) - slope) / (4 * n)
        variance = n * (2 * harm + gain * (1 - gain))
        if (rescued - harmed - n * gain) ** 2 <= z**2 * variance:
            inside = gain
        else:
            outside = gain
    return inside


def adjusted_mean(sums: Floats, sizes: Integers, bound: float) -> tuple[float, float]:
    """The mean and its standard error, after adding one unit at each of the extremes, -bound and +bound."""
    added = float(np.square(sizes).sum() / sizes.sum())  # the size of the unit that the average task is in
    all_sums = np.append(sums, [-bound * added, bound * added])
    all_sizes = np.append(sizes, [added, added])
    tasks = int(sizes.sum()) + 2 * added
    mean = math.fsum(sums.tolist()) / tasks
    return mean, math.sqrt(math.fsum(np.square(all_sums - mean * all_sizes).tolist())) / tasks


def adjusted_wald(sums: Floats, sizes: Integers, bound: float, z: float = Z) -> Interval:
    """Bonett and Price's (2012) interval for passes and failures, extended to any bounded differences."""
    mean, error = adjusted_mean(sums, sizes, bound)
    return max(mean - z * error, -bound), min(mean + z * error, bound)


def cluster_error(values: Floats, sums: Floats, sizes: Integers, bound: float) -> tuple[float, float]:
    """The mean's CR2 standard error, and Bell and McCaffrey's (2002) degrees of freedom.

    It is never less than the adjusted error of the tasks' own `values`: a few clusters may agree by chance.
    """
    shares = sizes / len(values)
    residuals = (sums - sizes * math.fsum(values.tolist()) / len(values)) / len(values)
    error = math.sqrt(math.fsum((residuals**2 / (1 - shares)).tolist()))
    _, least = adjusted_mean(values, np.ones(len(values), np.int64), bound)
    # tr(A)² / ΣA², where A has the shares on its diagonal and -√(u_i u_j) off it.
    u = shares**2 / (1 - shares)
    return max(error, least), float(1 / (np.square(shares).sum() + u.sum() ** 2 - np.square(u).sum()))


def cluster_robust(values: Floats, sums: Floats, sizes: Integers, bound: float, z: float = Z) -> Interval:
    """Student's interval on `cluster_error`, for two or more large clusters."""
    mean = math.fsum(values.tolist()) / len(values)
    error, freedom = cluster_error(values, sums, sizes, bound)
    half = float(stdtrit(freedom, float(ndtr(z)))) * error
    return max(mean - half, -bound), min(mean + half, bound)


def bootstrap(sums: Floats, sizes: Integers, seed: int) -> Interval:
    """The paired percentile bootstrap. Equal units are drawn together, so their order cannot matter."""
    kinds, counts = np.unique(np.column_stack([sums.round(12), sizes]), axis=0, return_counts=True)
    generator = np.random.default_rng(seed)
    batch = max(_DRAWS_AT_ONCE // len(kinds), 1)
    totals = np.concatenate(
        [
            generator.multinomial(len(sums), counts / len(sums), min(batch, RESAMPLES - done)) @ kinds
            for done in range(0, RESAMPLES, batch)
        ]
    )
    low, high = np.quantile(totals[:, 0] / totals[:, 1], [ALPHA / 2, 1 - ALPHA / 2])
    return float(low), float(high)
