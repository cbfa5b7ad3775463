"""The paragraph that opens every form of the report: which arm, how sure, its cost and its weakness."""

from collections.abc import Collection

from msgspec.structs import replace

from memtoll.analyzer.document.numbers import (
    FEW_NAMES,
    about,
    counted,
    per_thousand,
    percent,
    points,
    points_range,
    series,
)
from memtoll.analyzer.report.model import Recommendation, Report
from memtoll.analyzer.report.model.gains import RATIO_GAPS, Comparison
from memtoll.analyzer.report.recommendation.figures import added_cost, cell_of, respread_writing, score_level
from memtoll.analyzer.report.recommendation.rule import Selected
from memtoll.analyzer.report.recommendation.uncompared import why_no_comparison
from memtoll.analyzer.report.recommendation.weakness import ABOUT_OWNERS, doubts, weaknesses


def with_answer(report: Report, selected: Selected | None, controls: Collection[str]) -> Report:
    """The report with its answer, and with the recommendation unless a serious finding withholds it."""
    compared = [c for c in report.comparisons if c.gain is not None and c.arm not in controls]
    if not compared:
        return replace(report, answer=why_no_comparison(report))
    if withheld := _withheld(report):
        return replace(report, answer=withheld)
    if selected is None:
        return replace(report, answer=_none_helps(report, compared))
    c = selected.chosen.comparison
    reason = _joined(
        f"It {'is better' if report.head_to_head else 'helps'}: {rates_in_words(report, c)}.",
        _owners(c),
        _cost(report, c),
        _why_this_arm(selected),
        f"Main weakness: {next(weaknesses(report, selected))}",
    )
    recommendation = Recommendation(c.arm, c.factors, reason=reason)
    return replace(report, recommendation=recommendation, answer=f"Use {c.label}. {reason}")


def _joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))


def rates_in_words(report: Report, comparison: Comparison) -> str:
    """`83.0% of 100 tasks pass, against 25.0% without memory (+58.0 points, 95% interval …)`."""
    settings, tasks = report.settings, counted(comparison.tasks, "task")
    trials = "the trials of " if cell_of(report, comparison).trials > 1 else ""
    own = f"{percent(comparison.arm_rate)} of {trials}{tasks} pass"
    if settings.graded or settings.lower_is_better:
        own = f"its mean {settings.measure_name} on {tasks} is {percent(comparison.arm_rate)}"
    other = f"for {comparison.baseline.label}" if report.head_to_head else "without memory"
    spread = f", 95% interval {points_range(comparison.interval)}" if comparison.interval else ""
    gain = f"{points(comparison.gain)} points{spread}"
    return f"{own}, against {percent(comparison.baseline_rate)} {other} ({gain})"


def _owners(c: Comparison) -> str:
    return _joined(*(it.message for it in c.caveats if it.code in ABOUT_OWNERS))


def _cost(report: Report, c: Comparison) -> str:
    added = added_cost(report, c)
    if added is None:
        gap = c.cost_ratio_gap if c.extra_cost_per_task_usd is None else None
        if not (cell_of(report, c).purposes or cell_of(report, c.baseline).purposes):
            return "Its cost is unknown: no calls or token counts were recorded."
        why = RATIO_GAPS[gap] if gap else "some of the calls that built a memory have no price or usage"
        advice = " Give one with `memtoll report --price IN,OUT`." if gap == "no-price" else ""
        return f"What it adds in dollars is unknown, as {why}.{advice}"
    uses = next((built.uses for built in report.builds if built.key == c.key), None)
    building = f", building included (spread over {counted(uses, 'task')})" if uses else ""
    if respread_writing(report, c):
        each = next(round(it.uses) for it in report.writing if it.key == c.key)
        building += f", with upfront writing spread over {counted(each, 'use')} of each memory"
    if not added:
        return f"It costs no more than the baseline{building}."
    return f"It {'adds' if added > 0 else 'saves'} {per_thousand(abs(added))} per 1,000 tasks{building}."


def _why_this_arm(selected: Selected) -> str:
    chosen, arm = selected.chosen, selected.chosen.comparison.arm
    if chosen is not selected.best:
        cost = "whose cost is unknown" if selected.best.cost_usd is None else "and costs less"
        return f"It cannot be told apart from the best, {selected.best.comparison.label}, {cost}."
    others = [it for it in selected.candidates if it.comparison.arm != arm]
    close = dict.fromkeys(it.comparison.arm for it in others if it.is_eligible)
    if not close:
        beats_all = others and all(it.established for it in others)
        return "It is shown to beat the other arms that have a gain." if beats_all else ""
    apart = f"It cannot be told apart from {series(close, FEW_NAMES)}"
    if chosen.cost_usd is None:
        return f"{apart}; with no costs to choose by, it has the highest score."
    costs = [it.cost_usd for it in others if it.is_eligible]
    if None in costs:
        return f"{apart}, and is the cheapest whose cost is known."
    return f"{apart}, and costs {'no more' if chosen.cost_usd in costs else 'less'}."


def _withheld(report: Report) -> str:
    serious = [finding for finding in report.findings if finding.severity == "serious"]
    if not serious:
        return ""
    first, codes = serious[0], dict.fromkeys(finding.code for finding in serious)
    problems = "a serious problem" if len(codes) == 1 else "serious problems"
    return _joined(
        f"No recommendation: the audit found {problems} ({series(codes)}).", first.message, first.advice
    )


def _none_helps(report: Report, compared: list[Comparison]) -> str:
    """It goes by the cell that came closest."""
    c = max(compared, key=lambda c: (c.verdict != "harms", c.gain, score_level(report, c)))
    verdicts, baseline = {it.verdict for it in compared}, report.baseline
    if verdicts == {"harms"}:
        every = "" if len(compared) == 1 else "Every other arm scores lower."
        opening = _joined(f"Keep {baseline}.", every)
    elif report.head_to_head:
        opening = f"No arm is shown to be better than {baseline}."
    else:
        opening = "No memory is shown to help."
    helps, harms = ("is better", "is worse") if report.head_to_head else ("helps", "harms")
    subject = f"the closest, {c.label}," if len(compared) > 1 else c.label
    leading = f"The closest, {c.label}," if len(compared) > 1 else c.label
    verdict = {
        "harms": f"{leading} {harms}",
        "equivalent": f"{leading} makes no difference beyond the margin",
    }.get(c.verdict, f"The data cannot tell whether {subject} {helps}")
    needed = c.outlook.tasks_needed if c.outlook and (c.gain or 0) > 0 else None
    doubt = next(doubts(report, c), None)
    worse = series((it.label for it in compared if it.verdict == "harms"), FEW_NAMES)
    return _joined(
        opening,
        f"A loss is shown for {worse}." if worse and c.verdict != "harms" else "",
        f"{verdict}: {rates_in_words(report, c)}.",
        _owners(c),
        _cost(report, c),
        f"It would take {about(needed - c.tasks)} more tasks to settle such a gain." if needed else "",
        f"Main weakness: {doubt}" if doubt else "",
    )
