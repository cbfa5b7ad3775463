"""The answer in plain words. With any number of cells, it fits one screen."""

from collections import Counter
from collections.abc import Sequence

from memtoll.analyzer.document.blocks import Item, Section
from memtoll.analyzer.document.numbers import (
    count,
    counted,
    p_clause,
    percent,
    percent_range,
    points,
    points_range,
    series,
    usd,
)
from memtoll.analyzer.render.sections import Entry, bullets, paragraph, section
from memtoll.analyzer.render.sections.outcomes import interval_overstates
from memtoll.analyzer.render.sections.toll import headline
from memtoll.analyzer.render.sections.variation import largest_change
from memtoll.analyzer.report.model import Cell, Comparison, GainVerdict, Report

_MOST_LINES = 4
_VERBS: dict[GainVerdict, str] = {
    "harms": "harms",
    "helps": "helps",
    "equivalent": "makes no difference beyond the margin",
}


def answer(report: Report) -> Section:
    if report.comparisons:
        opening, shown = _verdicts(report), _headline_comparisons(report.comparisons)
        lines = [Item(_comparison_line(report, c), label=c.verdict) for c in shown]
    else:
        opening = _why_no_comparison(report)
        lines = [Item(_cell_line(report, cell)) for cell in report.cells[:_MOST_LINES]]
    hidden = len(report.comparisons or report.cells) - len(lines)
    return section(
        "answer",
        "Answer",
        paragraph(opening, _baseline_choice(report), _audit_warning(report)),
        bullets([*lines, *([Item(f"The tables below have the other {hidden:,}.")] if hidden else [])]),
        paragraph(largest_change(report)),
        headline(report),
    )


def _verdicts(report: Report) -> str:
    tally, total = Counter(c.verdict for c in report.comparisons), len(report.comparisons)
    found = [(verb, tally[verdict]) for verdict, verb in _VERBS.items() if tally[verdict]]
    # In a head-to-head the baseline has a memory too, so the verdict is about the arms and not about memory.
    arms = list(dict.fromkeys(comparison.arm for comparison in report.comparisons))
    subject = arms[0] if len(arms) == 1 else "another arm" if _baseline_has_memory(report) else "memory"
    against = f"Against the baseline, {report.baseline},"
    if not found:
        return f"{against} the data cannot tell whether {subject} helps or harms."
    if found[0][1] == total:
        in_all = f" in all {total:,} comparisons" if total > 1 else ""
        return f"{against} {subject} {found[0][0]}{in_all}."
    found.sort(key=lambda entry: entry[0] != "helps")
    counts = series(f"{verb} in {number:,}" for verb, number in found)
    rest = tally["inconclusive"]
    which = f"other {rest:,}" if rest > 1 else "other"
    others = f" For the {which}, the data cannot tell." if rest else ""
    return f"{against} {subject} {counts} of {total:,} comparisons.{others}"


def _baseline_has_memory(report: Report) -> bool:
    return any(
        arm.memory_input_tokens or arm.injected_tokens for arm in report.arms if arm.arm == report.baseline
    )


def _headline_comparisons(comparisons: Sequence[Comparison]) -> list[Comparison]:
    """The primary comparison, the largest of each verdict, then the largest; listed from best to worst."""
    by_size = sorted(comparisons, key=lambda c: (c.verdict not in ("helps", "harms"), -abs(c.gain or 0)))
    largest = {c.verdict: c for c in reversed(by_size)}
    by_size.sort(key=lambda c: (not c.primary, largest[c.verdict] is not c))
    return sorted(by_size[:_MOST_LINES], key=lambda c: (not c.primary, -(c.gain or 0)))


def _comparison_line(report: Report, c: Comparison) -> str:
    if c.gain is None:
        return f"{c.label}: no task has a score both here and in the baseline. Check that the task ids agree."
    spread = f"95% interval {points_range(c.interval)}" if c.interval else "one cluster, so descriptive only"
    if c.p_adjusted is not None and interval_overstates(c):
        spread += f", but {'adjusted ' if c.p_adjusted != c.p else ''}{p_clause(c.p_adjusted)}"
    measure = f"{report.settings.metric} " if report.settings.graded else ""
    cost = f", at {c.cost_ratio.ratio:.2f} times the cost" if c.cost_ratio else ""
    if not cost and c.input_ratio:
        cost = f", with {c.input_ratio.ratio:.2f} times the input tokens"
    if cost and any(built.key == c.key for built in report.builds):
        cost += " once built"
        if c.full_cost_ratio:
            cost += f" ({c.full_cost_ratio.ratio:.2f} with building)"
    return (
        f"{c.label}{' (primary)' if c.primary else ''}: {measure}{percent(c.arm_rate)} against "
        f"{percent(c.baseline_rate)}, {points(c.gain)} points ({spread}). "
        f"It rescues {c.rescued:,} of {counted(c.tasks, 'task')} and harms {c.harmed or 'none'}{cost}."
    )


def _why_no_comparison(report: Report) -> str:
    arms = [arm.arm for arm in report.arms]
    scored = {cell.arm for cell in report.cells if cell.tasks}
    if not arms:
        return "Nothing has been recorded yet."
    if not scored:
        return (
            "There are no outcomes yet, so this report gives cost alone. To learn whether memory helps, add "
            "each task's score with `memtoll import FILE --arm ARM`."
        )
    if report.baseline and report.baseline not in arms:
        return f"Nothing is compared, because the baseline, {report.baseline}, has not been run."
    if len(arms) == 1:
        return (
            f"There is only one arm, {arms[0]}, so nothing is compared. Record or import the same tasks "
            "under another arm, then name the one without memory with `memtoll report --baseline ARM`."
        )
    if report.baseline is None:
        return (
            f"No baseline is chosen, so nothing is compared. Name one of {series(arms)} with "
            "`memtoll report --baseline ARM`."
        )
    if unscored := [arm for arm in arms if arm not in scored]:
        return (
            f"Nothing is compared, because there are no outcomes for {series(unscored)}. "
            "Add them with `memtoll import FILE --arm ARM`."
        )
    return (
        f"Nothing is compared, because the baseline, {report.baseline}, has no scored cell at the other "
        "arms' factor values. Run it at the same values."
    )


def _cell_line(report: Report, cell: Cell) -> str:
    parts = []
    if cell.tasks:
        spread = f" (95% interval {percent_range(cell.interval)})" if cell.interval else ""
        measure = report.settings.metric if report.settings.graded else "success"
        parts.append(f"{percent(cell.success_rate)} {measure} on {counted(cell.tasks, 'task')}{spread}")
    if cell.calls:
        parts.append(counted(cell.calls, "call"))
    if cell.input_tokens is not None:
        used = [count(n, at_least=cell.unknown_usage > 0) for n in (cell.input_tokens, cell.output_tokens)]
        parts.append(f"{used[0]} input and {used[1]} output tokens")
    if cell.cost_usd is not None:
        parts.append(usd(cell.cost_usd, at_least=cell.unknown_cost > 0))
    return f"{cell.label}: {', '.join(parts) or 'no scores and no calls'}."


def _baseline_choice(report: Report) -> Entry:
    reasons = {"name": "because of its name", "no-memory": "as the only arm that shows no memory"}
    if report.baseline_choice not in reasons or len(report.arms) < 2:
        return None
    reason = reasons[report.baseline_choice]
    return f"({report.baseline} is the baseline {reason}; `memtoll report --baseline ARM` names another.)"


def _audit_warning(report: Report) -> Entry:
    codes = dict.fromkeys(finding.code for finding in report.findings if finding.severity == "serious")
    problems = "a serious problem" if len(codes) == 1 else "serious problems"
    return bool(codes) and f"The audit found {problems} ({series(codes)}): read it before relying on this."
