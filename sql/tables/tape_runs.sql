-- One row per segment: the RunStart that opens it, and what the rules in force can detect.
CREATE TABLE tape_runs (
    segment VARCHAR NOT NULL,
    run VARCHAR NOT NULL,
    started_at TIMESTAMP NOT NULL,
    arm VARCHAR,
    factors JSON NOT NULL,
    trial INTEGER,
    upstream VARCHAR,
    replay_of VARCHAR,
    resumes BOOLEAN NOT NULL,
    builds BOOLEAN NOT NULL,
    uses VARCHAR[] NOT NULL,
    labels JSON NOT NULL,
    version VARCHAR NOT NULL,
    rules VARCHAR[] NOT NULL,
    has_purpose_rules BOOLEAN NOT NULL,
    has_injection_rules BOOLEAN NOT NULL,
    has_truncation_rules BOOLEAN NOT NULL
);
