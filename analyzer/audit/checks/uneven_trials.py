"""`uneven-trials`: how often a task was tried follows from how it scored, as when failures are run again."""

import math
from collections.abc import Iterator

from memtoll.analyzer.audit.finding import Finding, NotRun, evidence
from memtoll.analyzer.audit.subject import IS_OUTSIDE_A_STUDY, AuditData
from memtoll.analyzer.document.numbers import counted

CODE = "uneven-trials"

_FEWEST_TASKS = 3  # on the rarer side
_LEAST_Z = 2.8  # which chance reaches about once in 200

# An attempt counts even if a later run has replaced its score. Scoring one attempt again is no new attempt.
# A study replaces a pilot's episodes, or an earlier plan's, whatever they scored.
_ATTEMPTS = f"""
    WITH attempts AS (
        SELECT cell, task, trial, min(scored_at) AS made_at, arg_max(score, scored_at) AS score
        FROM outcomes JOIN audit_cells USING (arm, factors) WHERE NOT is_void GROUP BY cell, task, trial, root
        HAVING bool_or(is_current) OR {IS_OUTSIDE_A_STUDY}
    ),
    tasks AS (
        SELECT cell, count(*) AS tries, arg_min(score, (trial, made_at)) AS first,
            tries = max(tries) OVER (PARTITION BY cell) AS has_most
        FROM attempts WHERE score IS NOT NULL GROUP BY cell, task
    )
    SELECT cell, count(*) FILTER (has_most), count(*) FILTER (NOT has_most), corr(tries, first),
        avg(first) FILTER (has_most), avg(first) FILTER (NOT has_most)
    FROM tasks GROUP BY cell ORDER BY cell
"""


def check(subject: AuditData) -> Iterator[Finding | NotRun]:
    if not (rows := subject.rows(_ATTEMPTS)):
        yield NotRun(CODE, "no task has a score")
        return
    lines = {
        cell: f"{subject.label(cell)}: the {counted(most, 'task')} tried most often first scored "
        f"{often:.3g} on average, and the other {rest:,} scored {seldom:.3g}"
        for cell, most, rest, correlation, often, seldom in rows
        if min(most, rest) >= _FEWEST_TASKS and abs(correlation) * math.sqrt(most + rest - 1) >= _LEAST_Z
    }
    if lines:
        yield Finding(
            CODE,
            "serious",
            f"In {subject.named(lines)}, how often a task was tried follows from its score, which biases the "
            "rate. Gains use only the trials that both sides have, but cannot undo a replaced score.",
            evidence(lines.values()),
            "Run every task equally often, whatever it scored, and keep every result.",
            subject.keys(lines),
        )
