"""The ratio of two arms' costs."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from memtoll.analyzer.stats import ALPHA, Floats, Ratio
from memtoll.analyzer.stats.paired import by_unit


def ratio_of_totals(arm: Floats, baseline: Floats, clusters: ArrayLike | None = None) -> Ratio | None:
    """The ratio, with a jackknife interval on the log scale. None if a term is NaN or the divisor is 0."""
    top, bottom = math.fsum(arm.tolist()), math.fsum(baseline.tolist())
    if math.isnan(top) or not bottom > 0:
        return None
    arm, baseline = by_unit(arm, clusters)[0], by_unit(baseline, clusters)[0]
    if min(np.count_nonzero(arm), np.count_nonzero(baseline)) < 2:
        return Ratio(top / bottom)
    units = len(arm)
    left_out = np.sort(np.log((top - arm) / (bottom - baseline)))
    half = float(stdtrit(units - 1, 1 - ALPHA / 2)) * math.sqrt((units - 1) * left_out.var())
    return Ratio(top / bottom, (top / bottom * math.exp(-half), top / bottom * math.exp(half)))
