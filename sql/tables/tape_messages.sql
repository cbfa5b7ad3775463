-- One row per distinct message, whether in a prompt or a reply.
CREATE TABLE tape_messages (
    message_id UBIGINT NOT NULL,
    role VARCHAR NOT NULL,
    text VARCHAR NOT NULL USING COMPRESSION zstd,
    tool_calls JSON NOT NULL,
    attachments INTEGER NOT NULL,
    tokens BIGINT NOT NULL
);
