"""A stopping rule, and what a report says of it."""

import hashlib
from bisect import bisect_left
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from memtoll.analyzer.stats import ALPHA, StopReason
from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.common.text import composed

if TYPE_CHECKING:
    from memtoll.analyzer.stats.sequential import Design


def order_key(seed: int, name: str) -> str:
    """A unit's place in the seeded order. Stored rules depend on it, so it must never change."""
    return hashlib.sha256(msgspec.json.encode([seed, composed(name)])).hexdigest()[:16]


class RuleScoring(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The `ReportOptions` that a rule decides by."""

    metric: str | None = None
    score_range: tuple[float, float] = (0.0, 1.0)
    pass_mark: float | None = None
    lower_is_better: bool | None = None
    errors_fail: bool = False
    margin: float | None = None
    primary: CellKey | None = None


class StoppingRule(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """All that is needed to make a study's decisions again. Its lock and its runs' labels hold it."""

    baseline: str
    seed: int
    ends: tuple[str, ...]
    """The `order_key` of each block's last unit."""
    units: tuple[int, ...]
    tasks: tuple[int, ...]
    """How many of these two each look has seen."""
    trials: int = 1
    cluster: str | None = None
    """As in `ReportOptions`, except that None never stands for the owner."""
    comparisons: int = 1
    """Those that share the 5% level: all but the primary one."""
    in_full: tuple[CellKey, ...] = ()
    """The cells that never stop, because a claim needs all their tasks."""
    scoring: RuleScoring = RuleScoring()

    @property
    def looks(self) -> int:
        return len(self.ends)

    def block_of(self, unit: str) -> int:
        """Counted from 1."""
        return bisect_left(self.ends, order_key(self.seed, unit)) + 1

    def design(self, cell: CellKey, margin: float | None, large: bool) -> "Design":
        from memtoll.analyzer.stats.sequential import Design  # a report's records load without SciPy

        alpha = ALPHA if cell == self.scoring.primary else ALPHA / max(self.comparisons, 1)
        return Design(self.units, self.tasks[-1], alpha, margin, large)


class Stop(Struct, frozen=True, kw_only=True):
    """Where one comparison stands."""

    look: int
    """0: its first block is not whole yet."""
    reason: StopReason
    alpha: float
    sum: float
    cutoff: float | None
    """The sum of the tasks' differences, and how far from 0 it had to be at that look."""
    z: float
    """What stands for 1.96 in its intervals."""


class Stopping(Struct, frozen=True, kw_only=True):
    looks: int
    planned_tasks: int
    in_full: tuple[CellKey, ...]
    saved_episodes: int
    saved_usd: float | None
    """What those episodes, and the memories that only they needed, would have cost at each cell's mean."""
