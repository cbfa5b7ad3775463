"""The builder's replies that a memory could not read, as an own-work study notes them in its outcomes."""

from memtoll.analyzer.audit.subject import AuditData

ADVICE = (
    "They were empty, or not in the form that the prompt asks for. Name another `builder`, raise its token "
    "limit, or reword the arm's prompt."
)

# Every episode repeats its memory's count, which grows if the memory learns.
_UNREAD = """
    WITH noted AS (
        SELECT cell, owner, TRY_CAST(detail ->> '$.builder_replies.unread' AS BIGINT) AS unread,
               TRY_CAST(detail ->> '$.builder_replies.total' AS BIGINT) AS total
        FROM outcomes JOIN audit_cells USING (arm, factors) WHERE is_current
    ),
    memories AS (
        SELECT cell, max(unread) AS unread, arg_max(total, (unread, total)) AS total
        FROM noted WHERE unread > 0 AND total > 0 GROUP BY cell, owner
    )
    SELECT cell, sum(unread), sum(total) FROM memories GROUP BY cell ORDER BY cell
"""


def unread_replies(subject: AuditData) -> dict[int, tuple[int, int]]:
    """For each cell that has any: how many, and all the replies to the memories that have any."""
    return {cell: (unread, total) for cell, unread, total in subject.rows(_UNREAD)}
