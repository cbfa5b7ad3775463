"""The loaded data that cells, comparisons and contrasts are worked out from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from memtoll.analyzer.report.costs import CellCosts
from memtoll.analyzer.report.grid import Mask, ScoreGrid, TaskSubset
from memtoll.analyzer.report.options import ReportOptions
from memtoll.analyzer.stats import Floats, Integers, Ratio
from memtoll.analyzer.stats.paired import Estimate, paired_gain
from memtoll.analyzer.stats.ratio import ratio_of_totals
from memtoll.proxy.common.cell import CellKey

Measure = Literal["input_tokens", "output_tokens", "cost_usd"]
Pair = tuple[int, int]
"""The baseline's cell and the arm's."""


@dataclass(frozen=True)
class ReportData:
    options: ReportOptions
    cells: Sequence[CellKey]
    grid: ScoreGrid
    costs: Sequence[CellCosts]
    clusters: Integers | None
    """A number for each task's cluster."""

    def paired(self, pair: Pair) -> Mask:
        return self.grid.scored(pair[0]) & self.grid.scored(pair[1])

    def clusters_of(self, tasks: TaskSubset) -> Integers | None:
        return None if self.clusters is None else self.clusters[tasks]

    def estimate(self, differences: Floats, tasks: TaskSubset, binary: bool, bound: float = 1.0) -> Estimate:
        seed = self.options.seed if self.options.interval == "bootstrap" else None
        clusters = self.clusters_of(tasks)
        return paired_gain(differences, clusters, binary=binary, bound=bound, bootstrap_seed=seed)

    def per_episode(self, cell: int, measure: Measure, tasks: Mask) -> Floats:
        """Each task's mean, with an equal part of the cell's calls that name no task. NaN is unknown."""
        costs = self.costs[cell]
        own: Floats = getattr(self.grid, measure)[cell][tasks]
        if measure == "cost_usd":
            partial = costs.unattributed and any(cost.unknown_cost for cost in costs.purposes)
        else:
            partial = any(cost.unknown_usage for cost in costs.purposes)
        if partial or (costs.unattributed and costs.uncosted_episodes):
            return np.full(len(own), np.nan)
        if costs.unattributed:
            return np.asarray(np.nan_to_num(own) + costs.unattributed[measure])
        return own

    def paired_amounts(self, pair: Pair, measure: Measure) -> tuple[Floats, Floats]:
        """The baseline's and the arm's `per_episode`, on the paired tasks."""
        paired = self.paired(pair)
        before, after = (self.per_episode(cell, measure, paired) for cell in pair)
        # Calls that name no task cannot be narrowed to some of a cell's tasks.
        if any(self.costs[c].unattributed and (paired != (self.grid.episodes[c] > 0)).any() for c in pair):
            return before * np.nan, after * np.nan
        return before, after

    def ratio(self, pairs: Sequence[Pair], measure: Measure) -> Ratio | None:
        """The arm over the baseline. A task is one unit, however many of the pairs have it."""
        sums = np.zeros((2, len(self.grid.tasks)))
        tasks = np.zeros(len(self.grid.tasks), np.bool_)
        for pair in pairs:
            sums[:, self.paired(pair)] += self.paired_amounts(pair, measure)
            tasks |= self.paired(pair)
        found = ratio_of_totals(sums[1, tasks], sums[0, tasks], self.clusters_of(tasks))
        # The jackknife leaves out a task at a time, which calls that name no task do not allow.
        unattributed = any(self.costs[cell].unattributed for pair in pairs for cell in pair)
        return Ratio(found.ratio) if found and unattributed else found
