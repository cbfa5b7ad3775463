"""Each cell against its baseline: the gain and its verdict, and the cost ratio."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import asdict, replace

from memtoll.analyzer.report.arithmetic import share
from memtoll.analyzer.report.data.loaded import CellPair, Look, ReportData, mean
from memtoll.analyzer.report.gains import caveats
from memtoll.analyzer.report.gains.differences import Difference
from memtoll.analyzer.report.gains.effects import gain_of, measure
from memtoll.analyzer.report.gains.verdicts import (
    adjusted_p,
    as_scored,
    extremes,
    rivals_of,
    shown_sign,
    verdict,
    verdict_at,
)
from memtoll.analyzer.report.model.gains import Comparison, Effect, Outlook
from memtoll.analyzer.report.repeats.gains import repeat_caveats
from memtoll.analyzer.stats import ALPHA, power
from memtoll.analyzer.stats.intervals import adjusted_mean, cluster_error
from memtoll.analyzer.stats.paired import by_unit


def compare(data: ReportData, pairs: Sequence[CellPair]) -> tuple[Comparison, ...]:
    """The comparisons of one family, for Holm's adjustment."""
    gains = [gain_of(data, pair) for pair in pairs]
    comparisons = [_comparison(data, pair, gain) for pair, gain in zip(pairs, gains, strict=True)]
    judged = []
    for comparison, pair, gain in zip(comparisons, pairs, gains, strict=True):
        if pair in data.looks:
            judged.append(_stopped(comparison, data.looks[pair]))
            continue
        rivals = rivals_of(comparison, comparisons)
        judged.append(_weakened(data, pair, _judged(data, comparison, gain, rivals), rivals))
    return tuple(judged)


def _stopped(c: Comparison, look: Look) -> Comparison:
    """The comparison with its stopping rule's verdict, which has allowed for the missing scores."""
    c = replace(c, verdict=verdict_at(look.stop.reason))
    if c.verdict == "inconclusive" and c.if_missing and look.stop.look:
        as_scored = verdict_at(look.as_scored)
        if as_scored != c.verdict or any(it.interval and math.prod(it.interval) > 0 for it in extremes(c)):
            found = caveats.missing_scores(replace(c, verdict=as_scored), c.if_missing)
            return replace(c, caveats=(found,), cost_per_extra_success_usd=None)
    return c


def _judged(data: ReportData, c: Comparison, gain: Difference, rivals: Sequence[float]) -> Comparison:
    """The comparison with the verdict of the scores that there are."""
    reading, tasks, options = as_scored(c), gain.paired, data.options
    if c.method == "bootstrap":  # too narrow to judge by
        default = data.estimate(gain.scored(tasks), tasks, gain.is_binary(tasks), resample=False)
        reading = replace(reading, interval=default.interval)
    seen = verdict([reading], rivals, options.margin, test_alone=options.methods < 2)
    outlook = _outlook(data, gain, c, ALPHA / (len(rivals) + 1)) if seen == "inconclusive" else None
    return replace(c, p_adjusted=adjusted_p(c.p, rivals), verdict=seen, outlook=outlook)


def _weakened(data: ReportData, pair: CellPair, c: Comparison, rivals: Sequence[float]) -> Comparison:
    """The comparison with its caveats, and `inconclusive` if its verdict does not survive what is unknown."""
    found, survives = [], True
    if c.if_missing:
        could_be_decided = any(shown_sign(reading, rivals) for reading in extremes(c))
        margin = data.options.margin if c.verdict == "equivalent" else None
        survives = c.verdict in ("inconclusive", verdict(extremes(c), rivals, margin))
        if not survives or (c.verdict == "inconclusive" and could_be_decided):
            found.append(caveats.missing_scores(c, c.if_missing))
    if unsound := list(repeat_caveats(data, pair)):
        survives = False
        found += unsound
    if carried := data.carried_over.intersection(pair):
        survives = False
        found.append(caveats.carry_over(c, [data.cells[cell].arm for cell in sorted(carried)]))
    elif c.verdict == "inconclusive" and c.p_adjusted is not None and c.p_adjusted < ALPHA:
        found.append(caveats.WIDE_INTERVAL)
    if survives:
        return replace(c, caveats=tuple(found))
    return replace(c, verdict="inconclusive", caveats=tuple(found), cost_per_extra_success_usd=None)


def _comparison(data: ReportData, pair: CellPair, gain: Difference) -> Comparison:
    grid, (base, arm), paired = data.grid, pair, gain.paired
    effect = measure(data, pair, gain, np.ones_like(paired))
    passed_before, passed_after = (gain.sides[cell].passed() for cell in pair)
    before, after = data.paired_amounts(pair, "cost_usd")
    extra = mean(after - before)
    extra = None if extra is None else round(extra, 14)
    surely_gains = not grid.graded and effect.interval is not None and effect.interval[0] > 0
    return Comparison(
        **asdict(effect),
        p_adjusted=None,
        verdict="inconclusive",
        primary=data.cells[arm] == data.options.primary,
        rescued_tasks=grid.names(paired & passed_after & ~passed_before),
        harmed_tasks=grid.names(paired & passed_before & ~passed_after),
        only_in_baseline=grid.names((gain.sides[base].trials > 0) & ~paired),
        only_in_arm=grid.names((gain.sides[arm].trials > 0) & ~paired),
        cost_ratio=data.ratio([pair], "cost_usd"),
        input_ratio=data.ratio([pair], "input_tokens"),
        output_ratio=data.ratio([pair], "output_tokens"),
        extra_cost_per_task_usd=extra,
        cost_per_extra_success_usd=share(extra, effect.gain) if surely_gains else None,
        stop=data.looks[pair].stop if pair in data.looks else None,
    )


def _outlook(data: ReportData, gain: Difference, effect: Effect, alpha: float) -> Outlook | None:
    if effect.p is None or effect.gain is None or effect.method == "crossed":  # see `RepeatedGain.needed`
        return None
    seen = abs(effect.gain)
    if effect.units == effect.tasks and gain.is_binary(gain.paired):
        against = min(effect.rescued, effect.harmed) / effect.tasks
        detectable = power.detectable_gain(effect.tasks, against, alpha)
        needed = power.tasks_needed(seen, against, alpha) if seen else None
    else:
        differences = gain.scored(gain.paired)
        sums, sizes = by_unit(differences, data.clusters_of(gain.paired))
        if data.units.large:
            error, freedom = cluster_error(differences, sums, sizes, bound=1.0)
        else:
            error, freedom = adjusted_mean(sums, sizes, bound=1.0)[1], math.inf
        detectable = power.detectable_mean(effect.units, error, alpha, freedom)
        units = power.units_needed(seen, effect.units, error, alpha, freedom) if seen else None
        needed = units and math.ceil(units * effect.tasks / effect.units)
    return Outlook(detectable_gain=detectable, tasks_needed=needed and max(needed, effect.tasks + 1))
