-- One row per (lineage, cell) that has no current outcome, and whose calls name no task, in a cell where another
-- lineage has some. Its calls would be shared out over those, which is right for a phase and wrong for an attempt.
--
-- It is abandoned if a scored lineage made task calls of its own, and this one ran tasks too and ended badly, or
-- mostly asked what a scored one asked; or if it ended badly after all of those, and so served none of them.
-- A study resumes its own runs, and is left alone.
CREATE OR REPLACE TABLE step_unscored_runs AS
WITH lineages AS (
    SELECT root, arm, factors, min(first_at) AS first_at, max(last_at) AS last_at,
        bool_or(has_task_calls) AS is_attempt,
        bool_or(has_task_calls AND task IS NOT NULL) AS names_tasks,
        bool_or(task IS NULL) AS has_untasked,
        root IN (SELECT root FROM step_outcomes WHERE is_current) AS is_scored
    FROM step_call_groups
    WHERE has_originals AND NOT builds
        AND root NOT IN (SELECT root FROM step_runs WHERE (labels ->> 'study') IS NOT NULL)
    GROUP BY root, arm, factors
),

unscored AS (
    SELECT u.root, arm, factors, u.is_attempt,
        bool_or(s.is_attempt) AS has_scored_attempt, u.first_at > max(s.last_at) AS came_last
    FROM lineages AS u
    JOIN lineages AS s USING (arm, factors)
    WHERE s.is_scored AND u.has_untasked AND NOT (u.is_scored OR u.names_tasks)
    GROUP BY u.root, arm, factors, u.is_attempt, u.first_at
),

-- A command that the spend cap stopped may still exit with 0.
endings AS (
    SELECT root, arg_max(
        coalesce(exit_status, 0) <> 0 OR run IN (SELECT run FROM tape_calls WHERE origin = 'refused'),
        (started_at, ended_at)
    ) AS ended_badly
    FROM step_runs LEFT JOIN tape_run_ends USING (run)
    WHERE run = root OR resumes
    GROUP BY root
),

-- A prompt's last message is its question, whatever memory stands before it. An attempt goes by its task calls.
questions AS (
    SELECT DISTINCT l.root, l.arm, l.factors, l.is_scored, coalesce(c.message_ids[-1], c.request_hash) AS question
    FROM lineages AS l
    SEMI JOIN unscored USING (arm, factors)
    JOIN step_call_groups AS g USING (root, arm, factors)
    JOIN tape_calls AS c USING (tag_key)
    WHERE c.api <> 'other' AND c.origin IN ('upstream', 'coupled') AND c.purpose <> 'judge'
        AND NOT (l.is_attempt AND (c.is_memory OR c.api = 'embeddings'))
),

repeats AS (
    SELECT root, arm, factors, avg(in_scored::INTEGER) > 0.5 AS repeats_scored, avg((askers > 1)::INTEGER) > 0.5 AS repeats_any
    FROM (
        SELECT *, bool_or(is_scored) OVER same AS in_scored, count(*) OVER same AS askers
        FROM questions
        WINDOW same AS (PARTITION BY arm, factors, question)
    )
    GROUP BY ALL
)

SELECT
    root, arm, factors, is_attempt, has_scored_attempt, came_last, ended_badly,
    repeats_scored IS true AS is_repeat_of_scored,
    repeats_any IS true AS is_repeat,
    has_scored_attempt AND if(is_attempt, ended_badly OR is_repeat_of_scored, ended_badly AND came_last) AS is_abandoned
FROM unscored
JOIN endings USING (root)
LEFT JOIN repeats USING (root, arm, factors);
