-- One row per (cell, task, trial, purpose): the counted calls or, for an episode with none, the runner's own
-- columns. The task may be NULL. A sum leaves out what is unknown, and the `*_calls` columns count that.
CREATE VIEW costs AS
WITH from_calls AS (
    SELECT
        arm,
        factors,
        task,
        trial,
        purpose,
        'calls' AS source,
        bool_or(is_memory) AS is_memory,
        count(*) AS calls,
        count(*) FILTER (outcome <> 'ok') AS failed_calls,
        count(*) FILTER (usage_source = 'estimated') AS estimated_calls,
        count(*) FILTER (billable AND usage_source = 'unknown') AS unknown_usage_calls,
        count(*) FILTER (cost_unknown AND usage_source <> 'unknown') AS unpriced_calls,
        bool_or(cost_unknown) AS cost_unknown,
        sum(COLUMNS([
            'input_tokens', 'output_tokens', 'cache_read_tokens', 'cache_write_tokens', 'reasoning_tokens',
            'instruction_tokens', 'tool_definition_tokens', 'history_tokens', 'tool_result_tokens', 'injected_tokens'
        ]))::BIGINT,
        fsum(cost_usd) AS cost_usd,
        fsum(latency_s) AS latency_s,
        sum(hidden_tokens)::BIGINT AS hidden_tokens
    FROM calls
    WHERE counted
    GROUP BY arm, factors, task, trial, purpose
),

runner_columns AS (
    SELECT arm, factors, task, trial, TRY_CAST(detail ->> '$.usd' AS DOUBLE) AS stated_usd, unnest([
        {purpose: 'task', input_tokens: runner_task_input_tokens, output_tokens: runner_task_output_tokens},
        {
            purpose: 'memory',
            input_tokens: list_sum([runner_memory_input_tokens, runner_embedding_tokens])::BIGINT,
            output_tokens: runner_memory_output_tokens
        }
    ], recursive := true)
    FROM episodes
    WHERE cost_source = 'runner'
),

flat_price AS (
    SELECT p.*
    FROM price_overrides AS o
    JOIN price_tiers AS p USING (price_id)
    WHERE o.model IS NULL AND o.request_model IS NULL AND p.from_tokens = 0
),

from_runner AS (
    SELECT
        r.* EXCLUDE (stated_usd),
        'runner' AS source,
        purpose = 'memory' AS is_memory,
        coalesce(
            (input_tokens * input_usd_per_mtok + output_tokens * output_usd_per_mtok) / 1e6,
            if(purpose = 'task', stated_usd, NULL)
        ) AS cost_usd,
        cost_usd IS NULL AS cost_unknown
    FROM runner_columns AS r
    LEFT JOIN flat_price ON true
    WHERE purpose = 'task' OR input_tokens > 0 OR output_tokens > 0
)

SELECT * FROM from_calls
UNION ALL BY NAME
SELECT * FROM from_runner;
