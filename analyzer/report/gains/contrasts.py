"""How gains vary along the factors."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from memtoll.analyzer.report.data.loaded import CellPair, ReportData
from memtoll.analyzer.report.gains.differences import Difference
from memtoll.analyzer.report.gains.effects import if_missing
from memtoll.analyzer.report.model.gains import Comparison, Contrast, Level
from memtoll.analyzer.stats.paired import mean_difference
from memtoll.proxy.common.cell import CellKey


def contrast_gains(data: ReportData, pairs: Sequence[CellPair]) -> tuple[Contrast, ...]:
    """Every two values of each factor, for each arm, its other factors held. `pairs` is in cell order."""
    series = defaultdict(list)
    for pair in pairs:
        cell = data.cells[pair[1]]
        for factor in cell.factors:
            held = tuple((name, value) for name, value in cell.factors.items() if name != factor)
            series[cell.arm, factor, held].append(pair)
    return tuple(
        contrast
        for (_, factor, held), steps in series.items()
        for start, end in combinations(steps, 2)
        if (contrast := _contrast(data, factor, dict(held), start, end))
    )


def _contrast(
    data: ReportData, factor: str, held: dict[str, str], start: CellPair, end: CellPair
) -> Contrast | None:
    cells = data.cells
    # A baseline that lacks the factor is the same cell at both ends, and cancels.
    baselines = {start[0]: 0} if start[0] == end[0] else {start[0]: 1, end[0]: -1}
    bound = float(len(baselines))
    change = Difference(
        data.grid, data.early_trials, {end[1]: 1, start[1]: -1} | baselines, *data.seen(start, end)
    )
    tasks = change.paired
    base_from, arm_from, base_to, arm_to = (change.sides[cell].score[tasks] for cell in (*start, *end))
    changes = (arm_to - base_to) - (arm_from - base_from)
    crossed = data.crossed(change.weights, changes, tasks)
    estimate = data.estimate(changes, tasks, False, bound, crossed=crossed, z=change.z)
    if estimate.mean is None:
        return None
    return Contrast(
        arm=cells[start[1]].arm,
        factor=factor,
        from_value=cells[start[1]].factors[factor],
        to_value=cells[end[1]].factors[factor],
        factors=held,
        tasks=len(arm_to),
        units=estimate.units,
        gain_from=mean_difference(arm_from - base_from),
        gain_to=mean_difference(arm_to - base_to),
        change=estimate.mean,
        baseline_change=mean_difference(base_to - base_from),
        arm_change=mean_difference(arm_to - arm_from),
        interval=estimate.interval,
        p=estimate.p,
        if_missing=if_missing(data, change, np.ones_like(tasks), bound),
    )


def rank_levels(cells: Sequence[CellKey], comparisons: Sequence[Comparison]) -> tuple[Level, ...]:
    levels = []
    for base in cells:
        gains = {c.key: c.gain for c in comparisons if c.baseline == base and c.gain is not None}
        if gains:
            most = max(gains.values())
            best = tuple(cell for cell, gain in gains.items() if gain == most)
            below = tuple(cell for cell, gain in gains.items() if gain < 0)
            levels.append(Level(factors=base.factors, best=best, best_gain=most, below_baseline=below))
    return tuple(levels)
