-- One row per run, outside a study, whose work a later resume did again: the resume asked over half of its
-- questions, and scored all of the lineage's tasks. Its calls with no task are then needed only if that reused them.
-- A command that goes on from its own checkpoint does not ask them again, so all of its runs count.
CREATE VIEW step_restarts AS
WITH resumed AS (
    SELECT run, root, started_at, resumes
    FROM step_runs
    WHERE root IN (SELECT root FROM step_runs WHERE resumes AND (labels ->> 'study') IS NULL)
),

asked AS (
    SELECT DISTINCT run, coalesce(message_ids[-1], request_hash) AS question
    FROM tape_calls SEMI JOIN resumed USING (run)
    WHERE api <> 'other'
),

scored AS (
    SELECT run, root, (arm, factors, task, trial) AS episode FROM tape_outcomes JOIN resumed USING (run)
),

to_the_end AS (
    SELECT run
    FROM (SELECT run, root, count(DISTINCT episode) AS episodes FROM scored GROUP BY ALL)
    SEMI JOIN (SELECT root, count(DISTINCT episode) AS episodes FROM scored GROUP BY ALL) USING (root, episodes)
),

repeated AS (
    SELECT earlier.run, later.run AS later_run, later.started_at
    FROM resumed AS earlier
    JOIN resumed AS later ON earlier.root = later.root AND earlier.started_at < later.started_at
    JOIN asked AS first ON first.run = earlier.run
    LEFT JOIN asked AS again ON again.run = later.run AND again.question = first.question
    WHERE later.resumes AND later.run IN (FROM to_the_end)
    GROUP BY ALL
    HAVING count(again.question) > count(*) / 2
)

SELECT run, arg_max(later_run, started_at) AS restarted_by FROM repeated GROUP BY run;
