-- One row per lineage: whether its last command failed or was stopped. One that the spend cap stopped may exit with 0.
CREATE VIEW step_endings AS
SELECT root, arg_max(
    coalesce(exit_status, 0) <> 0 OR run IN (
        SELECT run FROM tape_calls WHERE origin = 'refused'
        UNION SELECT run FROM tape_segments WHERE state = 'interrupted'
    ),
    (started_at, ended_at)
) AS ended_badly
FROM step_runs LEFT JOIN tape_run_ends USING (run)
WHERE run = root OR resumes
GROUP BY root;
