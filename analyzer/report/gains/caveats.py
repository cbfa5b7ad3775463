"""What weakens one comparison's verdict, and what would settle it. Each is said beside the verdict."""

from collections.abc import Iterable, Iterator, Sequence

from duckdb import DuckDBPyConnection
from msgspec.structs import replace

from memtoll.analyzer.audit.finding import Finding
from memtoll.analyzer.document.numbers import counted, points, series
from memtoll.analyzer.report.model.gains import Comparison, IfMissing
from memtoll.analyzer.report.options import SCORE, ReportOptions
from memtoll.analyzer.results.direction import reads_as_loss
from memtoll.analyzer.stats import ALPHA
from memtoll.analyzer.stats.power import fewest_units
from memtoll.proxy.common.cell import CellKey

MISSING_SCORES, CARRY_OVER, PROVISIONAL = "missing-scores", "carry-over", "provisional"

_MANY_MISSING = 0.1  # for each paired task

WIDE_INTERVAL = Finding(
    "wide-interval",
    "note",
    "The test alone would give a verdict, but a few unseen tasks that go the other way could cancel it.",
    advice="Run more tasks, or more owners or clusters where those are the unit.",
)


def missing_advice(errored: int) -> str:
    if not errored:
        return "Run and score those episodes."
    return (
        "Score those episodes. If the agent itself failed in those that have an error, count that with "
        "`memtoll report --errors-fail`, or `errors_fail` in a study's [analysis]."
    )


def missing_scores(comparison: Comparison, missing: IfMissing) -> Finding:
    """`c` has the verdict of the scores that there are."""
    is_open = comparison.verdict == "inconclusive"
    lines = [
        f"{counted(len(tasks), 'task')} scored only in {cell.label}: {series(tasks)}"
        for cell, tasks in (
            (comparison.baseline, comparison.only_in_baseline),
            (comparison.key, comparison.only_in_arm),
        )
        if tasks
    ]
    return Finding(
        MISSING_SCORES,
        "warning" if is_open and missing.scores < _MANY_MISSING * comparison.tasks else "serious",
        f"The result of {comparison.label} depends on {counted(missing.scores, 'missing score')}, "
        f"which could put the gain anywhere from {points(missing.lowest.estimate)} "
        f"to {points(missing.highest.estimate)} points.",
        tuple(lines),
        missing_advice(missing.errored),
        cells=(comparison.key,),
    )


def carry_over(comparison: Comparison, arms: Sequence[str]) -> Finding:
    """`c` has the verdict that independent tasks would get."""
    looks_decided = comparison.verdict != "inconclusive" or (
        comparison.p_adjusted is not None and comparison.p_adjusted < ALPHA
    )
    return Finding(
        CARRY_OVER,
        "serious" if looks_decided else "warning",
        f"Memory carried over between tasks in {series(arms)}, so they are not independent, and the interval "
        "and test describe this one order only.",
        advice=f"Set `orders = 5` in the study's plan. Or run {fewest_units()} or more sequences, each from "
        "an empty memory: give each its own owner, or name the attribute that they differ in as both "
        "`carries_over` and the cluster.",
        cells=(comparison.key,),
    )


def read_backwards(
    db: DuckDBPyConnection, cells: Sequence[CellKey], options: ReportOptions
) -> Iterator[Finding]:
    """A score whose name says that lower is better, where nobody has said which is."""
    if options.lower_is_better is not None:
        return
    if options.metric and options.metric != SCORE:
        names = list(filter(reads_as_loss, [options.metric]))
    else:
        rows = db.execute(
            "SELECT DISTINCT loss_column FROM report_episodes WHERE loss_column <> '' ORDER BY 1"
        )
        names = [name for (name,) in rows.fetchall()]
    if names:
        yield Finding(
            "score-direction",
            "serious",
            f"A higher {series(names)} is counted as better, though the name suggests the reverse.",
            advice="Say which it is with `memtoll report --lower-is-better` or `--higher-is-better`, or with "
            "`lower_is_better` in a study's [analysis].",
            cells=tuple(cells),
        )


def for_audit(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """A note is said beside its verdict alone, so that the audit of a sound study stays quiet."""
    return tuple(finding for finding in findings if finding.severity != "note")


def beside(comparisons: Sequence[Comparison], findings: Sequence[Finding]) -> tuple[Comparison, ...]:
    """Each comparison with the findings that concern it, after its own caveats."""
    concerned = [(finding, set(finding.cells)) for finding in dict.fromkeys(findings) if finding.cells]

    def caveats_of(c: Comparison) -> tuple[Finding, ...]:
        others = (finding for finding, cells in concerned if c.key in cells or c.baseline in cells)
        if c.stop and c.stop.reason != "undecided":  # its baseline may go on, but its verdict is final
            others = (finding for finding in others if finding.code != PROVISIONAL)
        return tuple(dict.fromkeys([*c.caveats, *others]))

    return tuple(replace(c, caveats=caveats_of(c)) for c in comparisons)
