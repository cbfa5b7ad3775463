"""`cache-broken`: memory stands so early in task prompts that the provider cannot cache what follows it.

A cache holds a prompt up to the first token that differs. The loss is the text, apart from memory, that the
arm would have read from the cache at its baseline's rate of hits and did not. With no baseline to show what
can be cached, the most that can have been lost is the instructions and tool definitions.
"""

from collections.abc import Iterator

from memtoll.analyzer.audit.finding import Finding, NotRun, evidence
from memtoll.analyzer.audit.subject import AuditData
from memtoll.analyzer.document.numbers import count, percent, usd

CODE = "cache-broken"

_SHORTEST_CACHED = 1024  # tokens; the large providers cache no shorter prefix
_LEAST_LOSS = 0.1  # of the tokens apart from memory
_LEAST_BLOCKED = 0.5  # of the calls that hold memory

_CACHE_IS_REPORTED = "SELECT 1 FROM tape_calls WHERE cache_read_tokens IS NOT NULL LIMIT 1"
_CELLS = f"""
    WITH task_calls AS (
        SELECT cell, input_tokens, read_tokens, injected_at, cache_saving_per_token_usd AS saving_usd,
            cache_read_tokens IS NOT NULL AS reports_cache, injected_tokens > 0 AS has_memory,
            input_tokens - coalesce(injected_tokens, 0) AS own_tokens,
            read_tokens - if(has_memory, injected_read, 0) AS own_read,
            instruction_tokens + tool_definition_tokens AS fixed_tokens
        FROM step_placed_calls JOIN audit_cells USING (arm, factors)
        WHERE counted AND NOT is_memory AND api <> 'embeddings' AND input_tokens > 0
    ),
    rates AS (
        SELECT cell, sum(read_tokens) / sum(input_tokens) AS rate FROM task_calls
        GROUP BY cell HAVING bool_or(reports_cache)
    ),
    baselines AS (
        SELECT arm AS cell, rate AS baseline_rate
        FROM (SELECT unnest($baseline::INTEGER[]) AS cell, unnest($arm::INTEGER[]) AS arm)
        JOIN rates USING (cell)
    ),
    expected AS (
        SELECT *, coalesce(
            baseline_rate * own_tokens,
            if(fixed_tokens < {_SHORTEST_CACHED}, 0, fixed_tokens)
                * (1 - 1 / count(*) OVER (PARTITION BY cell))
        ) AS cacheable
        FROM task_calls JOIN rates USING (cell) LEFT JOIN baselines USING (cell)
    )
    SELECT cell, rate, baseline_rate, round(fsum(cacheable - own_read))::BIGINT AS lost_tokens,
        round(fsum((cacheable - own_read) * saving_usd), 9) AS lost_usd,
        lost_tokens >= {_LEAST_LOSS} * sum(own_tokens)
            AND avg((injected_at < cacheable)::INT) FILTER (has_memory) >= {_LEAST_BLOCKED}
    FROM expected GROUP BY cell, rate, baseline_rate HAVING bool_or(has_memory) ORDER BY cell
"""


def check(subject: AuditData) -> Iterator[Finding | NotRun]:
    pairs = subject.scope.pairs
    sides = {"baseline": [base for base, _ in pairs], "arm": [arm for _, arm in pairs]}
    rows = subject.rows(_CELLS, **sides) if subject.rows(_CACHE_IS_REPORTED) else []
    if not rows:
        yield subject.not_run(CODE, "no task call both holds injected memory and reports cache reads")
    elif broken := {cell: figures for cell, *figures, is_broken in rows if is_broken}:
        yield Finding(
            CODE,
            "warning",
            f"In {subject.named(broken)}, memory stands ahead of text that the provider could have cached, "
            "so that text is paid for in full. This cost is in the arm's dollars, but not in memory's toll.",
            evidence(f"{subject.label(cell)}: {_describe(*figures)}" for cell, figures in broken.items()),
            "Put the memories after the instructions and anything else that stays the same.",
        )


def _describe(rate: float, baseline_rate: float | None, lost_tokens: int, lost_usd: float | None) -> str:
    against = "" if baseline_rate is None else f", against {percent(baseline_rate)} in the baseline"
    bound = "up to" if baseline_rate is None else "about"
    dollars = f", which cost {usd(lost_usd)} more" if lost_usd else ""
    return (
        f"{percent(rate)} cache hits on task calls{against}; "
        f"{bound} {count(lost_tokens)} tokens missed the cache{dollars}"
    )
