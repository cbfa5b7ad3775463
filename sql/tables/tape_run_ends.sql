-- One row per wrapped command that ended.
CREATE TABLE tape_run_ends (
    segment VARCHAR NOT NULL,
    run VARCHAR NOT NULL,
    ended_at TIMESTAMP NOT NULL,
    exit_status INTEGER,
    uncaptured JSON NOT NULL
);
