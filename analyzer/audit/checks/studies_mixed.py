"""`studies-mixed`: several studies or plans ran one cell, so their episodes replace each other or pool."""

from collections.abc import Iterator

from memtoll.analyzer.audit.finding import Finding, NotRun, evidence
from memtoll.analyzer.audit.subject import AuditData
from memtoll.analyzer.document.numbers import series

CODE = "studies-mixed"

_SHARED_CELLS = """
    SELECT cell, list(DISTINCT study ORDER BY study)
    FROM (
        SELECT arm, factors::TEXT AS factors, labels ->> 'study' AS study
        FROM audit_runs WHERE kind <> 'build'
    )
    JOIN audit_cells USING (arm, factors)
    WHERE study IS NOT NULL
    GROUP BY cell HAVING count(DISTINCT study) > 1 ORDER BY cell
"""
_POOLED_PLANS = """
    SELECT DISTINCT cell
    FROM (SELECT root, labels ->> 'study' AS study, labels ->> 'identity' AS identity FROM audit_runs)
    JOIN (
        SELECT cell, root FROM audit_episodes WHERE has_outcome
        UNION SELECT cell, root FROM audit_calls WHERE counted
        UNION SELECT cell, root FROM audit_runs JOIN audit_cells USING (arm, factors)
        WHERE outcomes > 0 AND (labels ->> 'stage') = 'run'  -- the plan may have gone back to a replaced one
    ) USING (root)
    WHERE study IS NOT NULL
    GROUP BY cell, study HAVING count(DISTINCT identity) > 1 ORDER BY cell
"""


def check(subject: AuditData) -> Iterator[Finding | NotRun]:
    if pooled := [cell for (cell,) in subject.rows(_POOLED_PLANS)]:
        yield Finding(
            CODE,
            "warning",
            f"In {subject.named(pooled)}, a study ran under several plans, or on its tuning tasks too. This "
            "report pools those runs or takes the latest, which may not be of the plan in force.",
            advice="`memtoll study report FOLDER` has the plan in force alone.",
            cells=subject.keys(pooled),
        )
    if rows := subject.rows(_SHARED_CELLS):
        names = sorted({name for _, studies in rows for name in studies})
        yield Finding(
            CODE,
            "serious",
            f"The studies {series(names)} share this store and some arms' names. Where they share a task, "
            "only the later study's episode counts; other tasks are pooled.",
            evidence(f"{subject.label(cell)}: run by {series(studies)}" for cell, studies in rows),
            "Nothing is lost: `memtoll study report FOLDER` reports on one study alone.",
            subject.keys(cell for cell, _ in rows),
        )
