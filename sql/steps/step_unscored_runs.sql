-- One row per (lineage, cell) that has no current outcome and has calls with no task, in a cell where another
-- lineage has outcomes. Those calls would be shared out over them, which is right only if they served them.
--
-- It is given up if it ended badly, had its scores replaced, or mostly asked what a scored lineage asked. It is then
-- abandoned whole if it came after all of those; otherwise see `step_earlier_calls`. A study resumes its own runs, and
-- is left alone.
CREATE OR REPLACE TABLE step_unscored_runs AS
WITH lineages AS (
    SELECT root, arm, factors, min(first_at) AS first_at, max(last_at) AS last_at,
        bool_or(has_task_calls) AS is_attempt,
        bool_or(has_task_calls AND task IS NOT NULL) AS names_tasks,
        bool_or(task IS NULL) AS has_untasked,
        root IN (SELECT root FROM step_outcomes WHERE is_current) AS is_scored,
        root IN (SELECT root FROM step_outcomes WHERE NOT is_void) AS was_scored
    FROM step_call_groups
    WHERE has_originals AND NOT builds
        AND root NOT IN (SELECT root FROM step_runs WHERE (labels ->> 'study') IS NOT NULL)
    GROUP BY root, arm, factors
),

unscored AS (
    SELECT u.root, arm, factors, u.is_attempt, u.names_tasks, u.was_scored AS was_replaced,
        bool_or(s.is_attempt) AS has_scored_attempt, u.first_at > max(s.last_at) AS came_last,
        arg_min(s.root, s.first_at) FILTER (s.first_at > u.last_at) AS next_scored,
        min(s.first_at) FILTER (s.first_at > u.last_at) AS next_scored_at
    FROM lineages AS u
    JOIN lineages AS s USING (arm, factors)
    WHERE s.is_scored AND u.has_untasked AND NOT u.is_scored
    GROUP BY u.root, arm, factors, u.is_attempt, u.names_tasks, u.was_scored, u.first_at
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

-- A second ingestion repeats little more than its inputs, as its other prompts hold the model's own words.
repeats AS (
    SELECT root, arm, factors, avg(in_scored::INTEGER) > 0.5 AS repeats_scored, avg((askers > 1)::INTEGER) > 0.2 AS repeats_any
    FROM (
        SELECT *, bool_or(is_scored) OVER same AS in_scored, count(*) OVER same AS askers
        FROM questions
        WINDOW same AS (PARTITION BY arm, factors, question)
    )
    GROUP BY ALL
)

SELECT
    root, arm, factors, is_attempt, names_tasks, has_scored_attempt, next_scored, next_scored_at, ended_badly,
    repeats_any IS true AS is_repeat,
    ended_badly OR (is_attempt AND (repeats_scored IS true OR was_replaced)) AS is_given_up,
    is_given_up AND has_scored_attempt AND came_last AND NOT names_tasks AS is_abandoned
FROM unscored
JOIN step_endings USING (root)
LEFT JOIN repeats USING (root, arm, factors);
