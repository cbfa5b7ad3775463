-- One row per tier of each price in use. A tier prices a whole call whose input lies in its range.
CREATE TABLE price_tiers (
    price_id UBIGINT NOT NULL,
    price VARCHAR NOT NULL,
    price_source VARCHAR NOT NULL,
    from_tokens BIGINT NOT NULL,
    to_tokens BIGINT NOT NULL,
    input_usd_per_mtok DOUBLE NOT NULL,
    output_usd_per_mtok DOUBLE NOT NULL,
    cache_read_usd_per_mtok DOUBLE NOT NULL,
    cache_write_usd_per_mtok DOUBLE NOT NULL,
    cache_write_1h_usd_per_mtok DOUBLE NOT NULL,
    per_call_usd DOUBLE NOT NULL
);
