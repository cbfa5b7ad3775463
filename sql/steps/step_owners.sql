-- One row per (cell, task) that has an owner: as its newest outcome says, else as its calls do, else as another
-- cell has it for the same task. So a baseline, which has no memory to name an owner, needs to name none.
CREATE OR REPLACE TABLE step_owners AS
WITH given AS (
    SELECT arm, factors, task, owner, scored_at FROM step_scorings WHERE NOT is_void
    UNION ALL
    SELECT arm, factors, task, owner, NULL FROM step_call_groups WHERE task IS NOT NULL
),

in_cell AS (
    SELECT arm, factors, task, first(owner ORDER BY scored_at DESC NULLS LAST, owner) AS owner
    FROM given
    WHERE owner IS NOT NULL
    GROUP BY ALL
),

in_any_cell AS (
    SELECT task, first(owner ORDER BY scored_at IS NULL, owner) AS owner FROM given WHERE owner IS NOT NULL GROUP BY ALL
)

SELECT DISTINCT arm, factors, task, coalesce(c.owner, a.owner) AS owner
FROM given
JOIN in_any_cell AS a USING (task)
LEFT JOIN in_cell AS c USING (arm, factors, task);
