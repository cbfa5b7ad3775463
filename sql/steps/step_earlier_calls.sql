-- One row per paid call with no task, of a run outside a study that later runs took over from: its resumes, or, if
-- it was given up, the cell's runs up to the next that was scored.
--
-- The call is redone if a later run paid for its question again, or began as its run began and did not reuse it.
-- Any other call counts, since the later run may have gone on from it: from a checkpoint, or a memory on disk. That
-- is in doubt if it was not reused, and a later run paid for calls of the same purpose.
CREATE OR REPLACE TABLE step_earlier_calls AS
WITH cell_runs AS (
    SELECT run, root, g.arm, g.factors, r.resumes, min(first_at) AS first_at,
        bool_or(task IS NULL AND has_originals) AS has_untasked
    FROM step_call_groups AS g JOIN step_runs AS r USING (run, root)
    WHERE NOT g.builds AND (labels ->> 'study') IS NULL AND (run = root OR r.resumes)
    GROUP BY ALL
),

followed AS (
    SELECT e.run, e.arm, e.factors, l.run AS later_run, l.first_at AS later_at
    FROM cell_runs AS e JOIN cell_runs AS l USING (root, arm, factors)
    WHERE e.has_untasked AND l.resumes AND l.first_at > e.first_at
    UNION
    SELECT e.run, e.arm, e.factors, l.run, l.first_at
    FROM step_unscored_runs AS u
    JOIN cell_runs AS e USING (root, arm, factors)
    JOIN cell_runs AS l USING (arm, factors)
    WHERE u.is_given_up AND l.root <> u.root AND l.first_at > e.first_at
        AND (l.root = u.next_scored OR l.first_at < u.next_scored_at)
),

-- A question is a prompt's last message. Where a run ends several prompts with one message, it is the whole prompt.
asked AS (
    SELECT call_id, source_call_id, run, g.arm, g.factors, c.task, purpose, started_at,
        origin <> 'replay' AS is_paid,
        coalesce(prompt_hash, request_hash) AS prompt,
        hash(api, coalesce(message_ids[-1], request_hash)) AS last_message,  -- a query may be embedded, and then asked
        if(count(DISTINCT prompt) OVER (PARTITION BY run, last_message) = 1, last_message, prompt) AS question
    FROM tape_calls AS c JOIN step_call_groups AS g USING (tag_key, run)
    WHERE (api <> 'other' OR is_service) AND origin IN ('upstream', 'coupled', 'replay')
        AND run IN (SELECT run FROM followed UNION SELECT later_run FROM followed)
),

asked_later AS (
    SELECT f.run, f.arm, f.factors, later_at, purpose, is_paid, source_call_id, unnest([last_message, prompt]) AS question
    FROM followed AS f JOIN asked AS a ON a.run = f.later_run AND a.arm = f.arm AND a.factors = f.factors
),

-- Most of the first three, as a program may always begin with a probe.
beginnings AS (
    SELECT *, count(*) OVER (PARTITION BY run, arm, factors) AS questions
    FROM (
        SELECT run, arm, factors, question FROM asked GROUP BY run, arm, factors, question
        QUALIFY row_number() OVER (PARTITION BY run, arm, factors ORDER BY min(started_at), question) <= 3
    )
),

restarted AS (
    SELECT run, arm, factors, max(later_at) AS restarted_at
    FROM (
        SELECT run, arm, factors, later_at FROM beginnings JOIN asked_later USING (run, arm, factors, question)
        GROUP BY run, arm, factors, later_at, questions HAVING count(DISTINCT question) > questions / 2
    )
    GROUP BY ALL
),

repaid AS (
    SELECT run, arm, factors, question, max(later_at) AS repaid_at FROM asked_later WHERE is_paid GROUP BY ALL
),

reused AS (
    SELECT source_call_id AS original, max(later_at) AS reused_at FROM asked_later WHERE NOT is_paid GROUP BY ALL
),

paid_purposes AS (SELECT DISTINCT run, arm, factors, purpose, true AS is_paid_later FROM asked_later WHERE is_paid)

SELECT
    call_id,
    (greatest(restarted_at, repaid_at) > coalesce(reused_at, '-infinity')) IS true AS is_redone,
    NOT is_redone AND reused_at IS NULL AND is_paid_later IS true AS is_in_doubt
FROM asked
SEMI JOIN followed USING (run, arm, factors)
LEFT JOIN restarted USING (run, arm, factors)
LEFT JOIN repaid USING (run, arm, factors, question)
LEFT JOIN paid_purposes USING (run, arm, factors, purpose)
LEFT JOIN reused ON original = coalesce(source_call_id, call_id)
WHERE is_paid AND task IS NULL AND purpose <> 'judge';
