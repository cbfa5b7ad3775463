-- One row per episode whose newest scoring differs from the one before it.
CREATE VIEW score_changes AS
SELECT
    run,  -- the run of the newest scoring
    arm,
    factors,
    task,
    trial,
    lag(score) OVER history AS old_score,
    score AS new_score,
    scored_at
FROM outcomes
WHERE NOT is_void
WINDOW history AS (PARTITION BY arm, factors, task, trial ORDER BY scored_at, scoring_id DESC)
QUALIFY is_current AND row_number() OVER history > 1 AND old_score IS DISTINCT FROM new_score;
