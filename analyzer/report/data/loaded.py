"""The loaded data that cells, comparisons and contrasts are worked out from."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from memtoll.analyzer.report.costs.purposes import CellCosts
from memtoll.analyzer.report.costs.sharing import CellSharing, Measure
from memtoll.analyzer.report.data.grid import Mask, ScoreGrid, TaskSubset
from memtoll.analyzer.report.data.trials import EarlyTrials
from memtoll.analyzer.report.data.units import Units
from memtoll.analyzer.report.options import ReportOptions
from memtoll.analyzer.report.repeats.episodes import RepeatedEpisodes
from memtoll.analyzer.report.stopping.model import Stop
from memtoll.analyzer.stats import Floats, Integers, Ratio, StopReason
from memtoll.analyzer.stats.paired import Estimate, paired_gain
from memtoll.analyzer.stats.ratio import ratio_of_totals, with_margin_of
from memtoll.analyzer.stats.repeats import Crossed, counting_repeats
from memtoll.proxy.common.cell import CellKey

CellPair = tuple[int, int]
"""The baseline's cell and the arm's."""


@dataclass(frozen=True)
class Look:
    """The look at which a comparison that may stop early stands."""

    stop: Stop
    tasks: Mask
    """Those of its blocks."""
    planned: Mask
    """Those of any block, which a study's tuning tasks are not."""
    as_scored: StopReason
    """What the rule would have said if no score were missing."""


@dataclass(frozen=True)
class ReportData:
    options: ReportOptions
    cells: Sequence[CellKey]
    grid: ScoreGrid
    costs: Sequence[CellCosts]
    sharing: Sequence[CellSharing | None]
    units: Units
    early_trials: EarlyTrials | None
    carrying: frozenset[int]
    """The cells whose memory passed from one unit to the next."""
    looks: Mapping[CellPair, Look] = field(default_factory=dict)
    repeated: RepeatedEpisodes | None = None

    @property
    def carried_over(self) -> frozenset[int]:
        """Those of `carrying` that were not run in seeded orders."""
        return self.carrying - self.repeated.reordered if self.repeated else self.carrying

    def paired(self, pair: CellPair) -> Mask:
        both = self.grid.scored(pair[0]) & self.grid.scored(pair[1])
        return both & self.looks[pair].tasks if pair in self.looks else both

    def seen(self, *pairs: CellPair) -> tuple[Mask | None, float | None]:
        """If any may stop early: the tasks of the blocks that all have, and what stands for 1.96 there."""
        if not (looks := [self.looks[pair] for pair in pairs if pair in self.looks]):
            return None, None
        return np.logical_and.reduce([look.tasks for look in looks]), max(look.stop.z for look in looks)

    def clusters_of(self, tasks: TaskSubset) -> Integers | None:
        return None if self.units.numbers is None else self.units.numbers[tasks]

    def crossed(
        self, weights: Mapping[int, int], means: Floats, tasks: TaskSubset, direction: int = 0
    ) -> Crossed | None:
        """How a sum of cells varies over orders or builds, if it has any. A task's mean fills its gaps."""
        if not (self.repeated and self.repeated.kind(weights)):
            return None
        values = self.repeated.differences(weights, tasks, direction)
        return Crossed.of(np.where(np.isnan(values), means, values), self.clusters_of(tasks))

    def estimate(
        self,
        differences: Floats,
        tasks: TaskSubset,
        binary: bool,
        bound: float = 1.0,
        *,
        resample: bool = True,
        crossed: Crossed | None = None,
        z: float | None = None,
    ) -> Estimate:
        """Every interval and p of a difference comes from here. Without `resample`, never a bootstrap's."""
        seed = self.options.seed if resample and self.options.interval == "bootstrap" else None
        seed = None if crossed else seed  # a bootstrap draws only tasks
        clusters, large = self.clusters_of(tasks), self.units.large
        found = paired_gain(
            differences, clusters, binary=binary, large=large, bound=bound, bootstrap_seed=seed, z=z
        )
        return counting_repeats(found, crossed, bound)

    def per_episode(self, cell: int, measure: Measure, tasks: Mask) -> Floats:
        """Each task's mean, with its part of what the cell shares out. NaN is unknown."""
        costs, sharing = self.costs[cell], self.sharing[cell]
        own: Floats = getattr(self.grid, measure)[cell][tasks]
        if measure == "cost_usd":
            partial = sharing and any(cost.unknown_cost for cost in costs.purposes)
        else:
            partial = any(cost.unknown_usage for cost in costs.purposes)
        has_untasked = sharing and sharing.has_untasked
        if partial or costs.uncaptured or (has_untasked and costs.uncosted_episodes):
            return np.full(len(own), np.nan)
        if not sharing:
            return own
        own = np.where(self.grid.costed[cell][tasks] > 0, np.nan_to_num(own), np.nan)
        return np.asarray(own + sharing.shared[measure].per_episode[tasks])

    def cost_per_task(self, cell: int) -> float | None:
        """Over the cell's scored tasks; or with none, over those that it ran."""
        tasks = self.grid.scored(cell)
        tasks = tasks if tasks.any() else (self.grid.episodes[cell] > 0) & ~self.grid.unscored[cell]
        return mean(self.per_episode(cell, "cost_usd", tasks))

    def paired_amounts(self, pair: CellPair, measure: Measure) -> tuple[Floats, Floats]:
        """The baseline's and the arm's `per_episode`, on the paired tasks."""
        paired = self.paired(pair)
        before, after = (self.per_episode(cell, measure, paired) for cell in pair)
        has_unpaired = any(self.sharing[c] and (paired != (self.grid.episodes[c] > 0)).any() for c in pair)
        if self.options.methods < 2 and has_unpaired:
            return before * np.nan, after * np.nan
        return before, after

    def has_loose_calls(self, pairs: Sequence[CellPair], measure: Measure) -> bool:
        """Whether some calls have neither a task nor an owner, so nothing shows how their cost varies."""
        sharing = filter(None, (self.sharing[cell] for pair in pairs for cell in pair))
        return any(each.shared[measure].from_untasked or self.options.methods < 2 for each in sharing)

    def ratio(
        self, pairs: Sequence[CellPair], measure: Measure, built_per_episode: tuple[float, float] = (0.0, 0.0)
    ) -> Ratio | None:
        """The arm over the baseline. A task is one unit, however many of the pairs have it.

        Sharing a cost out makes tasks look more alike than they are. So for the interval, what an owner's
        tasks share makes the owner the unit, and unscored tasks with no owner are a sample of their own.
        """
        sums, apart = np.zeros((2, 2, len(self.grid.tasks)))
        tasks = np.zeros(len(self.grid.tasks), np.bool_)
        owners = np.zeros(len(self.grid.tasks), np.int64)
        for pair in pairs:
            paired = self.paired(pair)
            tasks |= paired
            for side, amounts in enumerate(self.paired_amounts(pair, measure)):
                if sharing := self.sharing[pair[side]]:
                    shared = sharing.shared[measure]
                    amounts = np.maximum(amounts - shared.from_unscored.sum(), 0)
                    apart[side] += shared.from_unscored * paired.sum()
                    owners = np.where(shared.from_owner > 0, self.grid.owner[pair[side]], owners)
                sums[side, paired] += amounts
        before, after = (built * int(tasks.sum()) for built in built_per_episode)
        units = _joined(self.clusters_of(tasks), owners[tasks])
        found = ratio_of_totals(
            sums[1, tasks], sums[0, tasks], units, apart=apart[::-1], fixed=(after, before)
        )
        if found and self.has_loose_calls(pairs, measure):
            return Ratio(found.ratio)
        if found and self.repeated and self.repeated.kind(cell for pair in pairs for cell in pair):
            return with_margin_of(found, ratio_of_totals(*self.repeated.totals(pairs, measure)[::-1]))
        return found


def mean(values: Floats) -> float | None:
    """None if there are no values, or any is unknown."""
    result = math.fsum(values.tolist()) / len(values) if len(values) else math.nan
    return None if math.isnan(result) else result


def _joined(clusters: Integers | None, owners: Integers) -> Integers | None:
    """The smallest units that split no cluster and no owner. Owner 0 stands for none."""
    if not owners.any():
        return clusters
    from scipy.sparse import coo_array, csgraph  # slow to load

    units = np.arange(len(owners)) if clusters is None else clusters
    first, owned = units.max() + 1, owners > 0
    links = coo_array((owners[owned], (units[owned], first + owners[owned])), (first + owners.max() + 1,) * 2)
    return np.asarray(csgraph.connected_components(links, directed=False)[1][units])
