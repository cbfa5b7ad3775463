-- One row per request, holding all that can be known from its segment. The `calls` view explains the columns.
CREATE TABLE tape_calls (
    segment VARCHAR NOT NULL,
    call_id VARCHAR NOT NULL,
    run VARCHAR NOT NULL,
    started_at TIMESTAMP NOT NULL,
    tag_key UBIGINT NOT NULL,  -- a hash of run, arm, factors, task, trial and owner, to group and join on
    arm VARCHAR,
    factors JSON NOT NULL,
    task VARCHAR,
    trial INTEGER,
    purpose VARCHAR NOT NULL,
    purpose_source VARCHAR,
    is_memory BOOLEAN NOT NULL,
    site VARCHAR,  -- one frame to a line
    api VARCHAR NOT NULL,
    method VARCHAR NOT NULL,
    path VARCHAR NOT NULL,
    host VARCHAR,
    upstream VARCHAR,
    request_model VARCHAR,
    model VARCHAR,
    params JSON NOT NULL,
    changes JSON NOT NULL,
    stream BOOLEAN NOT NULL,
    request_bytes BIGINT NOT NULL,
    request_hash UBIGINT NOT NULL,
    prompt_hash UBIGINT,
    message_ids UBIGINT[] NOT NULL,
    status INTEGER NOT NULL,
    outcome VARCHAR NOT NULL,
    fault VARCHAR,
    error VARCHAR,
    finish_reason VARCHAR,
    client_left BOOLEAN NOT NULL,
    response_id VARCHAR,
    fingerprint VARCHAR,
    response_bytes BIGINT NOT NULL,
    reply_id UBIGINT,
    stand_in BOOLEAN NOT NULL,
    first_byte_s DOUBLE,
    latency_s DOUBLE NOT NULL,
    origin VARCHAR NOT NULL,
    source_call_id VARCHAR,
    billable BOOLEAN NOT NULL,
    price_id UBIGINT,
    usage_source VARCHAR NOT NULL,
    usage_inconsistent BOOLEAN NOT NULL,
    input_tokens BIGINT,
    output_tokens BIGINT,
    cache_read_tokens BIGINT,
    cache_write_tokens BIGINT,
    cache_write_1h_tokens BIGINT,
    reasoning_tokens BIGINT,
    billed_usd DOUBLE,
    instruction_tokens BIGINT,
    tool_definition_tokens BIGINT,
    history_tokens BIGINT,
    tool_result_tokens BIGINT,
    injected_tokens BIGINT,
    context_truncated BOOLEAN,
    -- Saved rows may lack what follows, so each has a default.
    owner VARCHAR,
    provider VARCHAR,  -- the host that a router chose
    sent_tokens BIGINT,  -- the prompt as memtoll counts it, whatever the server reported
    library VARCHAR,  -- the memory library whose call or tool turn this is
    is_memory_turn BOOLEAN NOT NULL DEFAULT false,
    is_service BOOLEAN NOT NULL DEFAULT false,
    is_background BOOLEAN NOT NULL DEFAULT false,
    worker VARCHAR,  -- for a write to memory that was handed over: the frame at which that work began
    injected_spans INTEGER[][],  -- each is a message's place in message_ids, from 0, and a range of its text
    memory_use VARCHAR,  -- `read` or `write`
    memory_tool_tokens BIGINT DEFAULT 0,  -- a part of tool_definition_tokens
    hidden_tokens BIGINT DEFAULT 0,
    makes_cache BOOLEAN,  -- it is also billed for storage, by the hour
    steps STRUCT(  -- where the provider ran several prompts for this call, each of them
        other_model VARCHAR, price_id UBIGINT, input_tokens BIGINT, output_tokens BIGINT,
        cache_read_tokens BIGINT, cache_write_tokens BIGINT, cache_write_1h_tokens BIGINT
    )[],
    without_memory BOOLEAN NOT NULL DEFAULT false,
    removed_id UBIGINT,
    tool_fees_usd DOUBLE,  -- for tools that the provider ran, such as web search
    lacks_tool_fee BOOLEAN,  -- it ran one that has no listed rate
    tokens_before_injected BIGINT
);
