"""`answers-cut`: task calls ended at their token limit, so a score measures the limit as well."""

from collections.abc import Iterator

from memtoll.analyzer.audit.finding import Finding, NotRun, evidence
from memtoll.analyzer.audit.subject import AuditData
from memtoll.analyzer.document.numbers import counted

CODE = "answers-cut"

_COMMON = 0.1  # of a cell's episodes
_UNEVEN = 0.05  # between an arm's share and its baseline's

# A call that names no task stands for an episode.
_EPISODES = """
    SELECT cell, count(*) FILTER (cut_off), count(*)
    FROM (
        SELECT cell, bool_or(cut_off) AS cut_off FROM audit_calls WHERE is_task AND outcome = 'ok'
        GROUP BY cell, task, trial, if(task IS NULL, rowid, NULL)
    )
    GROUP BY cell ORDER BY cell
"""


def check(subject: AuditData) -> Iterator[Finding | NotRun]:
    counts = {cell: (cut, episodes) for cell, cut, episodes in subject.rows(_EPISODES)}
    if not counts:
        yield subject.not_run(CODE, "no task call was answered")
        return
    shares = {cell: cut / episodes for cell, (cut, episodes) in counts.items()}
    if not any(shares.values()):
        return
    weakened = [
        arm
        for baseline, arm in subject.scope.pairs
        if abs(shares.get(arm, 0) - shares.get(baseline, 0)) >= _UNEVEN
        or max(shares.get(arm, 0), shares.get(baseline, 0)) >= _COMMON
    ]
    yield Finding(
        CODE,
        "serious" if weakened or max(shares.values()) >= _COMMON else "warning",
        f"Answers of {subject.named(cell for cell in shares if shares[cell])} ended at the token limit, "
        "so the scores may measure that limit and not memory.",
        evidence(
            f"{subject.label(cell)}: cut off in {cut:,} of {counted(episodes, 'episode')}"
            for cell, (cut, episodes) in counts.items()
        ),
        "Raise the limit on output tokens in every arm, and run again.",
        subject.keys(weakened),
    )
