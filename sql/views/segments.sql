-- One row per segment of the tape. A segment too damaged to name its run is always shown.
CREATE VIEW segments AS
SELECT
    segment,
    run,
    size_bytes,
    records,  -- the sound ones
    state,  -- `closed`, `recording`, `interrupted` (its writer was killed) or `damaged`
    problem
FROM tape_segments
WHERE run IS NULL OR run IN (SELECT run FROM step_selected_runs);
