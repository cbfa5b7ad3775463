"""What weakens an answer, from the gravest to the mildest. The answer gives only the first."""

from collections.abc import Iterator

from memtoll.analyzer.audit.checks import incomplete
from memtoll.analyzer.document.numbers import FEW_NAMES, counted, percent, points, series
from memtoll.analyzer.report.gains.caveats import PROVISIONAL
from memtoll.analyzer.report.gains.dependence import FEW_OWNERS, SPLIT_OWNERS
from memtoll.analyzer.report.model import Report
from memtoll.analyzer.report.model.gains import Comparison
from memtoll.analyzer.report.recommendation.figures import cell_of, score_level
from memtoll.analyzer.report.recommendation.rule import Candidate, Selected

_STAND_IN = "A stand-in gave the answers, not a language model."
ABOUT_OWNERS = (FEW_OWNERS, SPLIT_OWNERS)
"""The caveats that every answer gives, beside its main weakness."""


def doubts(report: Report, comparison: Comparison) -> Iterator[str]:
    """What weakens one comparison, whatever its verdict."""
    if report.stand_in:
        yield _STAND_IN
    for marked in report.corrected:
        if (
            marked.key == comparison.key
            and comparison.verdict == "helps"
            and marked.interval
            and marked.interval[0] <= 0
        ):
            yield f"It rests on the judge: your {counted(marked.marked, 'marked task')} do not confirm it."
    caveats = sorted(comparison.caveats, key=lambda it: (it.code != PROVISIONAL, it.severity == "note"))
    yield from (caveat.message for caveat in caveats if caveat.code not in ABOUT_OWNERS)


def weaknesses(report: Report, selected: Selected) -> Iterator[str]:
    """There is always at least one."""
    chosen, best = selected.chosen, selected.best.comparison
    c = chosen.comparison
    elsewhere = [other for other in report.comparisons if other.arm == c.arm and other.key != c.key]
    if report.stand_in:
        yield _STAND_IN
    if chosen.short_as_scored:
        yield f"On the scores that there are, it falls short of {best.label}; missing ones could undo that."
    if worse := [other.label for other in elsewhere if other.verdict == "harms"]:
        yield f"The same arm scores below the baseline as {series(worse, FEW_NAMES)}."
    yield from doubts(report, c)
    if chosen.missing_scores:
        yield from _worst_shortfall(chosen, best)
    if missing := c.if_missing:
        scores = counted(missing.scores, "missing score")
        yield f"With {scores} set against it, the gain is {points(missing.lowest.estimate)} points."
    if unfinished := [it.comparison.label for it in selected.candidates if _might_have_won(it, chosen)]:
        yield f"Missing scores rule out {series(unfinished, FEW_NAMES)}, which may do as well for less."
    if promising := [it.comparison.label for it in selected.candidates if _might_be_better(report, it, c)]:
        yield f"It may be worse than {series(promising, FEW_NAMES)}, where scores are missing."
    unpriced = [it.comparison.label for it in selected.candidates if it.cost_usd is None and it.is_eligible]
    if unpriced and chosen.cost_usd is not None:
        yield f"The cost of {series(unpriced, FEW_NAMES)} is unknown, and may be lower."
    if unranked := series((other.label for other in selected.unranked), FEW_NAMES):
        yield f"It shares no task with {unranked}, where a gain is shown too."
    yield from _better_baselines(report, c)
    yield from _worst_shortfall(chosen, best)
    if unshown := [other.label for other in elsewhere if other.verdict != "helps"]:
        yield f"No gain is shown for {series(unshown, FEW_NAMES)}."
    for finding in report.findings:
        may_be_of_others = (
            finding.code == incomplete.CODE and len(report.cells) > 2
        )  # it counts over them all
        if finding.severity == "warning" and not finding.cells and not may_be_of_others:
            yield finding.message
    if c.stop and report.stopping and c.stop.look < report.stopping.looks:
        yield "It stopped early, which tends to overstate a gain."
    if c.lowered:
        yield f"It scores lower than the baseline on {c.lowered:,} of {counted(c.tasks, 'task')}."
    if c.interval:
        yield f"The gain could be as small as {points(c.interval[0])} points."
    yield "It holds only for tasks like these."


def _worst_shortfall(chosen: Candidate, best: Comparison) -> Iterator[str]:
    if chosen.shortfall and chosen.shortfall.interval:
        missing = (
            f", given {counted(chosen.missing_scores, 'missing score')}" if chosen.missing_scores else ""
        )
        most = 100 * chosen.shortfall.interval[1]
        yield f"It could be up to {most:.1f} points worse than {best.label}{missing}."


def _might_have_won(other: Candidate, chosen: Candidate) -> bool:
    if other.cost_usd is None or not other.is_unfinished or other.short_as_scored:
        return False
    return chosen.cost_usd is None or other.cost_usd < chosen.cost_usd


def _might_be_better(report: Report, other: Candidate, chosen: Comparison) -> bool:
    is_ahead = score_level(report, other.comparison) > score_level(report, chosen)
    return is_ahead and other.comparison.if_missing is not None


def _better_baselines(report: Report, c: Comparison) -> Iterator[str]:
    """Another value of a factor may do as much for the same tasks as memory does."""
    tasks = {result.task for result in cell_of(report, c).task_results}
    for cell in report.cells:
        is_other = cell.arm == report.baseline and cell.key != c.baseline
        is_as_good = is_other and (cell.success_rate or 0) >= score_level(report, c)
        if is_as_good and any(result.task in tasks for result in cell.task_results):
            yield f"The baseline itself reaches {percent(cell.success_rate)} as {cell.label}."
