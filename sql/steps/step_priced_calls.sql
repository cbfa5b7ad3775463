-- One row per request, with its price as if it had gone upstream. This mirrors `Price.cost`.
CREATE VIEW step_priced_calls AS
WITH clamped AS (
    SELECT
        c.* REPLACE (coalesce(o.price_id, c.price_id) AS price_id),
        least(coalesce(c.cache_read_tokens, 0), c.input_tokens) AS read_tokens,
        least(coalesce(c.cache_write_tokens, 0), c.input_tokens - read_tokens) AS write_tokens,
        least(coalesce(c.cache_write_1h_tokens, 0), write_tokens) AS write_1h_tokens
    FROM tape_calls AS c
    LEFT JOIN price_overrides AS o
        ON c.model IS NOT DISTINCT FROM o.model AND c.request_model IS NOT DISTINCT FROM o.request_model
)

SELECT
    c.* EXCLUDE (read_tokens, write_tokens, write_1h_tokens),
    p.price,
    (
        (c.input_tokens - c.read_tokens - c.write_tokens) * p.input_usd_per_mtok
        + c.read_tokens * p.cache_read_usd_per_mtok
        + (c.write_tokens - c.write_1h_tokens) * p.cache_write_usd_per_mtok
        + c.write_1h_tokens * p.cache_write_1h_usd_per_mtok
        + c.output_tokens * p.output_usd_per_mtok
    ) / 1e6 + p.per_call_usd AS price_usd
FROM clamped AS c
LEFT JOIN price_tiers AS p
    ON c.price_id = p.price_id AND c.input_tokens BETWEEN p.from_tokens AND p.to_tokens;
