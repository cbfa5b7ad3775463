"""`prompts-cut`: the server read less of a prompt than was sent, and did not say so."""

from collections.abc import Iterator

from memtoll.analyzer.audit.finding import Finding, NotRun, evidence
from memtoll.analyzer.audit.subject import AuditData
from memtoll.analyzer.document.numbers import counted

CODE = "prompts-cut"

# Tokenizers differ, so a prompt counts as cut only if the server's count is far under ours; or if it is
# somewhat under, and is a ceiling at which prompts of unlike sizes all stop.
_CUT = """
    WITH read AS (
        SELECT cell, model, input_tokens, sent_tokens,
            input_tokens >= 0.99 * max(input_tokens) OVER (PARTITION BY model) AS at_ceiling
        FROM audit_calls
        WHERE counted AND NOT is_embedding AND outcome = 'ok' AND usage_source = 'reported'
            AND sent_tokens > 0
    ),
    judged AS (
        SELECT *, sent_tokens >= 1000 AND (
            input_tokens < 0.6 * sent_tokens
            OR at_ceiling AND input_tokens < 0.9 * sent_tokens
                AND max(sent_tokens) OVER alike > 1.2 * min(sent_tokens) OVER alike
        ) AS cut
        FROM read WINDOW alike AS (PARTITION BY model, at_ceiling)
    )
    SELECT cell, count(*), count(*) FILTER (cut), max([sent_tokens, input_tokens]) FILTER (cut)
    FROM judged GROUP BY cell ORDER BY cell
"""


def check(subject: AuditData) -> Iterator[Finding | NotRun]:
    if not (rows := subject.rows(_CUT)):
        yield subject.not_run(CODE, "no call has both a prompt that was counted and reported usage")
        return
    lines = {
        cell: f"{subject.label(cell)}: {cut:,} of {counted(calls, 'call')}; the longest sent about "
        f"{longest[0]:,} tokens, and the server reported {longest[1]:,}"
        for cell, calls, cut, longest in rows
        if cut
    }
    if lines:
        yield Finding(
            CODE,
            "serious",
            f"The server reported far fewer tokens than {subject.named(lines)} sent, so it seems to cut long "
            "prompts, and the model may never have seen the memory.",
            evidence(lines.values()),
            "Raise the server's context length (for Ollama, OLLAMA_CONTEXT_LENGTH), and run again.",
            subject.keys(lines),
        )
