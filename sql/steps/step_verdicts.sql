-- One row per (judge, answer) in the selected runs, with the newest verdict.
CREATE VIEW step_verdicts AS
SELECT judge, answer_id, arg_max(correct, given_at) AS correct, max(given_at) AS given_at
FROM tape_verdicts
SEMI JOIN step_selected_runs USING (run)
GROUP BY ALL;
