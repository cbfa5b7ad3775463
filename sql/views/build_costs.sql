-- One row per (cell, build run, purpose): what it cost to build a memory that the cell used. Cells that share
-- a memory each show its whole cost, so take each build run once before summing. A memory is left out once all
-- the work done with it has been replaced by work with another.
CREATE VIEW build_costs AS
WITH users AS (
    SELECT
        arm, factors, uses,
        -- A study's runs of one cell under one plan stand or fall together.
        coalesce(labels ->> 'identity', root) AS work,
        root IN (SELECT root FROM step_recorded WHERE is_attempt UNION SELECT root FROM step_outcomes WHERE is_current)
            AS is_current
    FROM step_runs
    WHERE len(uses) > 0
),

used AS (
    SELECT DISTINCT kept.arm, kept.factors, builders.root AS build_run
    FROM (
        SELECT arm, factors, unnest(uses) AS run
        FROM users
        QUALIFY bool_or(is_current) OVER (PARTITION BY arm, factors, work)
            = bool_or(is_current) OVER (PARTITION BY arm, factors)
    ) AS kept
    JOIN step_runs AS builders USING (run)
),

built AS (
    SELECT
        root AS build_run,
        purpose,
        count(*) AS calls,
        sum(input_tokens)::BIGINT AS input_tokens,
        sum(output_tokens)::BIGINT AS output_tokens,
        fsum(cost_usd) AS cost_usd,
        bool_or(cost_unknown) AS cost_unknown,
        fsum(latency_s) AS latency_s,
        if(min(owner) = max(owner), min(owner), NULL) AS owner  -- whose memory the run built
    FROM calls
    WHERE builds AND (is_model_call OR is_service) AND is_original AND NOT abandoned
    GROUP BY root, purpose
)

SELECT * FROM used JOIN built USING (build_run);
