"""The loaded data that cells, comparisons and contrasts are worked out from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from memtoll.analyzer.report.costs import CellCosts
from memtoll.analyzer.report.grid import Chosen, Flags, Grid
from memtoll.analyzer.report.options import CellName, ReportOptions
from memtoll.analyzer.stats import Floats, Integers
from memtoll.analyzer.stats.paired import Estimate, paired_gain

Measure = Literal["input_tokens", "output_tokens", "cost_usd"]


@dataclass(frozen=True)
class Evidence:
    options: ReportOptions
    cells: Sequence[CellName]
    grid: Grid
    costs: Sequence[CellCosts]
    clusters: Integers | None
    """A number for each task's cluster."""

    def clusters_of(self, tasks: Chosen) -> Integers | None:
        return None if self.clusters is None else self.clusters[tasks]

    def estimate(self, differences: Floats, tasks: Chosen, binary: bool, bound: float = 1.0) -> Estimate:
        seed = self.options.seed if self.options.interval == "bootstrap" else None
        clusters = self.clusters_of(tasks)
        return paired_gain(differences, clusters, binary=binary, bound=bound, bootstrap_seed=seed)

    def per_episode(self, cell: int, measure: Measure, tasks: Flags) -> Floats:
        """Each task's mean, with an equal part of the cell's calls that name no task. NaN is unknown."""
        costs = self.costs[cell]
        own: Floats = getattr(self.grid, measure)[cell][tasks]
        if measure == "cost_usd":
            partial = costs.loose_per_episode and any(cost.unknown_cost for cost in costs.purposes)
        else:
            partial = any(cost.unknown_usage for cost in costs.purposes)
        if partial or (costs.loose_per_episode and costs.uncosted_episodes):
            return np.full(len(own), np.nan)
        if costs.loose_per_episode:
            return np.asarray(np.nan_to_num(own) + getattr(costs.loose_per_episode, measure))
        return own
