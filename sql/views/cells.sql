-- One row per cell: an arm at one value of every factor. Tokens and dollars are totals.
CREATE VIEW cells AS
WITH tasks AS (
    SELECT arm, factors, task, count(*) AS episodes, count(score) AS scored, avg(score) AS mean_score
    FROM episodes
    GROUP BY ALL
),

scores AS (
    SELECT
        arm,
        factors,
        count(mean_score) AS scored_tasks,
        sum(episodes)::BIGINT AS episodes,
        sum(scored)::BIGINT AS scored_episodes,
        avg(mean_score) AS mean_score  -- averaged within each task first
    FROM tasks
    GROUP BY ALL
),

totals AS (
    SELECT
        arm,
        factors,
        sum(COLUMNS(['calls', 'input_tokens', 'output_tokens']))::BIGINT,
        sum(if(is_memory, input_tokens, 0))::BIGINT AS memory_input_tokens,
        sum(if(is_memory, output_tokens, 0))::BIGINT AS memory_output_tokens,
        sum(injected_tokens) FILTER (NOT is_memory)::BIGINT AS injected_tokens,
        fsum(cost_usd) AS cost_usd,
        fsum(if(is_memory, cost_usd, 0)) AS memory_cost_usd,
        bool_or(cost_unknown) AS cost_unknown  -- cost_usd is only a lower bound
    FROM costs
    GROUP BY arm, factors
)

SELECT * FROM scores FULL JOIN totals USING (arm, factors);
