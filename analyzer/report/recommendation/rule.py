"""The rule: among the arms shown to help, the cheapest whose shortfall from the best is not established.

Invariants:
- A shortfall is a paired comparison like any other, with the report's units, orders and stopping looks. It is
  established only if it survives the missing scores.
- No arm is chosen over the best because it lacks scores.
- An unknown cost is never taken for a low one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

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
    """The best cell's score less this one's, at the most that missing scores allow. None: it is the best."""
    missing_scores: int = 0
    """Of either of the two."""
    short_as_scored: bool = False
    established: bool = False
    is_unfinished: bool = False
    """It lacks scores, which could establish its shortfall."""

    @property
    def is_eligible(self) -> bool:
        return not (self.established or self.is_unfinished)


class _Shortfall(NamedTuple):
    scored: Reading
    lowest: Reading
    highest: Reading
    missing_scores: int
    lacks_own_scores: bool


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
    helping.sort(key=lambda it: (-_sure_level(report, it[1]), _unknown_last(costs[it[1].key])))
    (best_pair, best), *others = helping
    measured = [(pair, c, found) for pair, c in others if (found := _shortfall(data, best_pair, pair))]
    p_values = [1.0 if found.scored.p is None else found.scored.p for _, _, found in measured]

    candidates = [Candidate(best, costs[best.key])]
    for place, (pair, c, found) in enumerate(measured):
        rivals = p_values[:place] + p_values[place + 1 :]
        is_sound = not any(repeat_caveats(data, (best_pair[1], pair[1])))
        short_as_scored = _is_shown(found.scored, rivals)
        candidates.append(
            Candidate(
                c,
                costs[c.key],
                found.highest,
                found.missing_scores,
                short_as_scored,
                established=is_sound and short_as_scored and _is_shown(found.lowest, rivals),
                is_unfinished=is_sound and found.lacks_own_scores and _is_shown(found.highest, rivals),
            )
        )
    chosen = min((it for it in candidates if it.is_eligible), key=lambda it: _unknown_last(it.cost_usd))
    ranked = {it.comparison.key for it in candidates}
    return Selected(
        chosen, candidates[0], tuple(candidates), tuple(c for _, c in others if c.key not in ranked)
    )


def _sure_level(report: Report, c: Comparison) -> float:
    """The cell's score, less what its missing scores could take from its gain."""
    at_risk = (c.gain or 0.0) - c.if_missing.lowest.estimate if c.if_missing else 0.0
    return score_level(report, c) - at_risk


def _unknown_last(cost: float | None) -> float:
    return math.inf if cost is None else cost


def _shortfall(data: ReportData, best: CellPair, other: CellPair) -> _Shortfall | None:
    """None if the two share no task."""
    difference = Difference(data.grid, data.early_trials, {best[1]: 1, other[1]: -1}, *data.seen(best, other))
    tasks = difference.paired
    values = difference.scored(tasks)
    crossed = data.crossed(difference.weights, values, tasks)
    found = data.estimate(
        values, tasks, difference.is_binary(tasks), resample=False, crossed=crossed, z=difference.z
    )
    if found.mean is None:
        return None
    missing = if_missing(data, difference, np.ones_like(tasks))
    scored = Reading(estimate=found.mean, interval=found.interval, p=found.p)
    if not missing:
        return _Shortfall(scored, scored, scored, 0, False)
    lacks_own = bool(difference.sides[other[1]].missing.any())
    return _Shortfall(scored, missing.lowest, missing.highest, missing.scores, lacks_own)


def _is_shown(shortfall: Reading, rivals: Sequence[float]) -> bool:
    if shortfall.p is None:  # after an early stop, the interval allows for every look and comparison
        return shortfall.interval is not None and shortfall.interval[0] > 0
    return shown_sign(shortfall, rivals) > 0
