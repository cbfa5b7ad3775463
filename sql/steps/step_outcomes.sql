-- One row per outcome of every scoring, with its trial, and whether it is the episode's newest.
CREATE OR REPLACE TABLE step_outcomes AS
WITH numbered AS (
    SELECT s.* REPLACE (coalesce(s.trial, t.trial) AS trial)
    FROM step_scorings AS s
    LEFT JOIN step_trials AS t USING (root, arm, factors, task)
)

SELECT *, NOT is_void AND row_number() OVER newest_first = 1 AS is_current
FROM numbered
WINDOW newest_first AS (PARTITION BY arm, factors, task, trial ORDER BY is_void, scored_at DESC, scoring_id);
