-- One row per request, with its price as if it had gone upstream. This mirrors `cost_of` and `Price`.
--
-- A prompt's first tokens are read from the cache, the next are written to it, and the rest pay the input rate.
-- So what a part of it costs depends on where it stands. Tool definitions stand first.
CREATE VIEW step_priced_calls AS
WITH tiers AS (
    SELECT
        *,
        price_source = 'genai-prices' AND cache_write_1h_usd_per_mtok = cache_write_usd_per_mtok
            AND cache_write_usd_per_mtok > 0 AS lacks_long_write_rate
    FROM price_tiers
),

clamped AS (
    SELECT
        c.* REPLACE (coalesce(o.price_id, c.price_id) AS price_id),
        least(coalesce(c.cache_read_tokens, 0), c.input_tokens) AS read_tokens,
        least(coalesce(c.cache_write_tokens, 0), c.input_tokens - read_tokens) AS write_tokens,
        least(coalesce(c.cache_write_1h_tokens, 0), write_tokens) AS write_1h_tokens,
        coalesce(c.tokens_before_injected, c.input_tokens - c.injected_tokens) AS injected_at,
        least(greatest(read_tokens - injected_at, 0), c.injected_tokens) AS injected_read,
        least(greatest(read_tokens + write_tokens - injected_at, 0), c.injected_tokens) AS injected_cached,
        least(read_tokens, c.tool_definition_tokens) AS definitions_read,
        least(read_tokens + write_tokens, c.tool_definition_tokens) AS definitions_cached
    FROM tape_calls AS c
    LEFT JOIN price_overrides AS o
        ON c.model IS NOT DISTINCT FROM o.model AND c.request_model IS NOT DISTINCT FROM o.request_model
),

steps AS (
    SELECT segment, call_id, model, request_model, unnest(steps, recursive := true)
    FROM tape_calls
    WHERE steps IS NOT NULL
),

priced_steps AS (
    SELECT
        s.segment,
        s.call_id,
        (
            (s.input_tokens - s.cache_read_tokens - s.cache_write_tokens) * p.input_usd_per_mtok
            + s.cache_read_tokens * p.cache_read_usd_per_mtok
            + (s.cache_write_tokens - s.cache_write_1h_tokens) * p.cache_write_usd_per_mtok
            + s.cache_write_1h_tokens * p.cache_write_1h_usd_per_mtok
            + s.output_tokens * p.output_usd_per_mtok
        ) / 1e6 AS usd,
        usd IS NULL OR (s.cache_write_1h_tokens > 0 AND p.lacks_long_write_rate) AS is_lower_bound
    FROM steps AS s
    LEFT JOIN price_overrides AS o
        ON coalesce(s.other_model, s.model) IS NOT DISTINCT FROM o.model
        AND if(s.other_model IS NULL, s.request_model, NULL) IS NOT DISTINCT FROM o.request_model
    LEFT JOIN tiers AS p
        ON coalesce(o.price_id, s.price_id) = p.price_id AND s.input_tokens BETWEEN p.from_tokens AND p.to_tokens
),

summed_steps AS (
    SELECT segment, call_id, fsum(usd ORDER BY usd) AS usd, bool_or(is_lower_bound) AS is_lower_bound
    FROM priced_steps
    GROUP BY ALL
)

SELECT
    c.*,
    p.price,
    coalesce(s.usd, (
        (c.input_tokens - c.read_tokens - c.write_tokens) * p.input_usd_per_mtok
        + c.read_tokens * p.cache_read_usd_per_mtok
        + (c.write_tokens - c.write_1h_tokens) * p.cache_write_usd_per_mtok
        + c.write_1h_tokens * p.cache_write_1h_usd_per_mtok
        + c.output_tokens * p.output_usd_per_mtok
    ) / 1e6) + p.per_call_usd + coalesce(c.tool_fees_usd, 0) AS price_usd,
    price_usd IS NULL OR coalesce(c.lacks_tool_fee AND p.per_call_usd = 0, false) OR coalesce(
        s.is_lower_bound,
        (c.write_1h_tokens > 0 AND p.lacks_long_write_rate) OR (c.makes_cache AND p.price_source = 'genai-prices'),
        false
    ) AS lacks_price,  -- for all of the call, or for a part
    p.cache_write_usd_per_mtok + (p.cache_write_1h_usd_per_mtok - p.cache_write_usd_per_mtok)
        * c.write_1h_tokens / greatest(c.write_tokens, 1) AS write_usd_per_mtok,
    (
        c.injected_read * p.cache_read_usd_per_mtok
        + (c.injected_cached - c.injected_read) * write_usd_per_mtok
        + (c.injected_tokens - c.injected_cached) * p.input_usd_per_mtok
    ) / 1e6 AS injected_usd,
    (
        c.definitions_read * p.cache_read_usd_per_mtok
        + (c.definitions_cached - c.definitions_read) * write_usd_per_mtok
        + (c.tool_definition_tokens - c.definitions_cached) * p.input_usd_per_mtok
    ) / 1e6 * c.memory_tool_tokens / greatest(c.tool_definition_tokens, 1) AS memory_tool_usd,
    (p.input_usd_per_mtok - p.cache_read_usd_per_mtok) / 1e6 AS cache_saving_per_token_usd
FROM clamped AS c
LEFT JOIN summed_steps AS s ON c.segment = s.segment AND c.call_id = s.call_id
LEFT JOIN tiers AS p
    ON c.price_id = p.price_id AND c.input_tokens BETWEEN p.from_tokens AND p.to_tokens;
