"""`cached-trials`: separate trials got one and the same response, from a cache upstream."""

from collections.abc import Iterator

from memtoll.analyzer.audit.finding import Finding, NotRun, evidence
from memtoll.analyzer.audit.subject import NO_CALLS, Subject
from memtoll.analyzer.render.numbers import counted

CODE = "cached-trials"

_MOST_REUSED = 0.1  # a server that gives this share of its ids to unrelated responses has no real ids

# memtoll's own copies repeat an id by design, so only calls that went upstream count.
_REPEATS = """
    WITH answered AS (
        SELECT cell, task, coalesce(trial::TEXT, root) AS attempt, request_model, response_key,
               has_response_id, prompt, reply_id
        FROM audit_calls WHERE counted AND origin = 'upstream' AND outcome = 'ok' AND NOT is_embedding
    ),
    ids AS (
        SELECT request_model, response_key, count(*) AS calls,
               min(hash(prompt, reply_id)) <> max(hash(prompt, reply_id)) AS reused
        FROM answered WHERE has_response_id GROUP BY ALL
    ),
    real_ids AS (
        SELECT request_model, response_key FROM ids
        WINDOW model AS (PARTITION BY request_model)
        QUALIFY NOT reused AND sum(if(reused, calls, 0)) OVER model <= $most_reused * sum(calls) OVER model
    ),
    responses AS (
        SELECT cell, task, count(*) AS calls, min(attempt) <> max(attempt) AS shared
        FROM answered a SEMI JOIN real_ids r
            ON a.response_key = r.response_key AND a.request_model IS NOT DISTINCT FROM r.request_model
        GROUP BY cell, task, response_key
    ),
    repeated AS (SELECT cell FROM answered GROUP BY cell, task HAVING min(attempt) <> max(attempt))
    SELECT cell, sum(calls), sum(calls - 1) FILTER (shared), count(DISTINCT task) FILTER (shared)
    FROM (SELECT DISTINCT cell FROM repeated) LEFT JOIN responses USING (cell) GROUP BY cell ORDER BY cell
"""


def check(subject: Subject) -> Iterator[Finding | NotRun]:
    rows = subject.rows(_REPEATS, most_reused=_MOST_REUSED)
    if not rows:
        yield NotRun(CODE, "no task has calls recorded in two trials" if subject.recorded else NO_CALLS)
    elif not any(calls for _, calls, _, _ in rows):
        yield NotRun(CODE, "the server does not give each response an id of its own")
    elif cached := {cell: (calls, copies, tasks) for cell, calls, copies, tasks in rows if copies}:
        yield Finding(
            CODE,
            "serious",
            f"Separate trials of {subject.named(cached)} got the same response id: a cache answered them, "
            "so they are not independent and their agreement means nothing.",
            evidence(
                f"{subject.label(cell)}: {copies:,} of {counted(calls, 'response')} repeat another trial's"
                + (f", in {counted(tasks, 'task')}" if tasks else "")
                for cell, (calls, copies, tasks) in cached.items()
            ),
            "Turn off response caching in the gateway and run the trials again.",
        )
