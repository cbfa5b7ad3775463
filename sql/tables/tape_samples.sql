-- One row per sample of a comparison's tasks that was drawn for the user to mark.
CREATE TABLE tape_samples (
    segment VARCHAR NOT NULL,
    run VARCHAR NOT NULL,
    drawn_at TIMESTAMP NOT NULL,
    sample JSON NOT NULL  -- the whole record
);
