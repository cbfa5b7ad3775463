-- One row per call: what came back.
CREATE VIEW responses AS
SELECT c.call_id, c.response_id, c.model, c.status, c.outcome, c.finish_reason, c.error, m.text, m.tool_calls
FROM tape_calls AS c
SEMI JOIN step_selected_runs USING (run)
LEFT JOIN messages AS m ON c.reply_id = m.message_id;
