-- One row per (cell, task) whose cost is on record: totals over `episodes` episodes, so that a total divided
-- by `episodes` is a per-episode mean. Where some of those are scored, the unscored ones are left out.
CREATE VIEW task_costs AS
WITH costed AS (
    SELECT arm, factors, task, trial, score IS NOT NULL OR NOT bool_or(score IS NOT NULL) OVER same_task AS kept
    FROM episodes
    WHERE cost_source IN ('calls', 'runner')
    WINDOW same_task AS (PARTITION BY arm, factors, task)
),

kept_episodes AS (
    SELECT arm, factors, task, count(*) AS episodes FROM costed WHERE kept GROUP BY ALL
),

kept_costs AS (
    SELECT * FROM costs ANTI JOIN (FROM costed WHERE NOT kept) USING (arm, factors, task, trial)
)

SELECT
    arm,
    factors,
    task,
    episodes,
    sum(COLUMNS(['calls', 'input_tokens', 'output_tokens']))::BIGINT,
    sum(if(is_memory, input_tokens, 0))::BIGINT AS memory_input_tokens,
    sum(if(is_memory, output_tokens, 0))::BIGINT AS memory_output_tokens,
    sum(injected_tokens) FILTER (NOT is_memory)::BIGINT AS injected_tokens,
    fsum(cost_usd) AS cost_usd,
    fsum(if(is_memory, cost_usd, 0)) AS memory_cost_usd,
    bool_or(cost_unknown) AS cost_unknown,  -- cost_usd is only a lower bound
    fsum(latency_s) AS latency_s
FROM kept_costs
JOIN kept_episodes USING (arm, factors, task)
GROUP BY arm, factors, task, episodes;
