"""A gain, or a change of gain, from per-task differences."""

import math

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from memtoll.analyzer.stats import Floats, Integers, Interval, Method, Z, intervals
from memtoll.analyzer.stats.signflip import sign_flip_test


class Estimate(Struct, frozen=True):
    """A mean with its interval and p. One cluster gives only the mean, and no tasks give nothing."""

    units: int
    mean: float | None = None
    interval: Interval | None = None
    p: float | None = None
    method: Method = "none"


def by_unit(values: Floats, clusters: ArrayLike | None) -> tuple[Floats, Integers]:
    """Each independent unit's sum of `values`, and its number of tasks."""
    if clusters is None:
        return values, np.ones(len(values), np.int64)
    _, members, sizes = np.unique(np.asarray(clusters), return_inverse=True, return_counts=True)
    return np.bincount(members, values).astype(np.float64), sizes


def mean_difference(differences: Floats) -> float:
    """The mean, rounded so that differences which cancel give exactly 0."""
    return round(math.fsum(differences.tolist()) / len(differences), 12) + 0.0


def paired_gain(
    differences: ArrayLike,
    clusters: ArrayLike | None = None,
    *,
    binary: bool = False,
    large: bool = False,
    bound: float = 1.0,
    bootstrap_seed: int | None = None,
    z: float | None = None,
) -> Estimate:
    """The mean of per-task differences, with its interval and sign-flip p.

    `clusters` gives each task's cluster. `binary` says that each side is one trial's pass or failure.
    `large` says that the clusters are large. `bound` is the largest possible difference: 1 for a gain,
    2 for a change of gain. `z` stands for 1.96 at a look of a sequential test, where no p is valid.
    """
    values = np.asarray(differences, np.float64)
    if not len(values):
        return Estimate(units=0)
    sums, sizes = by_unit(values, clusters)
    mean = mean_difference(values)
    if clusters is not None and len(sums) == 1:
        return Estimate(units=1, mean=mean)
    method: Method
    if bootstrap_seed is not None and z is None:
        method, interval = "bootstrap", intervals.bootstrap(sums, sizes, bootstrap_seed)
    elif binary and len(sums) == len(values):
        method = "tango"
        interval = intervals.tango(int((values > 0).sum()), int((values < 0).sum()), len(values), z or Z)
    elif large and len(sums) < len(values):
        method, interval = "cr2", intervals.cluster_robust(values, sums, sizes, bound, z or Z)
    else:
        method, interval = "adjusted-wald", intervals.adjusted_wald(sums, sizes, bound, z or Z)
    return Estimate(len(sums), mean, interval, None if z else sign_flip_test(sums), method)
