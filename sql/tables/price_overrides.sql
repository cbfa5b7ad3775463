-- One row per model that `--price` or `--prices` prices afresh. It is empty on disk: an analysis shadows it
-- with a temporary table. The row with no model also prices a runner's own token columns.
CREATE TABLE price_overrides (
    model VARCHAR,
    request_model VARCHAR,
    price_id UBIGINT NOT NULL
);
