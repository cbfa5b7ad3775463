-- One row per (lineage, cell, task, trial) whose calls count. The task or the trial may be NULL.
CREATE VIEW step_recorded AS
SELECT root, arm, factors, task, trial, bool_or(has_task_calls) AS is_attempt
FROM step_attempts
WHERE has_originals AND NOT builds AND NOT superseded_by_lineage
GROUP BY ALL;
