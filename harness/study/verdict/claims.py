"""Judging claims against a report. No I/O.

A claim is SUPPORTED when its two-sided test at 5%, or its 95% bound, clears the threshold, and
DIRECTION_ONLY when only the estimate does. One that spans several cells or figures needs them all, which
calls for no correction; one that needs only some arm is Holm-corrected.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from msgspec.structs import replace

from memtoll.analyzer.render.sections.costs import RATIO_GAPS
from memtoll.analyzer.report.model import Effect, Report
from memtoll.analyzer.stats import ALPHA
from memtoll.analyzer.stats.multiple import holm
from memtoll.analyzer.stats.rates import clopper_pearson
from memtoll.harness.study.plan.schema import (
    Claim,
    CostWithin,
    Gain,
    GainShrinks,
    HarmUnder,
    HurtsAndHelps,
    Plan,
    SomeArmBelow,
    as_text,
)
from memtoll.harness.study.plan.snapshot import PlannedCell
from memtoll.harness.study.plan.validate import ends_of, levels_at
from memtoll.harness.study.verdict.model import ClaimResult, Evidence, Status
from memtoll.harness.study.verdict.statements import statement
from memtoll.proxy.common.cell import CellKey

E = TypeVar("E", bound=Effect)

NEEDS_TASK_COSTS = (
    "A cost has an interval only when two or more tasks have their own. A runner's calls name their task by "
    "the header X-Memtoll-Task, by a rule, or by {task} in its command."
)

_WEAKEST_FIRST: tuple[Status, ...] = ("NOT_SUPPORTED", "DIRECTION_ONLY", "SUPPORTED")
# 9 tasks of 50 must count as a gain of 0.18, however the two were rounded.
_ROUNDING = 1e-9


class _CannotJudge(Exception):
    """Why the claim cannot be judged."""


@dataclass(frozen=True)
class StudyResults:
    plan: Plan
    cells: Sequence[PlannedCell]
    report: Report
    unfinished: Collection[CellKey]
    """The cells with episodes still to run."""


def judge(claim: Claim, results: StudyResults) -> ClaimResult:
    result = ClaimResult(
        kind=str(claim.__struct_config__.tag),
        name=claim.name,
        statement=statement(claim, results.plan),
        status="NOT_RUN",
    )
    arms = _arms(claim, results)
    levels = levels_at(results.plan, claim.at)
    if isinstance(claim, GainShrinks):
        levels = [level for level in levels if level[claim.factor] in ends_of(claim, results.plan)]
    needed = [cell for cell in results.cells if cell.arm in (results.plan.baseline, *arms)]
    needed = [cell for cell in needed if cell.factors in levels]
    if waiting := [cell.label for cell in needed if cell.key in results.unfinished]:
        return replace(result, remark=f"It needs cells that are unfinished ({', '.join(waiting)}).")
    try:
        evidence = tuple(_evidence(claim, [CellKey(arm, level) for arm in arms for level in levels], results))
    except _CannotJudge as reason:
        return replace(result, remark=str(reason))
    if isinstance(claim, SomeArmBelow):
        evidence = _holm_corrected(evidence)
    pick = max if isinstance(claim, SomeArmBelow) else min
    status = pick((figure.status for figure in evidence), key=_WEAKEST_FIRST.index)
    if status == "SUPPORTED" and (doubt := _why_not_proof(claim, evidence, results)):
        return replace(result, status="DIRECTION_ONLY", evidence=evidence, remark=doubt)
    if status == "DIRECTION_ONLY" and any(it.measure == "cost-ratio" and not it.interval for it in evidence):
        return replace(result, status=status, evidence=evidence, remark=NEEDS_TASK_COSTS)
    return replace(result, status=status, evidence=evidence)


def _arms(claim: Claim, results: StudyResults) -> list[str]:
    if not isinstance(claim, SomeArmBelow):
        return [claim.arm]
    every = (cell.arm for cell in results.cells if cell.arm != results.plan.baseline)
    return list(dict.fromkeys(claim.arms or every))


def _why_not_proof(claim: Claim, evidence: Sequence[Evidence], results: StudyResults) -> str | None:
    """Why a claim whose test passed is still not SUPPORTED, if there is a reason."""
    sequences = {cell.arm for cell in results.cells if cell.carries_over}
    resting_on = [figure.cell.arm for figure in evidence if figure.status == "SUPPORTED"]
    in_sequence = results.plan.baseline in sequences or sequences.issuperset(resting_on)
    if in_sequence and not results.plan.analysis.cluster:
        return "Memory carried over between tasks, so they are not independent and the test is descriptive."
    tiers_follow_baseline = any(finding.code == "baseline-strata" for finding in results.report.findings)
    if isinstance(claim, HurtsAndHelps) and tiers_follow_baseline:
        return "The tiers follow from the baseline's own outcomes, which alone can make this pattern."
    return None


def _evidence(claim: Claim, cells: Sequence[CellKey], results: StudyResults) -> Iterator[Evidence]:
    report = results.report
    for cell in cells:
        match claim:
            case Gain():
                yield _gain_of_at_least(_effect(report.comparisons, cell), claim.at_least)
            case SomeArmBelow():
                yield _signed(_effect(report.comparisons, cell), -1)
            case GainShrinks():
                start, end = ends_of(claim, results.plan)
                if cell.factors[claim.factor] == start:
                    yield _shrinking(report, cell, claim.factor, end)
            case HurtsAndHelps():
                for group, sign in ((as_text(claim.hurts), -1), (as_text(claim.helps), 1)):
                    yield replace(_signed(_in_group(report, cell, claim.by, group), sign), group=group)
            case HarmUnder():
                yield _harm(report, cell, claim)
            case CostWithin():
                yield _cost(report, cell, claim.ratio)
                yield _gain_of_at_least(_effect(report.comparisons, cell), -claim.margin, may_tie=True)


def _status(proved: bool, in_direction: bool) -> Status:
    return "NOT_SUPPORTED" if not in_direction else "SUPPORTED" if proved else "DIRECTION_ONLY"


def _rejects(p: float | None) -> bool:
    return p is not None and p < ALPHA


def _effect(effects: Sequence[E], cell: CellKey, among: str = "") -> E:
    for effect in effects:
        if CellKey(effect.arm, effect.factors) == cell and effect.gain is not None:
            return effect
    raise _CannotJudge(f"No task{among} has a score in both {cell.label} and its baseline.")


def _in_group(report: Report, cell: CellKey, attribute: str, value: str) -> Effect:
    strata = [
        stratum for stratum in report.strata if (stratum.attribute, stratum.value) == (attribute, value)
    ]
    return _effect(strata, cell, f" whose {attribute} is {value}")


def _gain(effect: Effect, status: Status) -> Evidence:
    return Evidence(
        measure="gain",
        cell=CellKey(effect.arm, effect.factors),
        tasks=effect.tasks,
        estimate=effect.gain or 0.0,
        interval=effect.interval,
        p=effect.p,
        status=status,
    )


def _signed(effect: Effect, sign: int) -> Evidence:
    return _gain(effect, _status(_rejects(effect.p), sign * (effect.gain or 0.0) > _ROUNDING))


def _gain_of_at_least(effect: Effect, least: float, *, may_tie: bool = False) -> Evidence:
    if least == 0 and not may_tie:
        return _signed(effect, 1)
    bounded = effect.interval is not None and effect.interval[0] >= least
    # The interval can exclude 0 where the exact test does not reject, and the test decides.
    proved = bounded and (least < 0 or _rejects(effect.p))
    return _gain(effect, _status(proved, (effect.gain or 0.0) >= least - _ROUNDING))


def _holm_corrected(evidence: Sequence[Evidence]) -> tuple[Evidence, ...]:
    adjusted = holm([1.0 if figure.p is None else figure.p for figure in evidence])
    return tuple(
        figure
        if figure.p is None
        else replace(figure, p=p, status=_status(_rejects(p), figure.status != "NOT_SUPPORTED"))
        for figure, p in zip(evidence, adjusted, strict=True)
    )


def _shrinking(report: Report, cell: CellKey, factor: str, end: str) -> Evidence:
    fixed = {name: value for name, value in cell.factors.items() if name != factor}
    for contrast in report.contrasts:
        if (contrast.arm, contrast.factor, contrast.factors) != (cell.arm, factor, fixed):
            continue
        ends = (contrast.from_value, contrast.to_value)
        sign = {ends: 1, ends[::-1]: -1}.get((cell.factors[factor], end))
        if sign:
            bounds = [sign * bound for bound in contrast.interval or ()]
            return Evidence(
                measure="change",
                cell=CellKey(cell.arm, fixed),
                tasks=contrast.tasks,
                estimate=sign * contrast.change,
                interval=(min(bounds), max(bounds)) if bounds else None,
                p=contrast.p,
                status=_status(_rejects(contrast.p), sign * contrast.change < -_ROUNDING),
            )
    raise _CannotJudge(f"No task has a score for {cell.arm} and the baseline at both values of {factor}.")


def _harm(report: Report, cell: CellKey, claim: HarmUnder) -> Evidence:
    group = None if claim.group is None else as_text(claim.group)
    effect = _effect(report.comparisons, cell) if group is None else _in_group(report, cell, claim.by, group)
    rate = effect.harmed / effect.tasks
    # Tasks of one cluster may be harmed together, so the bound counts clusters.
    interval = clopper_pearson(math.ceil(effect.harmed * effect.units / effect.tasks), effect.units)
    return Evidence(
        measure="harm",
        cell=cell,
        group=group,
        tasks=effect.tasks,
        estimate=rate,
        interval=interval,
        status=_status(interval[1] < claim.rate, rate < claim.rate - _ROUNDING),
    )


def _cost(report: Report, cell: CellKey, most: float) -> Evidence:
    comparison = _effect(report.comparisons, cell)
    if (cost := comparison.cost_ratio) is None:
        gap = comparison.cost_ratio_gap or "no-price"
        advice = " Give the plan a `price`." if gap == "no-price" else ""
        raise _CannotJudge(
            f"The cost of {cell.label} against its baseline is unknown: {RATIO_GAPS[gap]}.{advice}"
        )
    return Evidence(
        measure="cost-ratio",
        cell=cell,
        tasks=comparison.tasks,
        estimate=cost.ratio,
        interval=cost.interval,
        status=_status(
            cost.interval is not None and cost.interval[1] <= most, cost.ratio <= most + _ROUNDING
        ),
    )
