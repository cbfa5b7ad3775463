"""Recordings that were never closed: their writer was killed, or is still at work."""

from collections.abc import Iterator

from memtoll.analyzer.audit.finding import Finding
from memtoll.analyzer.audit.subject import AuditData

_LOST = "Calls in flight at that moment may have been paid for, and are not on the tape."

_NOT_RESUMED = """
    WITH killed AS (SELECT run FROM segments WHERE state = 'interrupted' AND run IS NOT NULL)
    SELECT 1 FROM audit_runs AS own WHERE run IN (FROM killed) AND NOT EXISTS (
        FROM audit_runs AS later
        WHERE later.root = own.root AND later.started_at > own.started_at
            AND later.kind IN ('resume', 'build') AND later.run NOT IN (FROM killed)
    )
    UNION ALL SELECT 1 FROM segments WHERE state = 'interrupted' AND run IS NULL
"""


def open_segments(subject: AuditData, code: str) -> Iterator[Finding]:
    states = {state for (state,) in subject.rows("SELECT DISTINCT state FROM segments")}
    if "interrupted" in states and not subject.scope.is_finished and subject.rows(_NOT_RESUMED):
        advice = "`memtoll check` names the runs. Resume any that did not finish."
        yield Finding(code, "warning", f"A recording was interrupted. {_LOST}", advice=advice)
    elif "interrupted" in states:
        advice = "That changes no score. The gateway's bill may be a little above the total spent."
        yield Finding(code, "note", f"A recording was interrupted, and later resumed. {_LOST}", advice=advice)
    if "recording" in states:
        yield Finding(code, "note", "A run is still being recorded.", advice="Report again when it ends.")
