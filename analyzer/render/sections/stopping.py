"""Where each comparison stopped, why, and what that saved."""

from memtoll.analyzer.document.blocks import Section
from memtoll.analyzer.document.numbers import count, counted, points_range, series, usd
from memtoll.analyzer.render.sections import aside, paragraph, section, table
from memtoll.analyzer.report.model import Report
from memtoll.analyzer.report.model.gains import Comparison
from memtoll.analyzer.report.stopping.model import Stopping
from memtoll.analyzer.stats import StopReason

_REASONS: dict[StopReason, str] = {
    "helps": "a gain is shown",
    "harms": "a loss is shown",
    "equivalent": "within the margin",
    "futile": "no prospect of a verdict",
    "last-look": "all tasks were run",
    "undecided": "the next block is unfinished",
}


def stop_sentence(report: Report, comparison: Comparison) -> str:
    """Empty for a comparison that could not stop."""
    if not (comparison.stop and report.stopping):
        return ""
    look = f"look {comparison.stop.look} of {report.stopping.looks}"
    if comparison.stop.reason == "undecided":
        return (
            f"It is undecided after {look}." if comparison.stop.look else "It has not reached its first look."
        )
    return f"It stopped at {look}: {_REASONS[comparison.stop.reason]}."


def saved_sentence(stopping: Stopping) -> str:
    if not stopping.saved_episodes:
        return "Stopping early has saved nothing."
    cost = "whose cost is unknown" if stopping.saved_usd is None else f"or about {usd(stopping.saved_usd)}"
    return f"Stopping early saved {counted(stopping.saved_episodes, 'episode')}, {cost}."


def stopping(report: Report) -> Section:
    if not (plan := report.stopping):
        return section("stopping", "Stopping early")
    rows = [
        {
            "Cell": c.label,
            "Look": f"{c.stop.look} of {plan.looks}",
            "Tasks": f"{count(c.tasks)} of {count(plan.planned_tasks)}",
            "Sum": c.stop.look > 0 and f"{c.stop.sum:+.6g}",
            "Cutoff": c.stop.cutoff is not None and f"{c.stop.cutoff:.6g}",
            "Valid interval": c.stop.look > 0 and c.interval and points_range(c.interval),
            "Reason": _REASONS[c.stop.reason],
        }
        for c in report.comparisons
        if c.stop
    ]
    in_full = series(cell.label for cell in plan.in_full)
    return section(
        "stopping",
        "Stopping early",
        table(rows, words=["Reason"]),
        paragraph(saved_sentence(plan), bool(in_full) and f"A claim needs all the tasks of {in_full}."),
        aside(
            bool(rows)
            and "A difference is shown when the sum of the tasks' differences is as far from 0 as the "
            "cutoff. The intervals are widened for every look and comparison, and no ordinary p is valid. "
            "An early stop gives the sign of a gain, and tends to overstate its size. Each arm is compared "
            "with the baseline on its own blocks only."
        ),
    )
