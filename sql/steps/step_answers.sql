-- One row per episode whose answer can be judged again. `answer_id` is the same wherever the texts are, so it
-- shows nothing of the arm. Verdicts on the tape refer to it: never change how it is worked out.
CREATE VIEW step_answers AS
WITH texts AS (
    SELECT
        arm, factors, task, trial, score,
        coalesce(detail ->> 'question', '') AS question,
        detail ->> 'expected' AS expected,
        detail ->> 'output' AS given,
        count(given) OVER (PARTITION BY scoring_id) > 0 AS keeps_answers
    FROM step_outcomes
    WHERE is_current
)

SELECT
    arm, factors, task, trial, score, question, expected,
    coalesce(given, '') AS output,
    'a' || md5(md5(question) || md5(expected) || md5(coalesce(given, '')))[:15] AS answer_id
FROM texts
-- An import keeps no empty text, so a scored row with none gave an empty answer.
WHERE expected IS NOT NULL AND (given IS NOT NULL OR (keeps_answers AND score IS NOT NULL));
