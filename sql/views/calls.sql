-- One row per request.
CREATE VIEW calls AS
SELECT
    call_id,
    started_at,  -- UTC
    run,
    root,  -- the first run of the lineage that this run replays or resumes, else the run itself
    arm,  -- `unnamed` where none was given
    factors,  -- read one with factors->>'budget'
    task,
    trial,
    purpose,
    purpose_source,  -- `tag`, `rule`, `library`, or NULL for an untagged call
    is_memory,  -- the purpose is one of memory's
    string_split(site, chr(10)) AS site,  -- the caller's stack, innermost first
    api,  -- `chat`, `responses`, `completions`, `embeddings`, `anthropic`, `gemini`, `generic` or `other`.
          -- Bedrock's and Ollama's own APIs are `generic`
    is_model_call,  -- false for model lists, token counts and probes
    method,
    path,
    host,  -- the captured host that the client meant
    upstream,
    model,  -- as the gateway reported it, else as requested
    request_model,  -- as sent upstream
    params,  -- generation settings as sent upstream, without nulls
    changes,  -- what the proxy changed in the request
    stream,
    status,
    outcome,  -- `ok`, `error` or `truncated`
    fault,  -- why the upstream's response is absent or cut short
    error,
    finish_reason,
    client_left,
    response_id,
    fingerprint,
    stand_in,  -- answered by a stand-in, not a real model
    first_byte_s,
    latency_s,
    input_tokens,  -- cache reads and writes included
    output_tokens,  -- reasoning included
    cache_read_tokens,
    cache_write_tokens,
    cache_write_1h_tokens,
    reasoning_tokens,
    usage_source,  -- `reported`, `estimated` or `unknown`
    usage_inconsistent,
    instruction_tokens,  -- this, the next four and hidden_tokens are the prompt's parts, and sum to input_tokens
    tool_definition_tokens,
    history_tokens,
    tool_result_tokens,
    injected_tokens,  -- NULL unless a rule or a recognised library marks memory
    context_truncated,  -- the prompt holds a truncation marker; NULL without rules that name one
    (SELECT token_counter FROM derivation) AS token_counter,  -- behind parts and estimates: `tiktoken` or `rough`
    origin,  -- `upstream`, `replay`, `coupled`, `miss` or `refused`
    origin = 'replay' AS replayed,
    source_call_id,  -- for a copy, the call that went upstream
    builds,  -- made while building a memory for other runs
    abandoned,  -- part of an attempt that another replaced
    counted,  -- in its cell's totals
    billable,  -- a call to a model or a memory service that was not plainly turned down
    price_id,
    price,  -- the price row used
    cost_usd,  -- what the arm costs
    CASE WHEN origin = 'upstream' THEN price_usd ELSE 0 END AS spent_usd,  -- what went upstream
    cost_unknown,  -- no price, or no usage; or a part has no price, and cost_usd is a lower bound
    CASE WHEN origin = 'upstream' THEN billed_usd END AS billed_usd,  -- the gateway's own figure
    request_bytes,
    response_bytes,
    request_hash,  -- of the model, the settings and the messages
    prompt_hash,  -- of the messages alone
    message_ids,
    reply_id,
    is_original,  -- its cell got this response for the first time: the origin is `upstream` or `coupled`
    owner,  -- whose memory it is for: as the call says, else as its task has it
    library,  -- the memory library that it was recognised as part of
    is_service,  -- a memory service's call, which is priced by the call and is no model call
    is_memory_turn,  -- a task call whose reply only calls memory tools
    is_background,  -- memory's work that the user does not wait for
    memory_use,  -- `read` or `write`
    memory_tool_tokens,  -- the part of tool_definition_tokens that defines memory tools
    hidden_tokens,  -- context that the provider keeps, and that the request does not show
    without_memory,  -- recorded with --without-memory; memory's own calls are then not `counted`
    removed_id  -- the message that holds what --without-memory took out of it, if anything
FROM step_placed_calls;
