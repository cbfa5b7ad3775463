"""The check of the judge: each gain by another judge, and corrected by the user's marks."""

from collections.abc import Iterator

from memtoll.analyzer.db.answers import METRIC_PREFIX
from memtoll.analyzer.document.blocks import Item, Section
from memtoll.analyzer.document.numbers import count, counted, percent, points, points_range, series
from memtoll.analyzer.render.sections import aside, bullets, section, table
from memtoll.analyzer.report.model import Report
from memtoll.analyzer.report.model.gains import CorrectedGain
from memtoll.proxy.common.cell import CellKey

_GAPS = {
    "too-few-marks": "has no corrected gain yet. Mark more of the sheet, from the top, and read it back.",
    "answers-changed": "has no corrected gain, as its answers changed after the sample was drawn. Draw a new "
    "sheet; marks of unchanged answers are kept.",
}
_NOT_SIMULATED = {
    "clusters": "The correction was not simulated on clusters. It treats tasks as independent, so its "
    "interval may be too narrow here.",
    "graded": "The correction was not simulated on graded scores. It gives the gain in right answers.",
    "trials": "The correction was not simulated on several trials. It uses each task's first.",
}


def judge_check(report: Report) -> Section:
    rejudged = [
        {
            "Cell": each.label,
            "Judge": each.judge,
            "Tasks": count(each.tasks),
            "No verdict": each.tasks_left_out > 0 and count(each.tasks_left_out),
            "Baseline": percent(each.baseline_rate),
            "Arm": percent(each.arm_rate),
            "Gain": points(each.gain),
            "95% interval": points_range(each.interval),
        }
        for each in report.rejudged
    ]
    corrected = [
        {
            "Cell": each.label,
            "Judge": each.judge or "as stored",
            "Marked": f"{count(each.marked)} of {count(each.drawn)}",
            "Judged gain": points(each.judged_gain),
            "Corrected gain": points(each.gain),
            "95% interval": points_range(each.interval),
        }
        for each in report.corrected
    ]
    metrics = dict.fromkeys(METRIC_PREFIX + each.judge for each in report.rejudged)
    limits = dict.fromkeys(name for each in report.corrected if each.interval for name in each.not_simulated)
    return section(
        "judge",
        "Check of the judge",
        table(rejudged, ["Judge"], "Every arm's answers, scored again by one judge"),
        aside(
            bool(metrics)
            and not report.settings.metric.startswith(METRIC_PREFIX)
            and "The rest of this report uses the stored scores. For all of it by a judge, choose the metric "
            f"{series(metrics)}."
        ),
        table(corrected, ["Judge"], "Corrected by your marks on a sample of tasks"),
        bullets(item for each in report.corrected for item in _remarks(report, each)),
        aside(*(_NOT_SIMULATED[name] for name in limits)),
    )


def _remarks(report: Report, each: CorrectedGain) -> Iterator[Item]:
    if each.gap:
        yield Item(f"{each.label} {_GAPS[each.gap]}")
    if each.interval is None:
        return
    low, high = each.interval
    if not low <= each.judged_gain <= high:
        way = "favours" if each.judged_gain > high else "is harder on"
        yield Item(
            f"By your marks, the judge {way} {each.label}: its gain lies outside the corrected interval."
        )
    verdict = next(c.verdict for c in report.comparisons if c.key == CellKey(each.arm, each.factors))
    if (verdict == "helps" and low <= 0) or (verdict == "harms" and high >= 0):
        marks = counted(each.marked, "marked task")
        yield Item(f"The verdict on {each.label} rests on the judge: {marks} do not confirm it.")
