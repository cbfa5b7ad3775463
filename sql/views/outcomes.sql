-- One row per outcome of every scoring, old ones included.
CREATE VIEW outcomes AS
WITH numbered AS (
    SELECT s.* REPLACE (coalesce(s.trial, t.trial) AS trial)
    FROM step_scorings AS s
    LEFT JOIN step_trials AS t USING (root, arm, factors, task)
),

ranked AS (
    SELECT
        *,
        row_number() OVER (
            PARTITION BY arm, factors, task, trial ORDER BY is_void, scored_at DESC, scoring_id
        ) AS recency
    FROM numbered
)

SELECT
    run,
    root,
    arm,
    factors,
    task,
    trial,
    score,  -- NULL is missing, never a failure
    error,
    metrics,
    attributes,
    detail,
    runner_task_input_tokens,
    runner_task_output_tokens,
    runner_memory_input_tokens,
    runner_memory_output_tokens,
    runner_embedding_tokens,
    runner_latency_s,
    scoring_id,
    scored_at,
    source,
    digest,
    is_void,  -- scored by a replay that had misses
    recency = 1 AND NOT is_void AS is_current  -- the episode's newest scoring, which reports use
FROM ranked;
