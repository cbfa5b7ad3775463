"""The size of a difference between cells, on some of the tasks: estimates, intervals and tests."""

import math

import numpy as np

from memtoll.analyzer.report.data.grid import Mask
from memtoll.analyzer.report.data.loaded import CellPair, ReportData, mean
from memtoll.analyzer.report.gains.differences import Difference
from memtoll.analyzer.report.model.gains import Effect, Harm, IfMissing, Reading
from memtoll.analyzer.stats import Floats, Z
from memtoll.analyzer.stats.intervals import adjusted_wald
from memtoll.analyzer.stats.paired import by_unit
from memtoll.analyzer.stats.rates import clopper_pearson, clustered_rate, flip_rate
from memtoll.analyzer.stats.repeats import Crossed, widened

# Means of trials carry rounding error.
_TIE = 1e-9


def gain_of(data: ReportData, pair: CellPair) -> Difference:
    return Difference(data.grid, data.early_trials, {pair[1]: 1, pair[0]: -1}, *data.seen(pair))


def measure(
    data: ReportData, pair: CellPair, gain: Difference, among: Mask, maybe: Mask | None = None
) -> Effect:
    """`maybe`: unpaired tasks that could be among these, for all that is known."""
    grid, (base, arm), tasks = data.grid, pair, among & gain.paired
    passed_before, passed_after = (gain.sides[cell].passed()[tasks] for cell in pair)
    differences = gain.scored(tasks)
    crossed = data.crossed(gain.weights, differences, tasks)
    estimate = data.estimate(differences, tasks, gain.is_binary(tasks), crossed=crossed, z=gain.z)
    worst_case = None
    if estimate.method == "cr2":
        worst_case = adjusted_wald(*by_unit(differences, data.clusters_of(tasks)), bound=1.0, z=gain.z or Z)
    return Effect(
        arm=data.cells[arm].arm,
        factors=data.cells[arm].factors,
        baseline=data.cells[base],
        tasks=len(differences),
        units=estimate.units,
        baseline_rate=mean(gain.sides[base].score[tasks]),
        arm_rate=mean(gain.sides[arm].score[tasks]),
        baseline_passed=int(passed_before.sum()),
        rescued=int((passed_after & ~passed_before).sum()),
        harmed=int((passed_before & ~passed_after).sum()),
        gain=estimate.mean,
        interval=estimate.interval,
        p=estimate.p,
        method=estimate.method,
        raised=int((differences > _TIE).sum()),
        lowered=int((differences < -_TIE).sum()),
        harm=_repeated_harm(data, gain, differences, tasks),
        baseline_flip_rate=flip_rate(grid.passes[base][tasks], grid.trials[base][tasks]),
        worst_case_interval=worst_case,
        if_missing=if_missing(data, gain, among, maybe=maybe),
    )


def if_missing(
    data: ReportData,
    difference: Difference,
    among: Mask,
    bound: float | None = None,
    maybe: Mask | None = None,
) -> IfMissing | None:
    """`bound` is that of a change of gain. None: the difference is a gain.

    A task of `maybe` counts at the extreme that it would make more extreme.
    """
    known = among & difference.anywhere
    every = known if maybe is None else known | (maybe & difference.anywhere)
    if data.options.methods < 2 or not difference.missing(every) or not (among & difference.paired).any():
        return None

    def extreme(direction: int) -> Reading:
        tasks = known.copy()
        tasks[every] |= direction * difference.extreme(every, direction) > _TIE
        differences = difference.extreme(tasks, direction)
        binary = bound is None and difference.is_binary(tasks, filled=True)
        crossed = data.crossed(difference.weights, differences, tasks, direction)
        found = data.estimate(
            differences, tasks, binary, bound or 1.0, resample=False, crossed=crossed, z=difference.z
        )
        harm = None if bound else _repeated_harm(data, difference, differences, tasks, direction)
        return Reading(estimate=found.mean or 0.0, interval=found.interval, p=found.p, harm=harm)

    return IfMissing(
        scores=difference.missing(every),
        errored=difference.errored(every),
        lowest=extreme(-1),
        highest=extreme(1),
    )


def _repeated_harm(
    data: ReportData, gain: Difference, differences: Floats, tasks: Mask, direction: int = 0
) -> Harm | None:
    """The harm, whose interval allows for how the harmed tasks' losses vary over any orders or builds."""
    harm = _harm(data, differences, tasks)
    if not (harm and data.repeated and data.repeated.kind(gain.weights)):
        return harm
    values = data.repeated.differences(gain.weights, tasks, direction)
    losses = -np.where(np.isnan(values), differences, values) * (differences < 0)
    crossed = Crossed.of(losses, data.clusters_of(tasks))
    return Harm(harm.rate, widened(harm.interval, harm.rate, crossed, (0.0, 1.0)))


def _harm(data: ReportData, differences: Floats, tasks: Mask) -> Harm | None:
    losses = np.maximum(-differences, 0)
    if (rate := mean(losses)) is None:
        return None
    sums, sizes = by_unit(losses, data.clusters_of(tasks))
    if data.units.large and 1 < len(sums) < len(losses):
        exact = clopper_pearson(math.ceil(rate * len(losses) - _TIE), len(losses))
        robust = clustered_rate(losses, sums, sizes)
        return Harm(rate, (min(exact[0], robust[0]), max(exact[1], robust[1])))
    # The tasks of a small cluster may be harmed together, so the bound counts clusters.
    return Harm(rate, clopper_pearson(math.ceil(rate * len(sums) - _TIE), len(sums)))
