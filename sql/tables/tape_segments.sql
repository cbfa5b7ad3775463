-- One row per segment, as it was when sync last read it.
CREATE TABLE tape_segments (
    segment VARCHAR NOT NULL,
    run VARCHAR,
    root VARCHAR,
    size_bytes BIGINT NOT NULL,
    modified_ns BIGINT NOT NULL,
    records BIGINT NOT NULL,
    retag_id VARCHAR,  -- the later rules that its calls were read with
    state VARCHAR NOT NULL,
    problem VARCHAR
);
