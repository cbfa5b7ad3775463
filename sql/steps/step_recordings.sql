-- One row per lineage that ran behind a proxy, and so is no mere import.
CREATE VIEW step_recordings AS
SELECT root FROM step_runs WHERE upstream IS NOT NULL UNION SELECT root FROM step_call_groups;
