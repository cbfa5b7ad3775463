"""The rule: among the arms shown to help, the cheapest whose shortfall from the best is not established.

Invariants:
- A shortfall is a paired comparison like any other, with the report's units, orders and stopping looks. It is
  established only if it survives the missing scores.
- An unknown cost is never taken for a low one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from memtoll.analyzer.report.data.loaded import CellPair, ReportData
from memtoll.analyzer.report.gains.differences import Difference
from memtoll.analyzer.report.gains.effects import if_missing
from memtoll.analyzer.report.gains.verdicts import shown_sign
from memtoll.analyzer.report.model import Report
from memtoll.analyzer.report.model.gains import Comparison, Reading
from memtoll.analyzer.report.recommendation.figures import full_cost, score_level
from memtoll.analyzer.report.repeats.gains import repeat_caveats


@dataclass(frozen=True)
class Candidate:
    """A cell that is shown to help."""

    comparison: Comparison
    cost_usd: float | None
    """Per task, with building."""
    shortfall: Reading | None = None
    """The best cell's score less this one's. None: it is the best."""
    short_as_scored: bool = False
    established: bool = False


@dataclass(frozen=True)
class Selected:
    chosen: Candidate
    best: Candidate
    candidates: tuple[Candidate, ...]
    """The best first."""
    unranked: tuple[Comparison, ...]
    """They help too, but share no task with the best."""


def select_arm(data: ReportData, pairs: Sequence[CellPair], report: Report) -> Selected | None:
    """None if no arm is shown to help. `pairs` are those of the report's comparisons."""
    helping = [
        (pair, c)
        for pair, c in zip(pairs, report.comparisons, strict=True)
        if c.verdict == "helps" and c.arm not in data.options.controls
    ]
    if not helping:
        return None
    costs = {c.key: full_cost(report, c) for _, c in helping}
    helping.sort(key=lambda it: (-score_level(report, it[1]), _unknown_last(costs[it[1].key])))
    (best_pair, best), *others = helping
    measured = [(pair, c, found) for pair, c in others if (found := _shortfall(data, best_pair, pair))]
    p_values = [1.0 if readings[0].p is None else readings[0].p for _, _, readings in measured]

    candidates = [Candidate(best, costs[best.key])]
    for place, (pair, c, readings) in enumerate(measured):
        shown = [_is_shown(reading, p_values[:place] + p_values[place + 1 :]) for reading in readings]
        is_sound = not any(repeat_caveats(data, (best_pair[1], pair[1])))
        candidates.append(Candidate(c, costs[c.key], readings[0], shown[0], all(shown) and is_sound))
    chosen = min((it for it in candidates if not it.established), key=lambda it: _unknown_last(it.cost_usd))
    ranked = {it.comparison.key for it in candidates}
    return Selected(
        chosen, candidates[0], tuple(candidates), tuple(c for _, c in others if c.key not in ranked)
    )


def _unknown_last(cost: float | None) -> float:
    return math.inf if cost is None else cost


def _shortfall(data: ReportData, best: CellPair, other: CellPair) -> list[Reading]:
    """As scored, and then at its lowest if scores are missing. Empty if the two share no task."""
    difference = Difference(data.grid, data.early_trials, {best[1]: 1, other[1]: -1}, *data.seen(best, other))
    tasks = difference.paired
    values = difference.scored(tasks)
    crossed = data.crossed(difference.weights, values, tasks)
    found = data.estimate(
        values, tasks, difference.is_binary(tasks), resample=False, crossed=crossed, z=difference.z
    )
    if found.mean is None:
        return []
    missing = if_missing(data, difference, np.ones_like(tasks))
    scored = Reading(estimate=found.mean, interval=found.interval, p=found.p)
    return [scored, missing.lowest] if missing else [scored]


def _is_shown(shortfall: Reading, rivals: Sequence[float]) -> bool:
    if shortfall.p is None:  # after an early stop, the interval allows for every look and comparison
        return shortfall.interval is not None and shortfall.interval[0] > 0
    return shown_sign(shortfall, rivals) > 0
