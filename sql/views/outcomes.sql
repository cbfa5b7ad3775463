-- One row per outcome of every scoring, old ones included.
CREATE VIEW outcomes AS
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
    is_current,  -- the episode's newest scoring, which reports use
    owner  -- as given
FROM step_outcomes;
