"""The answer in plain words. With any number of cells, it fits one screen."""

from collections import Counter
from collections.abc import Sequence

from memtoll.analyzer.audit.finding import Finding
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
from memtoll.analyzer.render.sections.outcomes import interval_overstates, measure_name, verdict_label
from memtoll.analyzer.render.sections.repeats import learning_headline
from memtoll.analyzer.render.sections.stopping import stop_sentence
from memtoll.analyzer.render.sections.toll import headline
from memtoll.analyzer.render.sections.variation import largest_change
from memtoll.analyzer.report.model import Report
from memtoll.analyzer.report.model.cells import Cell
from memtoll.analyzer.report.model.gains import Comparison, GainVerdict
from memtoll.proxy.common.cell import CellKey

_MOST_LINES = 4
_MOST_CAVEATS = 3
_VERBS: dict[GainVerdict, str] = {
    "helps": "helps",
    "harms": "harms",
    "equivalent": "makes no difference beyond the margin",
}


_HEAD_TO_HEAD_VERBS: dict[GainVerdict, str] = {
    "harms": "is worse",
    "helps": "is better",
    "equivalent": "is the same within the margin",
}


def answer(report: Report) -> Section:
    if report.comparisons:
        opening, shown = _verdicts(report), _headline_comparisons(report.comparisons)
        said = _caveats(shown)
        lines = [
            Item(_comparison_line(report, c), said[c.key], verdict_label(report, c.verdict)) for c in shown
        ]
    else:
        opening = _why_no_comparison(report)
        lines = [Item(_cell_line(report, cell)) for cell in report.cells[:_MOST_LINES]]
    hidden = len(report.comparisons or report.cells) - len(lines)
    return section(
        "answer",
        "Answer",
        paragraph(opening, _baseline_choice(report), _audit_warning(report)),
        bullets([*lines, *([Item(f"The tables below have the other {hidden:,}.")] if hidden else [])]),
        learning_headline(report),
        paragraph(largest_change(report)),
        headline(report),
    )


def _verdicts(report: Report) -> str:
    tally, total = Counter(c.verdict for c in report.comparisons), len(report.comparisons)
    verbs = _HEAD_TO_HEAD_VERBS if report.head_to_head else _VERBS
    found = [verdict for verdict in _VERBS if tally[verdict]]
    arms = list(dict.fromkeys(comparison.arm for comparison in report.comparisons))
    subject = arms[0] if len(arms) == 1 else "another arm" if report.head_to_head else "memory"
    against = f"Against the baseline, {report.baseline},"
    in_all = f" in all {total:,} comparisons" if total > 1 else ""
    if not found:
        either = "is better or worse" if report.head_to_head else "helps or harms"
        return f"{against} the data cannot tell whether {subject} {either}."
    if tally[found[0]] == total:
        if report.head_to_head and found != ["equivalent"]:
            who = subject if len(arms) == 1 else "Every other arm"
            return f"{who} {verbs[found[0]]} than the baseline, {report.baseline}{in_all and ','}{in_all}."
        return f"{against} {subject} {verbs[found[0]]}{in_all}."
    than = {"helps": " than it", "harms": " than it"} if report.head_to_head else {}
    counts = series(f"{verbs[verdict]}{than.get(verdict, '')} in {tally[verdict]:,}" for verdict in found)
    rest = tally["inconclusive"]
    which = f"other {rest:,}" if rest > 1 else "other"
    others = f" For the {which}, the data cannot tell." if rest else ""
    return f"{against} {subject} {counts} of {total:,} comparisons.{others}"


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
    measure = f"{measure_name(report)} " if report.settings.graded or report.settings.lower_is_better else ""
    cost = f", at {c.cost_ratio.ratio:.2f} times the cost" if c.cost_ratio else ""
    if not cost and c.input_ratio:
        cost = f", with {c.input_ratio.ratio:.2f} times the input tokens"
    if cost and any(built.key == c.key for built in report.builds):
        cost += " once built"
        if c.full_cost_ratio:
            cost += f" ({c.full_cost_ratio.ratio:.2f} with building)"
    return (
        f"{c.label}{' (primary)' if c.primary else ''}: {measure}{percent(c.arm_rate)} against "
        f"{percent(c.baseline_rate)}{_compared_on(report, c)}, {points(c.gain)} points ({spread}). "
        f"{_tasks_moved(report, c)}{cost}. {stop_sentence(report, c)}"
    ).rstrip()


def _compared_on(report: Report, c: Comparison) -> str:
    """Why the rates here are not those of the table of cells, if they are not."""
    rates = {cell.key: percent(cell.success_rate) for cell in report.cells}
    is_same = (rates[c.key], rates[c.baseline]) == (percent(c.arm_rate), percent(c.baseline_rate))
    return "" if is_same else " on the tasks and trials that both have"


def _tasks_moved(report: Report, c: Comparison) -> str:
    tasks = counted(c.tasks, "task")
    if report.head_to_head or (c.raised, c.lowered) != (c.rescued, c.harmed):
        moved = f"It scores higher on {c.raised:,} of {tasks} and lower on {c.lowered or 'none'}"
    else:
        moved = f"It rescues {c.rescued:,} of {tasks} and harms {c.harmed or 'none'}"
    if c.lowered and c.baseline_flip_rate:
        moved += f" (between its own trials, the baseline loses {percent(c.baseline_flip_rate)} of tasks)"
    return moved


def _caveats(shown: Sequence[Comparison]) -> dict[CellKey, tuple[str, ...]]:
    """What weakens each verdict, and what would settle it. Each is spelled out the first time only."""
    said: set[Finding] = set()
    lines = {}
    for c in shown:
        spelled = [it for it in c.caveats if it not in said][:_MOST_CAVEATS]
        advised = {it.code for it in said}
        own = [it.message if it.code in advised else f"{it.message} {it.advice}" for it in spelled]
        if others := dict.fromkeys(it.code for it in c.caveats if it not in spelled):
            own.append(f"Also weakened by: {series(others)}.")
        said.update(spelled)
        lines[c.key] = tuple(own)
    return lines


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
        measure = measure_name(report) if report.settings.graded else "success"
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
