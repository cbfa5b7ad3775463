-- One row per segment and memory library that was recognised in its calls.
CREATE TABLE tape_libraries (
    segment VARCHAR NOT NULL,
    run VARCHAR NOT NULL,
    name VARCHAR NOT NULL,
    version VARCHAR,
    is_tested BOOLEAN NOT NULL  -- memtoll's own tests have run this version
);
