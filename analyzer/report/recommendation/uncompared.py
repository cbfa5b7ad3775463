"""The answer of a report that compares nothing: why not, and what to do next."""

from memtoll.analyzer.audit.checks import baseline_memory
from memtoll.analyzer.document.numbers import series
from memtoll.analyzer.report.model import Report


def why_no_comparison(report: Report) -> str:
    arms = [arm.arm for arm in report.arms]
    scored = {cell.arm for cell in report.cells if cell.tasks}
    if not arms:
        return "Nothing has been recorded yet."
    if not scored:
        return (
            "There are no outcomes yet, so this report gives cost alone. To learn whether memory helps, add "
            "each task's score with `memtoll import FILE --arm ARM`."
        )
    if report.comparisons:
        return (
            f"Nothing is compared, because no task has a score both in the baseline, {report.baseline}, and "
            "in another arm. Check that the task ids agree."
        )
    if report.baseline and report.baseline not in arms:
        return f"Nothing is compared, because the baseline, {report.baseline}, has not been run."
    if len(arms) == 1:
        if found := next((it for it in report.findings if it.code == baseline_memory.CODE), None):
            return f"There is only one arm, so nothing is compared. {found.message} {found.advice}"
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
