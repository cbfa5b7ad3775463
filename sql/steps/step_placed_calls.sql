-- One row per request, with the cell and trial that it belongs to, and whether it counts there. The `calls` view
-- explains the columns.
CREATE VIEW step_placed_calls AS
WITH reused AS (
    SELECT DISTINCT run, source_call_id
    FROM tape_calls
    WHERE origin = 'replay' AND run IN (SELECT run FROM tape_runs WHERE resumes)
)

SELECT
    c.* REPLACE (a.arm AS arm, a.factors AS factors, a.trial AS trial, coalesce(c.owner, a.owner) AS owner),
    a.root,
    a.builds,
    c.api <> 'other' AS is_model_call,
    c.origin IN ('upstream', 'coupled') AS is_original,
    (is_model_call OR c.is_service) AND is_original AND (
        a.superseded_by_lineage OR (a.superseded_by_run IS NOT NULL AND r.run IS NULL) OR e.is_redone IS true
    ) AS abandoned,
    (is_model_call OR c.is_service) AND is_original
        AND NOT (abandoned OR a.builds OR a.is_left_out OR c.purpose = 'judge')
        AND NOT (c.without_memory AND (c.is_memory OR c.is_service)) AS counted,
    CASE WHEN is_original AND NOT abandoned THEN price_usd ELSE 0 END AS cost_usd,
    is_original AND billable AND lacks_price AS cost_unknown
FROM step_priced_calls AS c
JOIN step_attempts AS a USING (tag_key)
LEFT JOIN step_earlier_calls AS e USING (call_id)
LEFT JOIN reused AS r
    ON r.run = a.superseded_by_run AND r.source_call_id = coalesce(c.source_call_id, c.call_id);
