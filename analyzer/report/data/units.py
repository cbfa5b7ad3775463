"""The unit of inference: the task, its owner, or the cluster of tasks that share an attribute."""

from dataclasses import dataclass, field, replace

import numpy as np

from memtoll.analyzer.report.data.attributes import Attributes, Values
from memtoll.analyzer.report.data.grid import ScoreGrid
from memtoll.analyzer.report.options import OWNER, TASK, ReportOptions
from memtoll.analyzer.report.stopping.model import StoppingRule
from memtoll.analyzer.stats import Integers
from memtoll.analyzer.stats.intervals import LARGE_CLUSTER
from memtoll.analyzer.stats.power import fewest_units


@dataclass(frozen=True)
class Units:
    name: str | None = None
    """What the tasks of a unit share. None: each task is a unit."""
    values: Values = field(default_factory=dict)
    numbers: Integers | None = None
    """A number for each task's cluster."""
    large: bool = False


def clustered_by(name: str, values: Values, grid: ScoreGrid, methods: int) -> Units:
    """A task with no value is a cluster of its own."""
    keys = [f"={values[task]}" if task in values else f"#{task}" for task in grid.tasks]
    numbers = np.unique(keys, return_inverse=True)[1]
    scored = numbers[grid.trials.sum(0) > 0]
    return Units(name, values, numbers, methods >= 2 and len(scored) >= LARGE_CLUSTER * len(set(scored)))


def _units_of(rule: StoppingRule, grid: ScoreGrid, attributes: Attributes, options: ReportOptions) -> Units:
    """As they were planned, however many have been seen."""
    if not rule.cluster or rule.cluster == TASK:
        return Units()
    values = (rule.cluster == OWNER and attributes.owners()) or attributes.values(rule.cluster)
    units = clustered_by(rule.cluster, values, grid, options.methods)
    return replace(units, large=rule.tasks[-1] >= LARGE_CLUSTER * rule.units[-1])


def choose_units(grid: ScoreGrid, attributes: Attributes, options: ReportOptions) -> Units:
    if rule := options.stopping:
        return _units_of(rule, grid, attributes, options)
    if options.cluster == TASK and options.methods >= 2:
        return Units()
    owners = attributes.owners()
    if options.cluster and not (options.cluster == OWNER and owners):
        return clustered_by(options.cluster, attributes.clusters(options.cluster), grid, options.methods)
    count = len(set(owners.values()))
    if not options.cluster and count < fewest_units():
        return Units()
    if (
        count == len(owners) < (grid.trials.sum(0) > 0).sum()
    ):  # such as an owner in each block's first row only
        return Units()
    return clustered_by(OWNER, owners, grid, options.methods)
