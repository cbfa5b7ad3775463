"""For `incomplete`: calls of no known purpose in a cell without memory, which is charged for them."""

from collections.abc import Iterator

from memtoll.analyzer.audit.finding import Finding, evidence
from memtoll.analyzer.audit.subject import AuditData
from memtoll.analyzer.document.numbers import counted, per_thousand, series
from memtoll.proxy.rules.purposes import OTHER, UNTAGGED

# A call that had memory removed is a task call, whatever its name.
_UNNAMED = """
    WITH episodes AS (
        SELECT cell, count(*) AS episodes FROM audit_episodes
        WHERE task IN (SELECT task FROM audit_episodes WHERE has_outcome) GROUP BY cell
    )
    SELECT cell, count(*), list_sort(list(DISTINCT purpose)),
        if(bool_or(cost_unknown), NULL, fsum(cost_usd) / any_value(episodes))
    FROM audit_calls JOIN episodes USING (cell)
    WHERE counted AND without_memory AND NOT had_memory_removed AND list_contains($purposes, purpose)
    GROUP BY cell ORDER BY cell
"""


def unnamed_calls(subject: AuditData, code: str) -> Iterator[Finding]:
    for cell, calls, purposes, per_task in subject.rows(_UNNAMED, purposes=[OTHER, UNTAGGED]):
        bound = f" by up to {per_thousand(per_task)} per 1,000 tasks" if per_task else ""
        yield Finding(
            code,
            "warning",
            f"{subject.label(cell)} is charged for {counted(calls, 'call')} of no known purpose. If that "
            f"is memory's work, what memory adds is understated{bound}. Name the purpose in a rule, "
            "and run `memtoll tags apply --rules FILE`.",
            evidence([f"{subject.label(cell)}: {counted(calls, 'call')} ({series(purposes)})"]),
            "`memtoll tags suggest` drafts rules for untagged calls. Call one that writes memory "
            f"`extraction` and one that reads it `retrieval`. Any name but `{OTHER}` ends this warning.",
            subject.keys([cell]),
        )
