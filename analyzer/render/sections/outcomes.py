"""Each cell's success, and its gain over the baseline."""

from collections.abc import Iterator, Sequence

from memtoll.analyzer.document.blocks import Bullets, Item, Section, TableBlock
from memtoll.analyzer.document.numbers import (
    FEW_NAMES,
    about,
    count,
    counted,
    p_value,
    percent,
    percent_range,
    points,
    points_range,
    series,
)
from memtoll.analyzer.render.sections import OptionalText, aside, bullets, paragraph, section, table
from memtoll.analyzer.report.model import Report
from memtoll.analyzer.report.model.cells import Cell
from memtoll.analyzer.report.model.gains import Comparison, Effect, GainVerdict
from memtoll.analyzer.stats import ALPHA

_HEAD_TO_HEAD: dict[GainVerdict, str] = {"helps": "better", "harms": "worse"}


def success(report: Report) -> Section:
    cells, settings = report.cells, report.settings
    title = f"Mean {settings.measure_name}" if settings.graded else "Success"
    if not any(cell.tasks or cell.errored_episodes for cell in cells):
        return section("outcomes", title)
    most = max(cell.trials for cell in cells)
    ks = sorted({k for k in (2, 3, most) if 1 < k <= most})
    rows = [
        {
            "Cell": cell.label,
            "Tasks": count(cell.tasks),
            "Trials": most > 1 and _trials(cell),
            "Passed": cell.tasks > 0 and count(cell.passed),
            "Mean" if settings.graded else "Success": cell.tasks > 0 and percent(cell.success_rate),
            "95% interval": cell.interval and percent_range(cell.interval),
            **{f"pass^{k}": k <= cell.trials and percent(cell.pass_hat_k[str(k)]) for k in ks},
            "Errored": cell.errored_episodes > 0 and count(cell.errored_episodes),
            "Missing": cell.missing_episodes > 0 and count(cell.missing_episodes),
        }
        for cell in cells
    ]
    low, high = settings.score_range
    return section(
        "outcomes",
        title,
        table(rows),
        bullets(Item(cell.label, lines) for cell in cells if (lines := tuple(_troubled_tasks(cell)))),
        aside(
            settings.graded
            and f"Means and gains are percentages of the range {low:g} to {high:g}. "
            f"A trial passes at {settings.pass_mark:g}.",
            settings.lower_is_better
            and f"A lower {settings.metric} is better, so it is reversed: {low:g} counts as 100%, "
            f"and {high:g} as 0%.",
            most > 1
            and "Trials are averaged within each task, and a task passes when at least half of its trials "
            "do. pass^k is the chance that k trials of a task all pass"
            + (", among the tasks that have so many" if any(c.min_trials < c.trials for c in cells) else "")
            + ".",
            any(cell.errored_episodes or cell.missing_episodes for cell in cells)
            and "An errored episode keeps its score, if it has one. One with no score "
            + (
                "counts as a failure, as was declared, unless the gateway was at fault."
                if settings.errors_fail
                else "is missing, and is neither a pass nor a failure."
            ),
        ),
    )


def _trials(cell: Cell) -> str:
    return str(cell.trials) if cell.min_trials == cell.trials else f"{cell.min_trials} to {cell.trials}"


def _troubled_tasks(cell: Cell) -> Iterator[str]:
    if cell.errored_episodes:
        yield f"errored: {series(result.task for result in cell.task_results if result.errors)}"
    if cell.tasks and (missing := [result.task for result in cell.task_results if not result.trials]):
        yield f"no score: {series(missing)}"


def verdict_label(report: Report, verdict: GainVerdict) -> str:
    return _HEAD_TO_HEAD.get(verdict, verdict) if report.head_to_head else verdict


def effect_columns(effect: Effect, in_part: bool) -> dict[str, OptionalText]:
    """`in_part`: a task of this table may lose some of its score and not count as harmed."""
    return {
        "Tasks": count(effect.tasks),
        "Clusters": effect.units != effect.tasks and count(effect.units),
        "Rescued": count(effect.rescued),
        "Harmed": count(effect.harmed),
        "Scored lower": in_part and count(effect.lowered),
        "Gain": points(effect.gain),
        "95% interval": effect.interval and points_range(effect.interval),
    }


def gains(report: Report, compact: bool) -> Section:
    comparisons, title = report.comparisons, f"Gain over the baseline ({report.baseline})"
    if not comparisons:
        return section("comparisons", title)
    adjusted = sum((c.p is not None or c.stop is not None) and not c.primary for c in comparisons)
    in_part = any(c.lowered != c.harmed for c in comparisons)
    rows = [
        {
            "Cell": c.label,
            "Against": not c.baseline.factors.items() <= c.factors.items() and c.baseline.label,
            **effect_columns(c, in_part),
            "p": c.p is not None and p_value(c.p),
            "Holm p": adjusted > 1 and not c.stop and ("primary" if c.primary else p_value(c.p_adjusted)),
            "Verdict": verdict_label(report, c.verdict),
        }
        for c in comparisons
    ]
    uncompared = [cell.label for cell in report.uncompared]
    done = {*report.uncompared, *(c.key for c in comparisons)}
    unscored = [cell.label for cell in report.cells if cell.arm != report.baseline and cell.key not in done]
    return section(
        "comparisons",
        title,
        table(rows, words=["Against", "Verdict"]),
        aside(
            "Gains are in percentage points. A rescued task fails in the baseline and passes in the arm; a "
            "harmed task does the reverse.",
            _baseline_flips(comparisons),
            any(map(interval_overstates, comparisons))
            and "An interval can exclude 0 while its verdict is inconclusive, because the stricter "
            f"{'Holm p' if adjusted > 1 else 'p'} decides.",
        ),
        paragraph(
            bool(uncompared)
            and f"Not compared, as the baseline has no single cell at the same factor values: "
            f"{series(uncompared)}.",
            bool(unscored) and f"Not compared, as one side has no scores: {series(unscored)}.",
        ),
        _outlook(comparisons, adjusted),
        _task_table(comparisons) if compact else _task_bullets(comparisons),
    )


def interval_overstates(comparison: Comparison) -> bool:
    undecided = comparison.verdict == "inconclusive" and (comparison.p_adjusted or 0) >= ALPHA
    return (
        undecided and comparison.interval is not None and comparison.interval[0] * comparison.interval[1] > 0
    )


def _baseline_flips(comparisons: Sequence[Comparison]) -> OptionalText:
    rates = {c.baseline.label: c.baseline_flip_rate for c in comparisons if c.baseline_flip_rate is not None}
    each = series(f"{percent(rate)} of tasks in {label}" for label, rate in rates.items())
    return (
        bool(rates)
        and f"Some harm is chance: between trials of the baseline, a pass turns into a failure on {each}."
    )


def _outlook(comparisons: Sequence[Comparison], adjusted: int) -> TableBlock | None:
    rows = []
    for c in comparisons:
        if c.outlook:
            detectable, needed = c.outlook.detectable_gain, c.outlook.tasks_needed
            least = f"{100 * detectable:.1f} points" if detectable else "none"
            more = about(needed - c.tasks) if needed else "no difference seen"
            rows.append(
                {
                    "Cell": c.label,
                    "Tasks run": count(c.tasks),
                    "Smallest gain they could detect": least,
                    "More tasks to settle the difference seen": more,
                }
            )
    allowing = f", allowing for {counted(adjusted, 'comparison')}" if adjusted > 1 else ""
    return table(rows, caption=f"What the inconclusive results can show, with 80% power{allowing}")


def _task_lists(c: Comparison) -> dict[str, Sequence[str]]:
    return {
        "harmed": c.harmed_tasks,
        "rescued": c.rescued_tasks,
        "left out, scored only in the baseline": c.only_in_baseline,
        "left out, scored only in the arm": c.only_in_arm,
    }


def _task_bullets(comparisons: Sequence[Comparison]) -> Bullets | None:
    items = (
        Item(c.label, tuple(f"{name}: {series(tasks)}" for name, tasks in _task_lists(c).items() if tasks))
        for c in comparisons
    )
    return bullets(item for item in items if item.details)


def _task_table(comparisons: Sequence[Comparison]) -> TableBlock | None:
    rows = [
        {"Cell": c.label, **{name.capitalize(): series(tasks, FEW_NAMES) for name, tasks in lists.items()}}
        for c in comparisons
        if any((lists := _task_lists(c)).values())
    ]
    return table(rows, words=rows[0] if rows else ())
