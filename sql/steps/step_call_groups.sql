-- One row per set of calls with the same run, cell, task and given trial. Calls that were recorded with no arm
-- belong to the cell that their lineage was scored as, if there is just one.
CREATE OR REPLACE TABLE step_call_groups AS
WITH grouped AS (
    SELECT
        tag_key,
        any_value(COLUMNS(['run', 'arm', 'factors', 'task'])),
        any_value(trial) AS given_trial,
        min(owner) AS owner,
        min(started_at) AS first_at,
        max(started_at) AS last_at,
        bool_or((is_service AND NOT without_memory) OR is_memory_turn OR memory_tool_tokens > 0)
            AS has_tools_or_services,  -- memory's
        bool_or(is_paid AND purpose = 'judge') AS has_judge_calls,
        bool_or(is_paid AND purpose <> 'judge') AS has_originals,
        -- An embedding answers nothing, unless it is tagged as the task itself.
        bool_or(is_paid AND NOT is_memory AND purpose <> 'judge' AND (api <> 'embeddings' OR purpose = 'task'))
            AS has_task_calls
    FROM (
        -- Copies, refusals and probes are no work on a task.
        SELECT *, (api <> 'other' OR is_service) AND origin IN ('upstream', 'coupled') AS is_paid FROM tape_calls
    )
    GROUP BY tag_key
),

scored_as AS (
    SELECT root, any_value(arm) AS arm, any_value(factors) AS factors
    FROM (SELECT DISTINCT r.root, o.arm, o.factors FROM tape_outcomes AS o JOIN step_runs AS r USING (run))
    GROUP BY root
    HAVING count(*) = 1
)

SELECT
    g.* EXCLUDE (arm, factors) REPLACE (
        g.has_originals AND x.task IS NULL AS has_originals, g.has_task_calls AND x.task IS NULL AS has_task_calls
    ),
    x.task IS NOT NULL AS is_left_out,
    r.root,
    r.builds,
    coalesce(g.arm, s.arm, 'unnamed') AS arm,
    CASE WHEN g.arm IS NULL THEN coalesce(s.factors, g.factors) ELSE g.factors END AS factors
FROM grouped AS g
JOIN step_runs AS r USING (run)
LEFT JOIN scored_as AS s USING (root)
LEFT JOIN step_left_out_tasks AS x ON g.task = x.task AND NOT r.builds;
