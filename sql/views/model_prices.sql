-- One row per model and price tier that its calls used. A model with no price has one row of NULL rates.
CREATE VIEW model_prices AS
WITH used AS (
    SELECT
        c.model,
        c.price_id,
        p.from_tokens,
        count(*) AS calls,
        count(*) FILTER (c.cost_unknown) AS unpriced_calls,
        fsum(c.spent_usd) AS spent_usd,
        count(c.billed_usd) AS billed_calls,
        fsum(c.billed_usd) AS billed_usd
    FROM calls AS c
    LEFT JOIN price_tiers AS p ON c.price_id = p.price_id AND c.input_tokens BETWEEN p.from_tokens AND p.to_tokens
    WHERE c.is_original AND c.input_tokens IS NOT NULL
    GROUP BY ALL
)

SELECT u.model, p.* EXCLUDE (price_id, to_tokens), u.* EXCLUDE (model, price_id, from_tokens)
FROM used AS u
LEFT JOIN price_tiers AS p USING (price_id, from_tokens);
