"""Inference, as pure functions. Tests and intervals are two-sided, at 95%.

No result depends on the order of its input, and none on the clock or an unseeded generator.
"""

from typing import Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

ALPHA = 0.05
Z = 1.959963984540054
"""The normal quantile at 1 - ALPHA / 2."""

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Interval = tuple[float, float]
Method = Literal["tango", "adjusted-wald", "cr2", "crossed", "bootstrap", "none"]
StopReason = Literal["helps", "harms", "equivalent", "futile", "last-look", "undecided"]
"""Why a comparison stopped. `futile`: a verdict had become unlikely. `undecided`: it needs another block."""


class Ratio(Struct, frozen=True):
    """The arm over the baseline."""

    ratio: float
    interval: Interval | None = None
