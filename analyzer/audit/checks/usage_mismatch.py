"""`usage-mismatch`: a runner's own token counts disagree with the recorded calls."""

from collections.abc import Iterator

from memtoll.analyzer.audit.finding import Finding, NotRun, evidence
from memtoll.analyzer.audit.subject import AuditData
from memtoll.analyzer.document.numbers import counted, series

CODE = "usage-mismatch"

_TOLERANCE = 0.01

# The unit is the episode, or the whole run when some of its calls name no task. Runners differ on whether
# embeddings, and memory for which they have no column, are in their counts: any of those readings agrees.
# Import takes an errored task's zeros for unknown; where the runner counts other tasks, they were its claim.
_COMPARISON = """
    WITH made AS (SELECT * FROM audit_calls WHERE counted AND outcome <> 'error'),
    pooled AS (SELECT DISTINCT cell, root, true AS is_pooled FROM made WHERE task IS NULL),
    recorded AS (
        SELECT cell, CASE WHEN is_pooled THEN [root] ELSE [task, trial::TEXT] END AS unit,
               sum(input_tokens) AS input, sum(output_tokens) AS output,
               coalesce(sum(input_tokens) FILTER (is_embedding), 0) AS embedded,
               coalesce(sum(input_tokens) FILTER (is_memory), 0) AS memory_input,
               coalesce(sum(output_tokens) FILTER (is_memory), 0) AS memory_output
        FROM made LEFT JOIN pooled USING (cell, root)
        GROUP BY ALL HAVING bool_and(usage_source = 'reported')
    ),
    reported AS (
        SELECT *, coalesce(runner_task_input_tokens, runner_task_output_tokens) IS NOT NULL AS has_counts,
               CASE WHEN error IS NOT NULL AND NOT has_counts THEN 0 END AS lost
        FROM audit_episodes
        QUALIFY has_counts OR (lost IS NOT NULL AND bool_or(has_counts) OVER ())
    ),
    claimed AS (
        SELECT cell, CASE WHEN is_pooled THEN [root] ELSE [task, trial::TEXT] END AS unit,
               min(task) FILTER (is_pooled IS NULL) AS task, bool_or(error IS NOT NULL) AS errored,
               sum(coalesce(lost, runner_task_input_tokens + coalesce(runner_memory_input_tokens, 0)))
                   AS input,
               sum(coalesce(lost, runner_task_output_tokens + coalesce(runner_memory_output_tokens, 0)))
                   AS output,
               count(coalesce(runner_memory_input_tokens, runner_memory_output_tokens)) > 0 AS counts_memory
        FROM reported LEFT JOIN pooled USING (cell, root) GROUP BY ALL
    ),
    gaps AS (
        SELECT cell, task, errored,
               coalesce(c.input, 0) + coalesce(c.output, 0) AS claimed,
               if(c.input IS NULL, 0, r.input) + if(c.output IS NULL, 0, r.output) AS recorded,
               least(abs(c.input - r.input), abs(c.input - r.input + embedded),
                     if(counts_memory, NULL, abs(c.input - r.input + memory_input))) > $tolerance * r.input
               OR least(abs(c.output - r.output),
                        if(counts_memory, NULL, abs(c.output - r.output + memory_output)))
                  > $tolerance * r.output AS differs
        FROM recorded r JOIN claimed c USING (cell, unit)
    )
    SELECT cell, count(*), count(*) FILTER (differs), count(task) FILTER (differs AND errored),
           sum(claimed) FILTER (differs), sum(recorded) FILTER (differs),
           list_sort(list(DISTINCT task) FILTER (differs AND task IS NOT NULL)),
           sum(claimed - recorded) FILTER (differs) > $tolerance * sum(recorded)
    FROM gaps GROUP BY cell ORDER BY cell
"""


def check(subject: AuditData) -> Iterator[Finding | NotRun]:
    rows = subject.rows(_COMPARISON, tolerance=_TOLERANCE) if subject.has_calls else []
    if not rows:
        reason = "no episode has both a runner's own token counts and calls with reported usage"
        yield subject.not_run(CODE, reason)
        return
    over: dict[int, str] = {}
    under: dict[int, str] = {}
    for cell, units, differing, errored, claimed, recorded, tasks, is_over in rows:
        if differing:
            where = f"{differing:,} of {counted(units, 'episode' if tasks else 'run')}"
            notes = f" ({series(tasks)})" if tasks else ""
            notes += f"; {errored:,} of them errored" if errored else ""
            (over if is_over else under)[cell] = (
                f"{subject.label(cell)}: the runner counts {claimed:,} tokens and the calls hold "
                f"{recorded:,}, in {where}{notes}"
            )
    if over:
        yield Finding(
            CODE,
            "serious",
            f"The runner counts more tokens than were recorded for {subject.named(over)}, "
            "so calls may have gone round the proxy and the costs may be too low.",
            evidence(over.values()),
            "Capture every model host (`memtoll run --capture HOST`), and "
            "check that the results belong to this run.",
        )
    if under:
        yield Finding(
            CODE,
            "warning",
            f"The runner's token counts disagree with the recorded calls for {subject.named(under)}.",
            evidence(under.values()),
            "This report uses the recorded calls. Do not quote the runner's own counts.",
        )
