-- One row per (lineage, cell, memory library) that was recognised there, or in building that cell's memory.
CREATE VIEW step_libraries AS
WITH recognised AS (
    SELECT r.root, l.name, l.version, l.is_tested FROM tape_libraries AS l JOIN step_runs AS r USING (run)
    -- A replay may show the version that its recording did not.
    QUALIFY l.version IS NOT NULL OR count(l.version) OVER (PARTITION BY r.root, l.name) = 0
),

sources AS (
    SELECT root, root AS source FROM step_runs
    UNION
    SELECT users.root, builders.root
    FROM (SELECT root, unnest(uses) AS run FROM step_runs) AS users
    JOIN step_runs AS builders USING (run)
)

SELECT DISTINCT g.root, g.arm, g.factors, l.name, l.version, l.is_tested
FROM (SELECT DISTINCT root, arm, factors FROM step_call_groups) AS g
JOIN sources AS s USING (root)
JOIN recognised AS l ON l.root = s.source;
