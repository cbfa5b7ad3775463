"""Judging claims against a report. No I/O.

A claim is SUPPORTED when its two-sided test at 5%, or its 95% bound, clears the threshold, and
DIRECTION_ONLY when only the estimate does. One that spans several cells or figures needs them all, which
calls for no further correction. As with a report's verdict, the test of a gain is Holm-corrected, and must
survive the missing scores. A serious caveat on a comparison holds its claims back, and a serious finding that
names no cell holds them all.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from msgspec.structs import replace

from memtoll.analyzer.audit.finding import Finding
from memtoll.analyzer.render.sections.repeats import what_would_tell
from memtoll.analyzer.report.gains.caveats import CARRY_OVER, MISSING_SCORES, missing_advice
from memtoll.analyzer.report.gains.verdicts import rivals_of
from memtoll.analyzer.report.model import Report
from memtoll.analyzer.report.model.gains import RATIO_GAPS, Contrast, Effect
from memtoll.analyzer.report.options import METHODS
from memtoll.analyzer.stats import ALPHA
from memtoll.harness.study.plan.schema import (
    Claim,
    CostWithin,
    Gain,
    GainShrinks,
    HarmUnder,
    HurtsAndHelps,
    Learns,
    Plan,
    SomeArmBelow,
    as_text,
)
from memtoll.harness.study.plan.snapshot import PlannedCell
from memtoll.harness.study.plan.validate import ends_of, levels_of
from memtoll.harness.study.verdict.model import ClaimResult, Evidence, Status
from memtoll.harness.study.verdict.statements import statement
from memtoll.harness.study.verdict.thresholds import ROUNDING, Figure, Thresholds, status_of
from memtoll.proxy.common.cell import CellKey

E = TypeVar("E", bound=Effect)

NEEDS_TASK_COSTS = (
    "A cost has an interval only when two or more tasks have their own. A runner's calls name their task by "
    "the header X-Memtoll-Task, by a rule, or by {task} in its command."
)

_WEAKEST_FIRST: tuple[Status, ...] = ("NOT_SUPPORTED", "DIRECTION_ONLY", "SUPPORTED")
_ADJUSTED = (
    "The p is adjusted for the study's other comparisons, as in the report. Only the `primary` comparison "
    "of a plan stands unadjusted."
)
_TIERS_FOLLOW_BASELINE = Finding(
    "baseline-strata",
    "serious",
    "The tiers follow from the baseline's own outcomes, which alone can make this pattern.",
)
_CARRIED_OVER = Finding(
    CARRY_OVER, "serious", "Memory carried over between tasks, so they are not independent."
)


class _CannotJudge(Exception):
    """Why the claim cannot be judged."""


@dataclass(frozen=True)
class StudyResults:
    plan: Plan
    cells: Sequence[PlannedCell]
    report: Report
    unfinished: Collection[CellKey]
    """The cells with episodes still to run."""
    methods: int = METHODS


def judge(claim: Claim, results: StudyResults) -> ClaimResult:
    result = ClaimResult(
        kind=str(claim.__struct_config__.tag),
        name=claim.name,
        statement=statement(claim, results.plan),
        status="NOT_RUN",
    )
    arms = _arms(claim, results)
    levels = levels_of(claim, results.plan)
    needed = [cell for cell in results.cells if cell.arm in (results.plan.baseline, *arms)]
    needed = [cell for cell in needed if cell.factors in levels]
    stopped = {c.key for c in results.report.comparisons if c.stop and c.stop.reason != "undecided"}
    if all(cell.key in stopped for cell in needed if cell.arm in arms):  # the baseline may go on for others
        needed = [cell for cell in needed if cell.arm in arms]
    if waiting := [cell.label for cell in needed if cell.key in results.unfinished]:
        return replace(result, remark=f"It needs cells that are unfinished ({', '.join(waiting)}).")
    cells = [CellKey(arm, level) for arm in arms for level in levels]
    try:
        figures = list(_figures(claim, cells, results))
    except _CannotJudge as reason:
        return replace(result, remark=str(reason))
    evidence = tuple(figure.evidence for figure in figures)
    pick = max if isinstance(claim, SomeArmBelow) else min
    status = pick((it.status for it in evidence), key=_WEAKEST_FIRST.index)
    result = replace(result, status=status, evidence=evidence)
    if results.methods >= 2 and (any(it.in_part for it in evidence) or results.report.settings.graded):
        result = replace(result, statement=statement(claim, results.plan, in_part=True))
    if status == "SUPPORTED":
        return _with_caveats(result, claim, cells, figures, results)
    if isinstance(claim, Learns):
        undecided = (it for it in results.report.learning if it.key in cells)
        return replace(result, remark=" ".join(dict.fromkeys(filter(None, map(what_would_tell, undecided)))))
    if status == "DIRECTION_ONLY" and any(it.measure == "cost-ratio" and not it.interval for it in evidence):
        return replace(result, remark=NEEDS_TASK_COSTS)
    if status == "DIRECTION_ONLY" and results.methods >= 2 and _lost_to_adjustment(evidence, results.report):
        return replace(result, remark=_ADJUSTED)
    return result


def _lost_to_adjustment(evidence: Sequence[Evidence], report: Report) -> bool:
    alone = {c.key for c in report.comparisons if c.p is not None and c.p < ALPHA}
    gains = (it for it in evidence if it.measure == "gain" and it.group is None and it.cell in alone)
    return any(it.status == "DIRECTION_ONLY" and it.p is not None and it.p >= ALPHA for it in gains)


def _arms(claim: Claim, results: StudyResults) -> list[str]:
    if not isinstance(claim, SomeArmBelow):
        return [claim.arm]
    every = (cell.arm for cell in results.cells if cell.arm != results.plan.baseline)
    return list(dict.fromkeys(claim.arms or every))


def _with_caveats(
    result: ClaimResult,
    claim: Claim,
    cells: Sequence[CellKey],
    figures: Sequence[Figure],
    results: StudyResults,
) -> ClaimResult:
    """A claim whose test passed, with what weakens it. Anything serious holds it back from SUPPORTED."""
    figures = [figure for figure in figures if figure.evidence.status == "SUPPORTED"]
    if isinstance(claim, SomeArmBelow):  # one sound comparison is enough
        options = [_caveats(claim, [figure.evidence.cell], [figure], results) for figure in figures]
        found = min(options, key=_any_serious)
    else:
        found = _caveats(claim, cells, figures, results)
    remark = " ".join(dict.fromkeys(text for it in found for text in (it.message, it.advice) if text))
    return replace(result, status="DIRECTION_ONLY" if _any_serious(found) else "SUPPORTED", remark=remark)


def _any_serious(findings: Sequence[Finding]) -> bool:
    return any(finding.severity == "serious" for finding in findings)


def _caveats(
    claim: Claim, cells: Sequence[CellKey], figures: Sequence[Figure], results: StudyResults
) -> list[Finding]:
    found, report = [], results.report
    if not all(figure.survives for figure in figures):
        message = "It does not hold if the missing scores go against it."
        advice = missing_advice(sum(figure.errored for figure in figures))
        found.append(Finding(MISSING_SCORES, "serious", message, advice=advice))
    if isinstance(claim, HurtsAndHelps):
        about_tiers = [it for it in report.findings if it.code == _TIERS_FOLLOW_BASELINE.code]
        found += [_TIERS_FOLLOW_BASELINE] if about_tiers and results.methods < 2 else about_tiers
    if results.methods < 2:
        arms = {results.plan.baseline, *(cell.arm for cell in cells)}
        carried = any(cell.carries_over and cell.arm in arms for cell in results.cells)
        return [*found, _CARRIED_OVER] if carried and not results.plan.analysis.cluster else found
    # One that names no cell may concern any. That about tiers is weighed above, for the claims that use them.
    general = (it for it in report.findings if it.severity == "serious" and not it.cells)
    found += [it for it in general if it.code != _TIERS_FOLLOW_BASELINE.code]
    for caveat in (it for c in report.comparisons if c.key in cells for it in c.caveats):
        # These two are weighed against the report's verdict, and a claim has its own threshold.
        if caveat.code == CARRY_OVER:
            found.append(replace(caveat, severity="serious"))
        elif caveat.code != MISSING_SCORES:
            found.append(caveat)
    return found


def _figures(claim: Claim, cells: Sequence[CellKey], results: StudyResults) -> Iterator[Figure]:
    report, tests = results.report, Thresholds(results.methods)

    def family(cell: CellKey) -> list[float]:
        return (
            rivals_of(_effect(report.comparisons, cell), report.comparisons) if results.methods >= 2 else []
        )

    for cell in cells:
        match claim:
            case Gain():
                yield tests.gain_of_at_least(_effect(report.comparisons, cell), claim.at_least, family(cell))
            case SomeArmBelow():
                others = (_effect(report.comparisons, other).p for other in cells if other != cell)
                rivals = [1.0 if p is None else p for p in others]
                yield tests.signed(_effect(report.comparisons, cell), -1, max(family(cell), rivals, key=len))
            case GainShrinks():
                start, end = ends_of(claim, results.plan)
                if cell.factors[claim.factor] == start:
                    yield tests.shrinking(*_contrast(report, cell, claim.factor, end))
            case HurtsAndHelps():
                for group, sign in ((as_text(claim.hurts), -1), (as_text(claim.helps), 1)):
                    yield tests.signed(_in_group(report, cell, claim.by, group), sign)
            case HarmUnder(group=None):
                yield tests.harm_under(_effect(report.comparisons, cell), claim.rate)
            case HarmUnder(group=value) if value is not None:
                yield tests.harm_under(_in_group(report, cell, claim.by, as_text(value)), claim.rate)
            case Learns():
                yield Figure(_rise(report, cell))
            case CostWithin():
                yield Figure(_cost(report, cell, claim.ratio))
                yield tests.gain_of_at_least(
                    _effect(report.comparisons, cell), -claim.margin, family(cell), may_tie=True
                )


def _effect(effects: Sequence[E], cell: CellKey, among: str = "") -> E:
    for effect in effects:
        if effect.key == cell and effect.gain is not None:
            return effect
    raise _CannotJudge(f"No task{among} has a score in both {cell.label} and its baseline.")


def _in_group(report: Report, cell: CellKey, attribute: str, value: str) -> Effect:
    strata = [
        stratum for stratum in report.strata if (stratum.attribute, stratum.value) == (attribute, value)
    ]
    return _effect(strata, cell, f" whose {attribute} is {value}")


def _contrast(report: Report, cell: CellKey, factor: str, end: str) -> tuple[Contrast, int]:
    """The contrast from the cell's value of the factor to `end`; and -1 if it runs the other way, else 1."""
    fixed = {name: value for name, value in cell.factors.items() if name != factor}
    for contrast in report.contrasts:
        if (contrast.arm, contrast.factor, contrast.factors) == (cell.arm, factor, fixed):
            ends = (contrast.from_value, contrast.to_value)
            if sign := {ends: 1, ends[::-1]: -1}.get((cell.factors[factor], end)):
                return contrast, sign
    raise _CannotJudge(f"No task has a score for {cell.arm} and the baseline at both values of {factor}.")


def _rise(report: Report, cell: CellKey) -> Evidence:
    found = next((it for it in report.learning if it.key == cell), None)
    if found is None:
        raise _CannotJudge(f"No order of {cell.label} has scores in both its first and its last third.")
    return Evidence(
        measure="rise",
        cell=cell,
        tasks=found.tasks,
        estimate=found.rise,
        interval=found.interval,
        p=found.p_adjusted,
        status=status_of(found.verdict == "learns", found.rise > ROUNDING),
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
        status=status_of(
            cost.interval is not None and cost.interval[1] <= most, cost.ratio <= most + ROUNDING
        ),
    )
