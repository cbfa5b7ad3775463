-- One row per verdict that a judge or the user gave on a stored answer.
CREATE TABLE tape_verdicts (
    segment VARCHAR NOT NULL,
    run VARCHAR NOT NULL,
    given_at TIMESTAMP NOT NULL,
    judge VARCHAR,  -- NULL for the user's own mark
    answer_id VARCHAR NOT NULL,
    correct BOOLEAN NOT NULL
);
