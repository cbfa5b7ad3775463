"""Each cell against its baseline: the gain and its verdict, the cost ratio, and the same within strata."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import asdict, replace

from memtoll.analyzer.report.attributes import Values
from memtoll.analyzer.report.costs import share
from memtoll.analyzer.report.data import Pair, ReportData, mean
from memtoll.analyzer.report.grid import TaskSubset, natural_order
from memtoll.analyzer.report.model import Comparison, Effect, GainVerdict, Outlook, Stratum
from memtoll.analyzer.stats import ALPHA, power
from memtoll.analyzer.stats.intervals import adjusted_mean
from memtoll.analyzer.stats.multiple import holm
from memtoll.analyzer.stats.paired import by_unit
from memtoll.proxy.common.cell import value_order

_DIFFICULTY = ("easy", "medium", "hard")


def compare(data: ReportData, pairs: Sequence[Pair]) -> tuple[Comparison, ...]:
    comparisons = [_comparison(data, pair) for pair in pairs]
    family = {i: c.p for i, c in enumerate(comparisons) if c.p is not None and not c.primary}
    adjusted = dict(zip(family, holm(list(family.values())), strict=True))
    judged = []
    for index, (comparison, pair) in enumerate(zip(comparisons, pairs, strict=True)):
        p = adjusted.get(index, comparison.p)
        verdict = _verdict(comparison, p, data.options.margin)
        outlook = None
        if verdict == "inconclusive":
            outlook = _outlook(data, pair, comparison, ALPHA / len(family) if index in family else ALPHA)
        judged.append(replace(comparison, p_adjusted=p, verdict=verdict, outlook=outlook))
    return tuple(judged)


def _verdict(effect: Effect, p: float | None, margin: float | None) -> GainVerdict:
    if p is not None and p < ALPHA and effect.gain:
        return "helps" if effect.gain > 0 else "harms"
    if margin is not None and effect.interval and max(map(abs, effect.interval)) <= margin:
        return "equivalent"
    return "inconclusive"


def _is_binary(data: ReportData, pair: Pair, tasks: TaskSubset) -> bool:
    grid = data.grid
    return not grid.graded and all((grid.trials[cell][tasks] == 1).all() for cell in pair)


def _effect(data: ReportData, pair: Pair, tasks: TaskSubset) -> Effect:
    grid, (base, arm) = data.grid, pair
    before, after = grid.score[base][tasks], grid.score[arm][tasks]
    passed_before, passed_after = grid.passed(base, tasks), grid.passed(arm, tasks)
    estimate = data.estimate(after - before, tasks, _is_binary(data, pair, tasks))
    return Effect(
        arm=data.cells[arm].arm,
        factors=data.cells[arm].factors,
        baseline=data.cells[base],
        tasks=len(before),
        units=estimate.units,
        baseline_rate=mean(before),
        arm_rate=mean(after),
        baseline_passed=int(passed_before.sum()),
        rescued=int((passed_after & ~passed_before).sum()),
        harmed=int((passed_before & ~passed_after).sum()),
        gain=estimate.mean,
        interval=estimate.interval,
        p=estimate.p,
        method=estimate.method,
    )


def _comparison(data: ReportData, pair: Pair) -> Comparison:
    grid, (base, arm) = data.grid, pair
    paired = data.paired(pair)
    effect = _effect(data, pair, paired)
    before, after = data.paired_amounts(pair, "cost_usd")
    extra = mean(after - before)
    extra = None if extra is None else round(extra, 14)
    surely_gains = not grid.graded and effect.interval is not None and effect.interval[0] > 0
    return Comparison(
        **asdict(effect),
        p_adjusted=None,
        verdict="inconclusive",
        primary=data.cells[arm] == data.options.primary,
        rescued_tasks=grid.names(paired & grid.passed(arm) & ~grid.passed(base)),
        harmed_tasks=grid.names(paired & grid.passed(base) & ~grid.passed(arm)),
        only_in_baseline=grid.names(grid.scored(base) & ~paired),
        only_in_arm=grid.names(grid.scored(arm) & ~paired),
        cost_ratio=data.ratio([pair], "cost_usd"),
        input_ratio=data.ratio([pair], "input_tokens"),
        output_ratio=data.ratio([pair], "output_tokens"),
        extra_cost_per_task_usd=extra,
        cost_per_extra_success_usd=share(extra, effect.gain) if surely_gains else None,
    )


def _outlook(data: ReportData, pair: Pair, effect: Effect, alpha: float) -> Outlook | None:
    if effect.p is None or effect.gain is None:
        return None
    paired, seen = data.paired(pair), abs(effect.gain)
    if effect.units == effect.tasks and _is_binary(data, pair, paired):
        against = min(effect.rescued, effect.harmed) / effect.tasks
        detectable = power.detectable_gain(effect.tasks, against, alpha)
        needed = power.tasks_needed(seen, against, alpha) if seen else None
    else:
        differences = data.grid.score[pair[1]][paired] - data.grid.score[pair[0]][paired]
        _, error = adjusted_mean(*by_unit(differences, data.clusters_of(paired)), bound=1.0)
        detectable = power.detectable_mean(effect.units, error, alpha)
        units = power.units_needed(seen, effect.units, error, alpha) if seen else None
        needed = units and math.ceil(units * effect.tasks / effect.units)
    return Outlook(detectable_gain=detectable, tasks_needed=needed and max(needed, effect.tasks + 1))


def stratify(data: ReportData, pairs: Sequence[Pair], by: Mapping[str, Values]) -> tuple[Stratum, ...]:
    strata = []
    for attribute, values in by.items():
        members = defaultdict(list)
        for index, task in enumerate(data.grid.tasks):
            members[values.get(task)].append(index)
        groups = [(value, np.array(members[value])) for value in sorted(members, key=_stratum_order)]
        for pair in pairs:
            paired = data.paired(pair)
            strata += [
                Stratum(**asdict(_effect(data, pair, tasks)), attribute=attribute, value=value)
                for value, group in groups
                if len(tasks := group[paired[group]])
            ]
    return tuple(strata)


def _stratum_order(value: str | None) -> tuple[object, ...]:
    """From easy to hard, then numbers by size, then other text, then the tasks with no value."""
    if value is None:
        return (len(_DIFFICULTY) + 1,)
    rank = _DIFFICULTY.index(value.casefold()) if value.casefold() in _DIFFICULTY else len(_DIFFICULTY)
    return rank, value_order(value)[:2], natural_order(value)
