-- One row per (lineage, cell, task) that is only a phase of a trial, as it made no task call for the task.
-- `attempt_root` is the lineage that did, if there is one yet.
--
-- Ingesting belongs to the next attempt, or else to the last. Scoring belongs to the last attempt, but replaces
-- that attempt's own score only if its lineage did nothing but judge. Otherwise it is a trial of its own, as
-- when a task failed before its first call.
CREATE OR REPLACE TABLE step_phases AS
WITH work AS (
    SELECT root, arm, factors, task, first_at AS made_at, has_task_calls, false AS has_outcome
    FROM step_call_groups
    WHERE has_originals AND NOT builds
    UNION ALL
    SELECT root, arm, factors, task, scored_at, false, true
    FROM step_scorings
    SEMI JOIN step_recordings USING (root)
    WHERE NOT is_void
),

parts AS (
    SELECT root, arm, factors, task, min(made_at) AS made_at,
        bool_or(has_task_calls) AS is_attempt, bool_or(has_outcome) AS has_outcome
    FROM work
    WHERE task IS NOT NULL
    GROUP BY ALL
),

lineages AS (
    SELECT root, arm, factors,
        bool_or(has_task_calls AND task IS NULL) AS has_untasked_attempts,
        bool_or(has_judge_calls) AND NOT bool_or(has_task_calls) AS only_judges
    FROM step_call_groups
    GROUP BY ALL
),

neighbours AS (
    SELECT
        *,
        last(if(is_attempt, {root: root, has_outcome: has_outcome}, NULL) IGNORE NULLS) OVER earlier AS last_attempt,
        first(if(is_attempt, root, NULL) IGNORE NULLS) OVER later AS next_root
    FROM parts
    SEMI JOIN (FROM parts WHERE NOT is_attempt) USING (arm, factors, task)
    WINDOW
        earlier AS (PARTITION BY arm, factors, task ORDER BY made_at, root ROWS UNBOUNDED PRECEDING),
        later AS (PARTITION BY arm, factors, task ORDER BY made_at, root ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)
)

SELECT root, arm, factors, task, if(has_outcome, last_attempt.root, coalesce(next_root, last_attempt.root)) AS attempt_root
FROM neighbours
LEFT JOIN lineages USING (root, arm, factors)
WHERE NOT is_attempt AND has_untasked_attempts IS NOT true
    AND (NOT has_outcome OR NOT last_attempt.has_outcome OR (only_judges AND last_attempt IS NOT NULL));
