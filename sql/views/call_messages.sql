-- One row per message of each call's prompt.
CREATE VIEW call_messages AS
WITH listed AS (
    SELECT call_id, generate_subscripts(message_ids, 1) AS position, unnest(message_ids) AS message_id
    FROM tape_calls
    SEMI JOIN step_selected_runs USING (run)
)

SELECT
    call_id,
    position,  -- from 1
    messages.*
FROM listed
JOIN messages USING (message_id);
