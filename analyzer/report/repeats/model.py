"""The report's records of orders and builds. The invariants of `report.model` hold."""

from typing import Literal

from msgspec import Struct

from memtoll.analyzer.report.options import Repeats
from memtoll.analyzer.stats import Interval
from memtoll.proxy.common.cell import CellKey

LearningVerdict = Literal["learns", "declines", "inconclusive"]
LearningGap = Literal["few-orders", "order-ignored", "missing-scores"]
"""Why there is no verdict, where more orders of the same kind would not be all that it takes."""


class RepeatedGain(CellKey, frozen=True, kw_only=True):
    """A comparison's gain in each order, or with each build."""

    baseline: CellKey
    kind: Repeats
    gains: tuple[float, ...]
    needed: int | None
    """If it is inconclusive: how many in all would settle the gain seen. None: no number would."""


class AtPosition(Struct, frozen=True, kw_only=True):
    """The paired episodes from one position in their order to another, counted from 1."""

    first: int
    last: int
    episodes: int
    arm_rate: float
    baseline_rate: float
    arm_cost_usd: float | None
    baseline_cost_usd: float | None
    """Both are means per episode, of the calls that name their task."""


class Learning(CellKey, frozen=True, kw_only=True):
    """Whether a cell's gain is higher in the last third of each order than in the first."""

    baseline: CellKey
    orders: int
    tasks: int
    first_gain: float
    last_gain: float
    rise: float
    interval: Interval | None
    p: float | None
    p_adjusted: float | None
    verdict: LearningVerdict
    gap: LearningGap | None
    rise_sought: float | None
    orders_needed: int | None
    """If it is inconclusive: the orders in all that would find `rise_sought` with 80% power."""
    positions: tuple[AtPosition, ...]
