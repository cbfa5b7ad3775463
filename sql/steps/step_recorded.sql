-- One row per (lineage, cell, task, trial) whose calls count. The task or the trial may be NULL.
CREATE VIEW step_recorded AS
SELECT DISTINCT root, arm, factors, task, trial
FROM step_attempts
WHERE has_originals AND NOT builds AND NOT superseded_by_lineage;
