"""`tape-damaged`: part of the tape cannot be read, so calls or outcomes may be missing."""

from collections.abc import Iterator

from memtoll.analyzer.audit.finding import Finding, NotRun, evidence
from memtoll.analyzer.audit.subject import AuditData
from memtoll.analyzer.document.numbers import counted
from memtoll.proxy.common.cell import cell_label

CODE = "tape-damaged"

_DAMAGE = """
    SELECT arm, coalesce(factors::MAP(TEXT, TEXT), MAP {}), records, problem
    FROM segments LEFT JOIN audit_runs USING (run) WHERE state = 'damaged' ORDER BY ALL
"""


def check(subject: AuditData) -> Iterator[Finding | NotRun]:
    if rows := subject.rows(_DAMAGE):
        yield Finding(
            CODE,
            "serious",
            f"The tape is damaged in {counted(len(rows), 'segment')}, so calls or outcomes may be missing "
            "from every figure.",
            evidence(
                f"{cell_label(arm, factors) if arm else 'an unknown cell'}: "
                f"{counted(records, 'record')} read, then {problem}"
                for arm, factors, records, problem in rows
            ),
            "`memtoll check` names the files. Restore them from a copy, or run those cells again.",
        )
