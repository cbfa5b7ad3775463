"""Correcting a judged gain with a stratified sample of tasks whose answers a person has marked.

The strata are the tasks that the judge scored lower, the same and higher in the arm. They only make the
estimate more precise: it is unbiased whatever the judge does.
"""

import math
from collections.abc import Sequence
from statistics import fmean

from memtoll.analyzer.stats import Interval, Z

_WEIGHTS = (2, 1, 2)  # a judge's bias shows most where it tells the arms apart
FEWEST_IN_A_STRATUM = 5
_DIFFERENCES = (-1, 0, 1)


def allocate(sizes: Sequence[int], total: int) -> list[int]:
    """How many tasks to draw from each of the three strata."""
    counts = [min(size, FEWEST_IN_A_STRATUM) for size in sizes]
    while sum(counts) < min(total, sum(sizes)):
        unfilled = (index for index, size in enumerate(sizes) if counts[index] < size)
        counts[max(unfilled, key=lambda index: _WEIGHTS[index] * sizes[index] / (counts[index] + 0.5))] += 1
    return counts


def corrected_gain(sizes: Sequence[int], marked: Sequence[Sequence[int]]) -> tuple[float, Interval] | None:
    """`marked` holds each stratum's differences, as -1, 0 or 1. None if a stratum with tasks has none."""
    tasks = sum(sizes)
    strata = [(size / tasks, differences) for size, differences in zip(sizes, marked, strict=True) if size]
    if not all(differences for _, differences in strata):
        return None
    gain = math.fsum(share * fmean(differences) for share, differences in strata)
    variance = math.fsum(
        share**2 * _smoothed_variance(differences) / len(differences)
        + share * (fmean(differences) - gain) ** 2 / tasks
        for share, differences in strata
    )
    reach = Z * math.sqrt(variance)
    return gain, (max(gain - reach, -1.0), min(gain + reach, 1.0))


def _smoothed_variance(differences: Sequence[int]) -> float:
    """With half a count added to each value, so that a few marks that agree do not pass for certainty."""
    counts = [differences.count(value) + 0.5 for value in _DIFFERENCES]
    mean = fmean(_DIFFERENCES, counts)
    return fmean([(value - mean) ** 2 for value in _DIFFERENCES], counts)
