-- One row: what made this database. When that changes, the database is made again from the tape.
CREATE TABLE derivation (
    fingerprint VARCHAR NOT NULL,
    token_counter VARCHAR NOT NULL,
    steps_are_current BOOLEAN NOT NULL  -- false from when rows are added until the steps have been worked again
);
