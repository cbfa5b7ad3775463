-- One row per group of calls, with its trial, its task's owner, and what has superseded it, if anything has.
--
-- A resume that had to pay for part of a task again supersedes the lineage's earlier runs of that task. Where
-- two lineages name the same trial, the scored or else the newer one supersedes the other, unless they ran
-- side by side and so are parts of one attempt. A lineage that attempted no task is a phase of the others,
-- and is not superseded. Nor are calls with no task, except by `step_unscored_runs` and `step_earlier_calls`.
CREATE OR REPLACE TABLE step_attempts AS
WITH numbered AS (
    SELECT
        g.* REPLACE (o.owner AS owner),
        CASE WHEN NOT g.builds THEN coalesce(g.given_trial, t.trial) END AS trial
    FROM step_call_groups AS g
    LEFT JOIN step_owners AS o USING (arm, factors, task)
    LEFT JOIN step_trials AS t
        ON g.root = t.root AND g.arm = t.arm AND g.factors = t.factors AND g.task IS NOT DISTINCT FROM t.task
),

lineages AS (
    SELECT root, arm, factors, task, trial,
        arg_max(run, last_at) AS last_run, min(first_at) AS first_at, max(last_at) AS last_at,
        bool_or(has_task_calls) AS is_attempt,
        bool_or(is_attempt) OVER (PARTITION BY root, arm, factors) AS attempts_any
    FROM numbered
    WHERE has_originals AND task IS NOT NULL
    GROUP BY root, arm, factors, task, trial
),

scored AS (
    SELECT root, arm, factors, task, trial, max(scored_at) AS scored_at
    FROM step_outcomes
    WHERE NOT is_void
    GROUP BY ALL
),

contested AS (
    SELECT
        l.*,
        l.trial IS NOT NULL AND l.attempts_any AND (
            l.last_at < first(l.first_at) OVER best_first OR l.first_at > first(l.last_at) OVER best_first
        ) AS lost
    FROM lineages AS l
    LEFT JOIN scored AS s USING (root, arm, factors, task, trial)
    WINDOW best_first AS (
        PARTITION BY l.arm, l.factors, l.task, l.trial
        ORDER BY l.attempts_any DESC, s.scored_at DESC NULLS LAST, l.is_attempt DESC, l.first_at DESC
    )
)

SELECT
    n.* EXCLUDE (given_trial, first_at, last_at),
    coalesce(c.lost, false) OR coalesce(u.is_abandoned, false) AS superseded_by_lineage,
    nullif(c.last_run, n.run) AS superseded_by_run
FROM numbered AS n
LEFT JOIN step_unscored_runs AS u USING (root, arm, factors)
LEFT JOIN contested AS c
    ON n.root = c.root AND n.arm = c.arm AND n.factors = c.factors AND n.task = c.task
    AND n.trial IS NOT DISTINCT FROM c.trial AND n.has_originals;
