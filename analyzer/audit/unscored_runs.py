"""For `incomplete`: calls with no task, of runs that were given up or left unscored."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from memtoll.analyzer.audit.finding import Finding, Severity, evidence
from memtoll.analyzer.audit.subject import IS_OUTSIDE_A_STUDY, AuditData
from memtoll.analyzer.document.numbers import counted, series, usd
from memtoll.proxy.store.runs import move_command

# This spares most stores a pass over their calls.
_MAY_HAVE_CASES = """
    SELECT 1 FROM step_call_groups
    WHERE task IS NULL AND has_originals AND NOT builds AND root IN (
        SELECT root FROM audit_runs WHERE exit_status <> 0 OR kind = 'resume' OR outcomes = 0
        UNION SELECT root FROM step_unscored_runs
    )
    LIMIT 1
"""
# Each paid call with no task gets at most one case. One ingestion for each scored run is as it should be,
# however alike they are.
_CASES = f"""
    WITH scored AS (
        SELECT cell, root, count(*) AS episodes FROM audit_episodes WHERE has_outcome GROUP BY ALL
    ),
    unscored AS (
        SELECT *, count(*) FILTER (is_repeat AND NOT is_given_up) OVER (PARTITION BY cell) > (
            SELECT count(*) FROM scored WHERE scored.cell = c.cell
        ) AS has_spares
        FROM step_unscored_runs JOIN audit_cells AS c USING (arm, factors)
    ),
    cut_short AS (
        SELECT cell, root FROM scored JOIN step_endings USING (root)
        WHERE {IS_OUTSIDE_A_STUDY}
        QUALIFY ended_badly AND episodes < max(episodes) OVER (PARTITION BY cell)
    ),
    cases AS (
        SELECT a.cell, c.root, c.price_usd, CASE
            WHEN u.is_abandoned OR (e.is_redone AND u.root IS NOT NULL) THEN 'abandoned'
            WHEN NOT c.counted THEN NULL
            WHEN (a.cell, c.root) IN (SELECT (cell, root) FROM cut_short) THEN 'cut_short'
            WHEN e.is_in_doubt THEN if(u.root IS NULL, 'not_reused', 'not_repeated')
            WHEN e.call_id IS NOT NULL OR u.names_tasks THEN NULL
            WHEN u.ended_badly OR (u.is_attempt AND u.has_scored_attempt) OR (u.is_repeat AND u.has_spares)
                THEN 'shared'
            WHEN c.arm = 'unnamed' AND a.cell NOT IN (SELECT cell FROM scored) AND EXISTS (FROM scored)
                THEN 'no_arm'
        END AS kind
        FROM step_placed_calls AS c
        JOIN audit_cells AS a USING (arm, factors)
        LEFT JOIN unscored AS u USING (root, arm, factors)
        LEFT JOIN step_earlier_calls AS e USING (call_id)
        WHERE c.task IS NULL AND (c.counted OR c.abandoned)
    )
    SELECT kind, cell, root, count(*), fsum(price_usd) FROM cases WHERE kind IS NOT NULL
    GROUP BY ALL ORDER BY cell, root
"""
_AFRESH = "To be sure, remove the arm's runs with `memtoll forget`, and record it again in one run."
# Each case's severity, what it means for the calls, and the advice.
_WORDING: dict[str, tuple[Severity, str, str]] = {
    "not_repeated": (
        "warning",
        "are charged as though a later run went on from them. The cost is too high if it did them again.",
        f"If it did all the work again, ingestion too, use {{forget}}. {_AFRESH}",
    ),
    "not_reused": (
        "warning",
        "are charged, though its resume did not reuse them. The cost is too high if it did that work again.",
        f"If the program went on from its own checkpoint, all is well. {_AFRESH}",
    ),
    "cut_short": (
        "warning",
        "are charged in full, though it ended badly with only some scores. The cost per task may be wrong.",
        f"If a later run began afresh, use {{forget}}. {_AFRESH}",
    ),
    "shared": (
        "warning",
        "have no scores, and are charged to other tasks. The cost is too high unless they served those.",
        "If they built the memory that those used, all is well. Otherwise add their scores with "
        "`memtoll import`, or remove each run that served none with `memtoll forget RUN`.",
    ),
    "no_arm": (
        "warning",
        "have no arm and no scores. If they built an arm's memory, its cost is too low.",
        "Move them with {move}.",
    ),
    "abandoned": (
        "note",
        "count as an abandoned attempt: they were spent, and are in no arm's cost.",
        "To make it a trial, resume it, or add its scores with `memtoll import FILE --run RUN`.",
    ),
}


class _Calls(NamedTuple):
    kind: str
    cell: int
    root: str
    number: int
    spent_usd: float | None


def unscored_runs(subject: AuditData, code: str) -> Iterator[Finding]:
    found = [_Calls(*row) for row in subject.rows(_CASES)] if subject.rows(_MAY_HAVE_CASES) else []
    for kind in _WORDING:
        if chosen := [calls for calls in found if calls.kind == kind]:
            yield _finding(subject, code, chosen)


def _finding(subject: AuditData, code: str, chosen: Sequence[_Calls]) -> Finding:
    severity, effect, advice = _WORDING[chosen[0].kind]
    roots = list(dict.fromkeys(calls.root for calls in chosen))
    return Finding(
        code,
        severity,
        f"Calls with no task, in {series(roots)}, {effect}",
        evidence(
            f"{subject.label(it.cell)}: {counted(it.number, 'call')} of {it.root}, for {usd(it.spent_usd)}"
            for it in chosen
        ),
        advice.format(forget=subject.forget_command(roots), move=move_command(roots, "ARM")),
        subject.keys(calls.cell for calls in chosen if severity == "warning"),
    )
