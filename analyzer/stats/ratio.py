"""The ratio of two arms' costs."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from memtoll.analyzer.stats import ALPHA, Floats, Ratio
from memtoll.analyzer.stats.paired import by_unit


def ratio_of_totals(
    arm: Floats,
    baseline: Floats,
    clusters: ArrayLike | None = None,
    *,
    apart: Floats | None = None,
    fixed: tuple[float, float] = (0.0, 0.0),
) -> Ratio | None:
    """The ratio, with a jackknife interval on the log scale. None if a term is NaN or the divisor is 0.

    `apart` has two rows, the arm's and the baseline's, of further amounts whose units are not these. How
    the two samples go together is unknown, so their margins are added, which holds for any correlation.
    `fixed` adds amounts that are known exactly.
    """
    samples = [(arm, baseline, clusters)]
    if apart is not None and apart.any():
        samples.append((apart[0, apart.any(axis=0)], apart[1, apart.any(axis=0)], None))
    top = math.fsum([fixed[0], *(math.fsum(sample[0].tolist()) for sample in samples)])
    bottom = math.fsum([fixed[1], *(math.fsum(sample[1].tolist()) for sample in samples)])
    if math.isnan(top) or not bottom > 0:
        return None
    half = sum(_margin(*sample, top, bottom) for sample in samples)
    if math.isnan(half):
        return Ratio(top / bottom)
    return Ratio(top / bottom, (top / bottom * math.exp(-half), top / bottom * math.exp(half)))


def with_margin_of(ratio: Ratio, other: Ratio | None) -> Ratio:
    """`ratio`, with its interval widened by that of `other`, which is the same ratio over other units."""
    if not (ratio.interval and other and other.interval):
        return ratio
    half = math.hypot(math.log(ratio.interval[1] / ratio.ratio), math.log(other.interval[1] / other.ratio))
    return Ratio(ratio.ratio, (ratio.ratio * math.exp(-half), ratio.ratio * math.exp(half)))


def _margin(arm: Floats, baseline: Floats, clusters: ArrayLike | None, top: float, bottom: float) -> float:
    """Half the interval of the log ratio, from leaving out one unit at a time. NaN if that cannot be done."""
    sides = []
    for amounts, whole in ((arm, top), (baseline, bottom)):
        sums, own = by_unit(amounts, clusters)[0], math.fsum(amounts.tolist())
        units = len(sums)
        if units < 2 or (own == whole and np.count_nonzero(sums) < 2):
            return math.nan
        sides.append((whole - own) * (units - 1) / units + (own - sums))
    left_out = np.sort(np.log(sides[0] / sides[1]))
    return float(stdtrit(units - 1, 1 - ALPHA / 2)) * math.sqrt((units - 1) * left_out.var())
