-- One row per outcome as given, with its lineage. A replay that missed scored something else, so it is void.
CREATE VIEW step_scorings AS
WITH runs_with_misses AS (
    SELECT DISTINCT run FROM tape_calls WHERE origin = 'miss' AND api <> 'other'
)

SELECT
    o.* EXCLUDE (segment),
    r.root,
    m.run IS NOT NULL AS is_void
FROM tape_outcomes AS o
JOIN step_runs AS r USING (run)
LEFT JOIN runs_with_misses AS m USING (run);
