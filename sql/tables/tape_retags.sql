-- One row per set of rules given after a run was recorded.
CREATE TABLE tape_retags (
    segment VARCHAR NOT NULL,
    retag_id VARCHAR NOT NULL,
    run VARCHAR NOT NULL,
    given_at TIMESTAMP NOT NULL,
    rules VARCHAR[] NOT NULL
);
