"""`baseline-strata`: tiers that were derived from the same outcomes that they split.

Where the baseline passed everything, an arm can only lose, and the reverse. The sign of such tiers is that
the baseline's scores, of tasks or of whole clusters, do not overlap from one tier to the next: over all
the tasks, or within each value of another attribute. Tiers that follow an arm's scores, or either side's
only closely, are found by the pattern that they leave: the other side is lower in the best tier and higher in
the worst.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise, permutations
from statistics import fmean

import numpy as np

from memtoll.analyzer.audit.finding import Finding, NotRun, evidence
from memtoll.analyzer.audit.subject import AuditData
from memtoll.analyzer.document.numbers import series
from memtoll.analyzer.stats import Floats

CODE = "baseline-strata"

_BY_CHANCE = 0.05
_BY_CHANCE_WITHIN = 0.001  # many ways of grouping are tried
_MOST_TIERS = 5
_LEAST_Z = 1.96
_CLOSELY = 0.82  # the chance that a task of the higher tier outscores one of the lower
_REVERSED = 0.3  # chance does not turn the tiers' order round on the other side; a design can
_DIFFICULTY = re.compile(r"tier|difficult|level|hard|easy", re.IGNORECASE)

# Tiers may have been set from the mean of the trials (trial is NULL), or from any one of them.
_SCORES = """
    SELECT cell, trial, list(task ORDER BY task), list(score ORDER BY task)
    FROM (
        SELECT cell, trial, task, avg(score) AS score FROM audit_episodes
        WHERE score IS NOT NULL AND list_contains($cells::INTEGER[], cell)
        GROUP BY GROUPING SETS ((cell, task), (cell, task, trial))
    )
    GROUP BY ALL ORDER BY cell, trial NULLS FIRST
"""
_VALUES = """
    SELECT cell, task, round(avg(value), 9) FROM audit_episodes WHERE value IS NOT NULL GROUP BY ALL
"""
_ADVICE = (
    "Set tiers from held-out trials: run the baseline at least twice and use "
    "`memtoll report --tier-trials 1 --by tier`. Another model's outcomes also serve."
)


def check(subject: AuditData) -> Iterator[Finding | NotRun]:
    if not subject.scope.tiers:
        yield NotRun(CODE, "the tasks are not split by an attribute")
        return
    rows = subject.rows(_SCORES, cells=sorted({baseline for baseline, _ in subject.scope.pairs}))
    if not rows:
        yield NotRun(CODE, "there is no baseline with scores")
        return
    groupings = [{}, subject.scope.clusters] if subject.scope.clusters else [{}]
    for attribute, tiers in sorted(subject.scope.tiers.items()):
        lines: dict[int, str] = {}
        for cell, trial, tasks, scores in rows:
            for clusters in groupings:
                by_tier = _scores_by_tier(dict(zip(tasks, scores, strict=True)), tiers, clusters)
                if cell not in lines and _tiers_separate_scores(list(by_tier.values())):
                    source = subject.label(cell) + (f", trial {trial}" if trial else "")
                    unit = "clusters" if clusters else "tasks"
                    spans = (
                        f"{_span(found)} on all {len(found):,} {unit} in {tier}"
                        for tier, found in by_tier.items()
                    )
                    lines[cell] = f"{source}: scores {series(spans)}"
            if cell not in lines and (
                how := _ranked_within(subject, attribute, dict(zip(tasks, scores, strict=True)))
            ):
                lines[cell] = subject.label(cell) + (f", trial {trial}" if trial else "") + f": {how}"
        if lines:
            yield Finding(
                CODE,
                "serious",
                f"The values of {attribute} follow from the baseline's own outcomes. Chance alone then makes "
                "memory seem to hurt where the baseline passed and to help where it failed.",
                evidence(lines.values()),
                _ADVICE,
            )
        elif not subject.scope.first_edition:
            yield from _one_sided(subject, attribute)


def _one_sided(subject: AuditData, attribute: str) -> Iterator[Finding]:
    """Tiers that fit one side's scores far better than the other's."""
    tiers = subject.scope.tiers[attribute]
    if len(set(tiers.values())) > _MOST_TIERS:
        return
    scores: dict[int, dict[str, float]] = defaultdict(dict)
    for cell, task, score in subject.rows(_VALUES):
        scores[cell][task] = score
    lines, is_exact = {}, False
    for pair in subject.scope.pairs:
        for own, other in permutations(pair):
            members = defaultdict(list)
            for task in sorted(scores[own].keys() & scores[other].keys() & tiers.keys()):
                members[tiers[task]].append((scores[own][task], scores[other][task]))
            for high, low in permutations(sorted(members), 2):
                if fit := _fit_if_crossing(np.array(members[high]), np.array(members[low])):
                    exact = fit == 1 or bool(_ranked_within(subject, attribute, scores[own]))
                    if exact or fit >= _CLOSELY:
                        is_exact |= exact
                        lines[own] = (
                            f"{subject.label(own)}: a task in {high} outscores one in {low} {fit:.0%} of the "
                            f"time, far more often than in {subject.label(other)}"
                        )
    if lines:
        yield Finding(
            CODE,
            "serious" if is_exact else "warning",
            f"The values of {attribute} {'follow' if is_exact else 'closely follow'} the outcomes of "
            f"{subject.named(lines)}. If they were set with those in view, chance alone makes memory seem to "
            "hurt in one tier and to help in another.",
            evidence(lines.values()),
            _ADVICE,
        )


def _fit_if_crossing(high: Floats, low: Floats) -> float | None:
    """Each tier has a row for each task: its score on one side, and on the other.

    If the other side is clearly lower in `high` and higher in `low`, how well the tiers rank the first side.
    """
    leads = (high[:, 0] - high[:, 1], low[:, 1] - low[:, 0])
    if any(lead.sum() <= _LEAST_Z * math.sqrt(np.square(lead).sum()) for lead in leads):
        return None
    own, other = (_outscoring(high[:, side], np.sort(low[:, side])) for side in (0, 1))
    return own if other > _REVERSED else None


def _outscoring(scores: Floats, ascending: Floats) -> float:
    """The chance that one of `scores` beats one of `ascending`. A tie is half."""
    beaten = np.searchsorted(ascending, scores, "left") + np.searchsorted(ascending, scores, "right")
    return float(beaten.mean() / (2 * len(ascending)))


def _ranked_within(subject: AuditData, attribute: str, scores: Mapping[str, float]) -> str | None:
    """How the tiers rank the scores within each value of some attribute, if they do."""
    scope = subject.scope
    if not scope.groupings:
        return None
    tiers = scope.tiers[attribute]
    others = {name: values for name, values in scope.groupings.items() if values != tiers}
    # Cutting tied scores into tiers leaves ties at their edges, but so do groups that differ by design.
    may_tie = bool(_DIFFICULTY.search(" ".join([attribute, *set(tiers.values())])))
    nested = {
        f"each {name}": values
        for name, values in others.items()
        if len({(value, tiers.get(task)) for task, value in values.items()}) == len(set(values.values()))
    }
    for within, groups in {"": {}, **others}.items():
        members: dict[str | None, dict[str, float]] = defaultdict(dict)
        for task, score in scores.items():
            members[groups.get(task)][task] = score
        for unit, clusters in {"each task": {}, **nested}.items():
            ranked = (list(_scores_by_tier(own, tiers, clusters).values()) for own in members.values())
            if sum(_log_chance(found, may_tie) for found in ranked) < math.log(_BY_CHANCE_WITHIN):
                where = f" within each {within}" if within else ""
                return f"the tiers rank the baseline's score on {unit}{where}"
    return None


def _log_chance(tiers: list[list[float]], may_tie: bool) -> float:
    """Of random tiers sorting these scores as well. Infinite if they are not sorted."""
    tiers = sorted(tiers, key=lambda tier: (tier[0], tier[-1]))
    if any(low[-1] > high[0] or (low[-1] == high[0] and not may_tie) for low, high in pairwise(tiers)):
        return math.inf
    ties = Counter(score for tier in tiers for score in tier).values()
    shared = [count for tier in tiers for count in Counter(tier).values()]
    ways = sum(math.lgamma(count + 1) for count in (len(tiers), *map(len, tiers), *ties))
    return min(ways - sum(math.lgamma(count + 1) for count in (sum(ties), *shared)), 0.0)


def _scores_by_tier(
    scores: Mapping[str, float], tiers: Mapping[str, str], clusters: Mapping[str, str]
) -> dict[str, list[float]]:
    """Each tier's sorted unit scores, lowest tier first."""
    units: dict[tuple[str, str], list[float]] = defaultdict(list)
    for task, score in scores.items():
        if task in tiers:
            units[tiers[task], clusters.get(task, task)].append(score)
    by_tier: dict[str, list[float]] = defaultdict(list)
    for (tier, _), found in units.items():
        by_tier[tier].append(round(fmean(found), 9))
    return {tier: sorted(found) for tier, found in sorted(by_tier.items(), key=lambda t: (min(t[1]), t[0]))}


def _tiers_separate_scores(tiers: list[list[float]]) -> bool:
    """Whether no two tiers overlap, where random tiers of these sizes would nearly always overlap."""
    sizes = [len(tier) for tier in tiers]
    if len(tiers) < 2 or any(low[-1] >= high[0] for low, high in pairwise(tiers)):
        return False
    log_sorted_orders = math.lgamma(len(sizes) + 1) + sum(math.lgamma(size + 1) for size in sizes)
    return log_sorted_orders - math.lgamma(sum(sizes) + 1) < math.log(_BY_CHANCE)


def _span(scores: list[float]) -> str:
    return f"{scores[0]:.3g}" if scores[0] == scores[-1] else f"{scores[0]:.3g} to {scores[-1]:.3g}"
