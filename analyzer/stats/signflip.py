"""The sign-flip test: if memory does nothing, each unit's difference is as likely to have the other sign.

The p-value is exact when the differences lie on a lattice, as those of passes, trials and rounded scores do.
Others are rounded onto a fine one. Only beyond `_MOST_ROUNDED` differences is the normal curve used.
"""

import math
from fractions import Fraction

import numpy as np
from scipy.special import bdtr, ndtr

from memtoll.analyzer.stats import Floats, Integers, binomial

_ZERO = 1e-10
"""Differences of means carry rounding error; one this small is a tie."""
_MOST_WORK = 20_000_000
"""Differences times lattice points: some tens of milliseconds."""
_MOST_POINTS = 500_000
_MOST_ROUNDED = 400
"""Up to here, `_MOST_WORK` leaves over 100 lattice points for an average difference."""


def sign_test(rescued: int, harmed: int) -> float:
    """The exact two-sided sign test, also known as McNemar's exact test."""
    if abs(rescued - harmed) <= 1:
        return 1.0
    return 2 * float(bdtr(min(rescued, harmed), rescued + harmed, 0.5))


def sign_flip_test(differences: Floats) -> float:
    """The chance that random signs give a sum at least as far from zero as the one seen."""
    differences = np.sort(differences[np.abs(differences) > _ZERO])
    sizes = np.abs(differences)
    count = len(sizes)
    if not count or np.ptp(sizes) < _ZERO:
        return sign_test(int((differences > 0).sum()), int((differences < 0).sum()))
    finest = sizes.sum() / min(_MOST_POINTS, _MOST_WORK / count)
    step = _lattice_step(sizes)
    if step >= finest or count <= _MOST_ROUNDED:
        return _convolved(np.rint(differences / max(step, finest)).astype(np.int64))
    # A flip moves the sum by two steps, so one step is the continuity correction.
    distance = max(abs(differences.sum()) - step, 0)
    return 2 * float(ndtr(-distance / math.sqrt(np.square(sizes).sum())))


def _lattice_step(sizes: Floats) -> float:
    """The largest number of which every size is a multiple, or 0 if it is too small to matter."""
    numerator, denominator = 0, 1
    for size in np.unique(sizes.round(12)):
        fraction = Fraction(size).limit_denominator(30_000)
        numerator = math.gcd(numerator, fraction.numerator)
        denominator = math.lcm(denominator, fraction.denominator)
        if abs(fraction - size) > _ZERO or denominator > _MOST_POINTS:
            return 0.0
    return numerator / denominator


def _convolved(weights: Integers) -> float:
    """The exact two-sided p for integer differences, by convolving one binomial for each distinct size."""
    smaller_side = int(min(weights[weights > 0].sum(), -weights[weights < 0].sum()))
    tail = np.ones(1)
    for weight, count in zip(*np.unique(np.abs(weights[weights != 0]), return_counts=True), strict=True):
        grown = np.zeros(min(len(tail) + weight * count, smaller_side + 1))
        chosen = np.arange(min(count, smaller_side // weight) + 1)
        for shift, chance in zip(chosen * weight, binomial.probabilities(chosen, count, 0.5), strict=True):
            kept = tail[: len(grown) - shift]
            grown[shift : shift + len(kept)] += chance * kept
        tail = grown
    return min(1.0, 2 * float(tail.sum()))
