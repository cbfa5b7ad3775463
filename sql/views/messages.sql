-- One row per distinct message in the store, whether in a prompt or a reply.
CREATE VIEW messages AS
SELECT
    message_id,
    role,  -- `system`, `user`, `assistant`, `tool` (a result) or `tools` (the definitions)
    text,
    tool_calls,  -- a list of id, name and arguments
    attachments,  -- images, sounds and files; their bytes stay on the tape
    tokens  -- as memtoll counts them, not as the gateway does
FROM tape_messages;
