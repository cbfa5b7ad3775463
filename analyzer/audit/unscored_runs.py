"""For `incomplete`: runs with no scores and no task ids, which are either abandoned or shared out."""

from collections.abc import Iterator
from typing import NamedTuple

from memtoll.analyzer.audit.finding import Finding, Severity, evidence
from memtoll.analyzer.audit.subject import AuditData
from memtoll.analyzer.document.numbers import counted, series, usd

# One ingestion for each scored run is as it should be, however alike they are.
_RUNS = """
    WITH judged AS (
        SELECT *, count(*) FILTER (is_repeat AND NOT is_abandoned) OVER (PARTITION BY cell) > (
            SELECT count(DISTINCT root) FROM audit_episodes AS e WHERE e.cell = c.cell AND has_outcome
        ) AS has_spares
        FROM step_unscored_runs JOIN audit_cells AS c USING (arm, factors)
    ),
    spent AS (SELECT root, sum(calls) AS calls, fsum(spent_usd) AS usd FROM audit_runs GROUP BY root)
    SELECT cell, root, calls, usd, ended_badly, is_abandoned,
        if(
            is_abandoned,
            NOT (is_repeat_of_scored OR came_last),
            ended_badly OR (is_attempt AND has_scored_attempt) OR (is_repeat AND has_spares)
        )
    FROM judged JOIN spent USING (root) ORDER BY cell, root
"""


class _Run(NamedTuple):
    cell: int
    name: str
    calls: int
    spent_usd: float | None
    ended_badly: bool
    is_abandoned: bool
    is_in_doubt: bool


def unscored_runs(subject: AuditData, code: str) -> Iterator[Finding]:
    if not subject.rows("SELECT 1 FROM step_unscored_runs LIMIT 1"):
        return
    runs = [_Run(*row) for row in subject.rows(_RUNS)]

    def finding(chosen: list[_Run], severity: Severity, effect: str, advice: str) -> Finding:
        names = series(run.name for run in chosen)
        subject_is = f"The run {names} has" if len(chosen) == 1 else f"The runs {names} have"
        return Finding(
            code,
            severity,
            f"{subject_is} no task ids, and no scores that count. Those calls {effect}",
            evidence(
                f"{subject.label(run.cell)}: {run.name} made {counted(run.calls, 'call')} "
                f"for {usd(run.spent_usd)}" + (", and ended badly" if run.ended_badly else "")
                for run in chosen
            ),
            advice,
            subject.keys(run.cell for run in chosen if run.is_in_doubt),
        )

    if shared := [run for run in runs if run.is_in_doubt and not run.is_abandoned]:
        yield finding(
            shared,
            "warning",
            "are charged to other runs' tasks, so the cost is too high unless they served those tasks.",
            "If it built the memory that they used, all is well. Otherwise add its scores with "
            f"`memtoll import`, or remove it: {subject.forget_command(run.name for run in shared)}.",
        )
    if unsure := [run for run in runs if run.is_in_doubt and run.is_abandoned]:
        yield finding(
            unsure,
            "warning",
            "count as an abandoned attempt, so the cost is too low if a later run went on from them.",
            "If one did, record the arm again in one run. If it began afresh, the cost is right, and "
            f"{subject.forget_command(run.name for run in unsure)} ends this warning.",
        )
    if abandoned := [run for run in runs if run.is_abandoned and not run.is_in_doubt]:
        yield finding(
            abandoned,
            "note",
            "count as an abandoned attempt: they were spent, and are in no arm's cost.",
            "To make it a trial, resume it, or add its scores with `memtoll import FILE --run RUN`.",
        )
