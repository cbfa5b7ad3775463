-- One row per selected run, as its first start described it.
CREATE OR REPLACE TABLE step_runs AS
SELECT
    * EXCLUDE (segment, replay_of, rules, has_purpose_rules, has_injection_rules, has_truncation_rules),
    coalesce(replay_of, run) AS root,
    arg_max(rules, started_at) OVER same_run AS rules,
    bool_or(has_purpose_rules) OVER same_run AS has_purpose_rules,
    bool_or(has_injection_rules) OVER same_run AS has_injection_rules,
    bool_or(has_truncation_rules) OVER same_run AS has_truncation_rules
FROM tape_runs
SEMI JOIN step_selected_runs USING (run)
WINDOW same_run AS (PARTITION BY run)
QUALIFY row_number() OVER (PARTITION BY run ORDER BY started_at, segment) = 1;
