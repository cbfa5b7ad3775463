-- One row per outcome of every scoring, as it was given.
CREATE TABLE tape_outcomes (
    segment VARCHAR NOT NULL,
    scoring_id VARCHAR NOT NULL,
    run VARCHAR NOT NULL,
    scored_at TIMESTAMP NOT NULL,
    source VARCHAR NOT NULL,
    digest VARCHAR NOT NULL,
    arm VARCHAR NOT NULL,
    factors JSON NOT NULL,
    task VARCHAR NOT NULL,
    trial INTEGER,
    score DOUBLE,
    error VARCHAR,
    metrics JSON NOT NULL,
    attributes JSON NOT NULL,
    detail JSON NOT NULL,
    runner_task_input_tokens BIGINT,
    runner_task_output_tokens BIGINT,
    runner_memory_input_tokens BIGINT,
    runner_memory_output_tokens BIGINT,
    runner_embedding_tokens BIGINT,
    runner_latency_s DOUBLE
);
