-- One row per (cell, task, trial) that has an outcome or calls.
CREATE VIEW episodes AS
WITH recorded AS (
    SELECT arm, factors, task, trial, coalesce(min(root) FILTER (is_attempt), min(root)) AS root
    FROM step_recorded
    WHERE task IS NOT NULL AND trial IS NOT NULL
    GROUP BY ALL
),

-- Calls with no task, or with no trial, cover the episodes that their lineage was scored for. So do calls whose
-- task ids are of another kind than the outcomes', such as conversations where those are questions.
recorded_loosely AS (
    SELECT root, arm, factors, task FROM step_recorded WHERE task IS NULL OR trial IS NULL
    UNION
    SELECT r.root, arm, factors, NULL
    FROM step_recorded AS r
    LEFT JOIN step_outcomes AS o USING (arm, factors, task)
    WHERE r.is_attempt
    GROUP BY ALL
    HAVING count(o.root) = 0
),

-- They also cover those that a later command scored, where their own lineage has no score.
scored_later AS (
    SELECT DISTINCT arm, factors, true AS awaits_scores
    FROM step_recorded
    ANTI JOIN step_outcomes USING (root)
    WHERE task IS NULL AND is_attempt
),

scored AS (
    SELECT
        o.*,
        by_task.root IS NOT NULL AS in_task_calls,
        by_run.root IS NOT NULL OR (awaits_scores AND o.root IN (FROM step_recordings)) AS in_run_calls
    FROM outcomes AS o
    LEFT JOIN recorded_loosely AS by_task USING (root, arm, factors, task)
    LEFT JOIN scored_later USING (arm, factors)
    LEFT JOIN recorded_loosely AS by_run
        ON o.root = by_run.root AND o.arm = by_run.arm AND o.factors = by_run.factors AND by_run.task IS NULL
    WHERE o.is_current
)

SELECT
    arm,
    factors,
    task,
    trial,
    coalesce(r.root, s.root) AS root,
    s.root IS NOT NULL AS has_outcome,
    r.root IS NOT NULL OR coalesce(s.in_task_calls, false) AS has_calls,  -- calls are tagged with its task
    CASE  -- where its cost is counted: `calls`, `untasked calls` (shared out), `runner` or NULL
        WHEN has_calls THEN 'calls'
        WHEN s.in_run_calls THEN 'untasked calls'
        WHEN coalesce(s.runner_task_input_tokens, s.runner_task_output_tokens) IS NOT NULL THEN 'runner'
        WHEN TRY_CAST(s.detail ->> '$.usd' AS DOUBLE) IS NOT NULL THEN 'runner'
    END AS cost_source,
    s.score,
    s.error,
    s.metrics,
    s.attributes,
    s.detail,
    COLUMNS('^runner_'),  -- the runner's own token counts and latency, as in `outcomes`
    w.owner  -- its outcome's, else its calls', else that of the same task in another cell
FROM scored AS s
FULL JOIN recorded AS r USING (arm, factors, task, trial)
LEFT JOIN step_owners AS w USING (arm, factors, task);
