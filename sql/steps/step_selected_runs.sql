-- One row per run that the views show. An analysis of some runs shadows this with a temporary table.
CREATE VIEW step_selected_runs AS
SELECT DISTINCT run FROM tape_runs;
