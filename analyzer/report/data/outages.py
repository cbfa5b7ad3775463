"""Episodes that failed through the gateway's fault. They say nothing of the arm, so they have no score."""

from collections.abc import Iterator, Sequence

from duckdb import DuckDBPyConnection

from memtoll.analyzer.audit.finding import Finding, evidence
from memtoll.analyzer.document.numbers import counted, series
from memtoll.proxy.accounting.faults import OUT_OF_CREDIT, OUTAGES
from memtoll.proxy.common.cell import CellKey

_STATUS = f"(?:{'|'.join(map(str, OUTAGES))}|50[0-4]|52[0-9])"
# What runners and their SDKs write in a result file. A bare number counts only where it reads as a status.
_OUTAGE_TEXT = "|".join(
    (
        rf"(?:^|http\S*|status|code|error|exception|returned)\W*{_STATUS}\b|\({_STATUS}\)",
        r"rate.?limit|too.?many.?requests|throttl|overloaded|resource.?exhausted",
        r"current quota|quota.?exceeded",
        r"service.?unavailable|bad.?gateway|gateway.?time|internal.?server.?error|api.?timeout",
        r"connect(?:ion)?.?(?:error|reset|refused|aborted)|authentication.?error|spend.?cap",
        OUT_OF_CREDIT.pattern.decode(),
    )
)
_IS_OUTAGE = f"(status >= 500 OR status IN {tuple(OUTAGES)})"
_LAST_CALL_FAILED = f"""
    SELECT (cell, root, task, trial) FROM (
        SELECT cell, root, task, trial, arg_max(status, started_at) AS status
        FROM calls JOIN report_cells USING (arm, factors)
        WHERE is_model_call AND purpose IN ('task', 'untagged') AND NOT abandoned AND origin = 'upstream'
            AND task IS NOT NULL AND trial IS NOT NULL
        GROUP BY ALL
    ) WHERE {_IS_OUTAGE}
"""


def void_outages(db: DuckDBPyConnection, pass_mark: float) -> None:
    """Take the score from each such episode of `report_episodes`. One that passed all the same keeps it."""
    by_calls = db.execute(f"SELECT 1 FROM tape_calls WHERE {_IS_OUTAGE} LIMIT 1").fetchall()
    or_its_calls = f"OR (cell, root, task, trial) IN ({_LAST_CALL_FAILED})" if by_calls else ""
    db.execute(
        f"""UPDATE report_episodes SET in_outage = true, was_voided = value IS NOT NULL, value = NULL
        WHERE (value >= $1) IS NOT true AND (regexp_matches(error, $2, 'i') {or_its_calls})""",
        [pass_mark, _OUTAGE_TEXT],
    )


def outage_findings(db: DuckDBPyConnection, cells: Sequence[CellKey]) -> Iterator[Finding]:
    rows = db.execute("""SELECT cell, list(task ORDER BY task) FROM report_episodes
        WHERE was_voided GROUP BY cell ORDER BY cell""").fetchall()
    if rows:
        yield Finding(
            "outage",
            "warning",
            f"{counted(sum(len(tasks) for _, tasks in rows), 'episode')} did not pass after a fault of the "
            "gateway's, such as a rate limit. Each counts as a missing score, not as a failure.",
            evidence(f"{cells[cell].label}: {series(dict.fromkeys(tasks))}" for cell, tasks in rows),
            "Run those tasks again.",
            tuple(cells[cell] for cell, _ in rows),
        )
