"""`cached-trials`: separate trials got one and the same response, from a cache upstream."""

from collections.abc import Iterator

from memtoll.analyzer.audit.finding import Finding, NotRun, evidence
from memtoll.analyzer.audit.subject import AuditData
from memtoll.analyzer.document.numbers import counted

CODE = "cached-trials"

_MOST_REUSED = 0.1  # a server that gives this share of its ids to unrelated responses has no real ids
_BY_CHANCE = 0.1  # a server that draws its ids from a small range repeats fewer than this share

# memtoll's own copies repeat an id by design, so only calls that went upstream count.
_ANSWERED = """
    SELECT cell, task, coalesce(trial::TEXT, root) AS attempt, request_model, response_key,
           has_response_id, prompt, reply_id
    FROM audit_calls WHERE counted AND origin = 'upstream' AND outcome = 'ok' AND NOT is_embedding
"""
_REPEATED = f"SELECT DISTINCT cell FROM ({_ANSWERED}) GROUP BY cell, task HAVING min(attempt) <> max(attempt)"
_REPEATS = f"""
    WITH answered AS ({_ANSWERED}),
    ids AS (
        SELECT request_model, response_key, count(*) AS calls,
               min(hash(prompt, reply_id)) <> max(hash(prompt, reply_id)) AS reused
        FROM answered WHERE has_response_id GROUP BY ALL
    ),
    judged_ids AS (
        SELECT request_model, response_key,
               NOT reused AND sum(if(reused, calls, 0)) OVER model <= $most_reused * sum(calls) OVER model
                   AS is_real
        FROM ids WINDOW model AS (PARTITION BY request_model)
    ),
    responses AS (
        SELECT cell, task, is_real, count(*) AS calls, min(attempt) <> max(attempt) AS shared
        FROM answered a JOIN judged_ids i
            ON a.response_key = i.response_key AND a.request_model IS NOT DISTINCT FROM i.request_model
        GROUP BY cell, task, a.response_key, is_real
    )
    SELECT is_real, cell, sum(calls), sum(calls - 1) FILTER (shared), count(DISTINCT task) FILTER (shared)
    FROM ({_REPEATED}) LEFT JOIN responses USING (cell)
    GROUP BY is_real, cell ORDER BY cell
"""


def check(subject: AuditData) -> Iterator[Finding | NotRun]:
    if not subject.rows(_REPEATED):
        yield subject.not_run(CODE, "no task has calls recorded in two trials")
        return
    rows = subject.rows(_REPEATS, most_reused=_MOST_REUSED)
    cached: dict[int, str] = {}
    doubtful: dict[int, str] = {}
    for is_real, cell, calls, copies, tasks in rows:
        if copies and (is_real or copies > _BY_CHANCE * calls):
            (cached if is_real else doubtful)[cell] = (
                f"{subject.label(cell)}: {copies:,} of {counted(calls, 'response')} repeat another trial's"
                + (f", in {counted(tasks, 'task')}" if tasks else "")
            )
    if cached:
        yield Finding(
            CODE,
            "serious",
            f"Separate trials of {subject.named(cached)} got the same response id: a cache answered them, "
            "so they are not independent and their agreement means nothing.",
            evidence(cached.values()),
            "Turn off response caching in the gateway and run the trials again.",
        )
    if doubtful:
        yield Finding(
            CODE,
            "warning",
            f"Separate trials of {subject.named(doubtful)} got the same response id. So did unrelated calls, "
            "so the cause may be a cache or only the server's way with ids.",
            evidence(doubtful.values()),
            "Check that response caching is off in the gateway.",
        )
    if not any(is_real for is_real, *_ in rows):
        yield NotRun(CODE, "the server does not give each response an id of its own")
