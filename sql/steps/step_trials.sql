-- One row per (lineage, cell, task): the trial of its calls and of its outcomes where none was given.
--
-- Calls and outcomes of one lineage describe the same attempt, so a side with no trial borrows the other's.
-- Failing that, the attempt is the task's next trial in that cell. Calls that could belong to any of several
-- scored trials keep no trial. A phase takes the trial of the attempt that it belongs to.
CREATE OR REPLACE TABLE step_trials AS
WITH claims AS (
    SELECT root, arm, factors, task, given_trial, first_at AS made_at, true AS is_call
    FROM step_call_groups
    ANTI JOIN step_phases USING (root, arm, factors, task)
    WHERE has_originals AND NOT builds
    UNION ALL
    SELECT coalesce(if(trial IS NULL, attempt_root, NULL), root), arm, factors, task, trial, scored_at, false
    FROM step_scorings
    LEFT JOIN step_phases USING (root, arm, factors, task)
    WHERE NOT is_void
),

sides AS (
    SELECT root, arm, factors, task, given_trial, min(made_at) AS made_at,
        bool_or(is_call) AS has_calls, bool_or(NOT is_call) AS has_outcome
    FROM claims
    GROUP BY ALL
),

partners AS (
    SELECT
        *,
        min(given_trial) FILTER (has_calls) OVER attempt AS first_called_trial,
        min(given_trial) FILTER (NOT has_calls) OVER attempt AS first_uncalled_trial,
        count(given_trial) FILTER (NOT has_calls) OVER attempt AS uncalled_trials
    FROM sides
    WINDOW attempt AS (PARTITION BY root, arm, factors, task)
),

borrowed AS (
    SELECT
        *,
        CASE
            WHEN NOT has_calls THEN first_called_trial
            WHEN NOT has_outcome AND uncalled_trials = 1 THEN first_uncalled_trial
        END AS borrowed_trial,
        given_trial IS NULL AND CASE
            WHEN NOT has_calls THEN first_called_trial IS NULL
            ELSE has_outcome OR uncalled_trials = 0
        END AS is_next
    FROM partners
),

counted AS (
    SELECT *, count(*) FILTER (is_next) OVER so_far AS unnumbered_so_far
    FROM borrowed
    WINDOW so_far AS (PARTITION BY arm, factors, task ORDER BY made_at, root, given_trial)
),

-- "One more than the highest so far", without recursion: a given trial lifts the count of those after it.
numbered AS (
    SELECT
        root,
        arm,
        factors,
        task,
        given_trial,
        CASE
            WHEN is_next THEN unnumbered_so_far + greatest(0, max(given_trial - unnumbered_so_far) OVER so_far)
            ELSE coalesce(given_trial, borrowed_trial)
        END::INTEGER AS trial
    FROM counted
    WINDOW so_far AS (PARTITION BY arm, factors, task ORDER BY made_at, root, given_trial)
)

SELECT * EXCLUDE (given_trial) FROM numbered WHERE given_trial IS NULL
UNION ALL
SELECT p.root, p.arm, p.factors, p.task, coalesce(min(n.trial), 1)
FROM step_phases AS p
LEFT JOIN numbered AS n ON p.attempt_root = n.root AND p.arm = n.arm AND p.factors = n.factors AND p.task = n.task
GROUP BY ALL;
