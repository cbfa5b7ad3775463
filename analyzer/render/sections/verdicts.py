"""The main comparisons in sentences, each with all that weakens it and what would settle that."""

from collections.abc import Sequence

from memtoll.analyzer.audit.finding import Finding
from memtoll.analyzer.document.blocks import Item, Section
from memtoll.analyzer.document.numbers import (
    counted,
    p_clause,
    percent,
    points,
    points_range,
    series,
    times_the_cost,
)
from memtoll.analyzer.render.sections import bullets, paragraph, section
from memtoll.analyzer.render.sections.outcomes import interval_overstates, verdict_label
from memtoll.analyzer.render.sections.stopping import stop_sentence
from memtoll.analyzer.render.sections.variation import largest_change
from memtoll.analyzer.report.model import Report
from memtoll.analyzer.report.model.gains import Comparison
from memtoll.proxy.common.cell import CellKey

_MOST_LINES = 4
_MOST_CAVEATS = 3


def verdicts(report: Report) -> Section:
    if not report.comparisons:
        return section("verdicts", "Verdicts")
    shown = _headline_comparisons(report.comparisons)
    said = _caveats(shown)
    lines = [Item(_comparison_line(report, c), said[c.key], verdict_label(report, c.verdict)) for c in shown]
    if hidden := len(report.comparisons) - len(lines):
        lines.append(Item(f"The tables below have the other {hidden:,}."))
    return section("verdicts", "Verdicts", bullets(lines), paragraph(largest_change(report)))


def _headline_comparisons(comparisons: Sequence[Comparison]) -> list[Comparison]:
    """The primary comparison, the largest of each verdict, then of each arm; listed from best to worst."""
    by_size = sorted(comparisons, key=lambda c: (c.verdict not in ("helps", "harms"), -abs(c.gain or 0)))
    largest = {c.verdict: c for c in reversed(by_size)}
    first_of_arm = {c.arm: c for c in reversed(by_size)}
    by_size.sort(key=lambda c: (not c.primary, largest[c.verdict] is not c, first_of_arm[c.arm] is not c))
    return sorted(by_size[:_MOST_LINES], key=lambda c: (not c.primary, -(c.gain or 0)))


def _comparison_line(report: Report, c: Comparison) -> str:
    if c.gain is None:
        return f"{c.label}: no task has a score both here and in the baseline. Check that the task ids agree."
    spread = f"95% interval {points_range(c.interval)}" if c.interval else "one cluster, so descriptive only"
    if c.p_adjusted is not None and interval_overstates(c):
        spread += f", but {'adjusted ' if c.p_adjusted != c.p else ''}{p_clause(c.p_adjusted)}"
    measure = (
        f"{report.settings.measure_name} "
        if report.settings.graded or report.settings.lower_is_better
        else ""
    )
    cost = f", at {times_the_cost(c.cost_ratio.ratio)}" if c.cost_ratio else ""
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
