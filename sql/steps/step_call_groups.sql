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
        -- Copies, refusals, probes and a judge's calls are no attempt at the task.
        bool_or(api <> 'other' AND origin IN ('upstream', 'coupled') AND purpose <> 'judge') AS has_originals
    FROM tape_calls
    GROUP BY tag_key
),

scored_as AS (
    SELECT root, any_value(arm) AS arm, any_value(factors) AS factors
    FROM (SELECT DISTINCT r.root, o.arm, o.factors FROM tape_outcomes AS o JOIN step_runs AS r USING (run))
    GROUP BY root
    HAVING count(*) = 1
)

SELECT
    g.* EXCLUDE (arm, factors),
    r.root,
    r.builds,
    coalesce(g.arm, s.arm, 'unnamed') AS arm,
    CASE WHEN g.arm IS NULL THEN coalesce(s.factors, g.factors) ELSE g.factors END AS factors
FROM grouped AS g
JOIN step_runs AS r USING (run)
LEFT JOIN scored_as AS s USING (root);
