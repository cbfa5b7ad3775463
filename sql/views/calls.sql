-- One row per request.
CREATE VIEW calls AS
WITH reused AS (
    SELECT DISTINCT run, source_call_id
    FROM tape_calls
    WHERE origin = 'replay' AND run IN (SELECT run FROM tape_runs WHERE resumes)
),

placed AS (
    SELECT
        c.* REPLACE (a.arm AS arm, a.factors AS factors, a.trial AS trial, coalesce(c.owner, a.owner) AS owner),
        a.root,
        a.builds,
        c.api <> 'other' AS is_model_call,
        c.origin IN ('upstream', 'coupled') AS is_original,
        is_model_call AND is_original AND (
            a.superseded_by_lineage OR (a.superseded_by_run IS NOT NULL AND r.run IS NULL)
        ) AS abandoned
    FROM step_priced_calls AS c
    JOIN step_attempts AS a USING (tag_key)
    LEFT JOIN reused AS r
        ON r.run = a.superseded_by_run AND r.source_call_id = coalesce(c.source_call_id, c.call_id)
)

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
    purpose_source,  -- `tag`, `rule`, or NULL for an untagged call
    is_memory,  -- the purpose is one of memory's
    string_split(site, chr(10)) AS site,  -- the caller's stack, innermost first
    api,  -- `chat`, `responses`, `completions`, `embeddings`, `anthropic`, `gemini`, `generic` or `other`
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
    instruction_tokens,  -- this and the next four are the prompt's parts, and sum to input_tokens
    tool_definition_tokens,
    history_tokens,
    tool_result_tokens,
    injected_tokens,  -- NULL without rules that mark injected memory
    context_truncated,  -- the prompt holds a truncation marker; NULL without rules that name one
    (SELECT token_counter FROM derivation) AS token_counter,  -- behind parts and estimates: `tiktoken` or `rough`
    origin,  -- `upstream`, `replay`, `coupled`, `miss` or `refused`
    origin = 'replay' AS replayed,
    source_call_id,  -- for a copy, the call that went upstream
    builds,  -- made while building a memory for other runs
    abandoned,  -- part of an attempt that another replaced
    is_model_call AND is_original AND NOT (abandoned OR builds OR purpose = 'judge') AS counted,  -- in its cell's totals
    billable,  -- a model call that was not plainly turned down
    price_id,
    price,  -- the price row used
    CASE WHEN is_original AND NOT abandoned THEN price_usd ELSE 0 END AS cost_usd,  -- what the arm costs
    CASE WHEN origin = 'upstream' THEN price_usd ELSE 0 END AS spent_usd,  -- what went upstream
    is_original AND billable AND price_usd IS NULL AS cost_unknown,  -- no price, or no usage
    CASE WHEN origin = 'upstream' THEN billed_usd END AS billed_usd,  -- the gateway's own figure
    request_bytes,
    response_bytes,
    request_hash,  -- of the model, the settings and the messages
    prompt_hash,  -- of the messages alone
    message_ids,
    reply_id,
    is_original,  -- its cell got this response for the first time: the origin is `upstream` or `coupled`
    owner  -- whose memory it is for: as the call says, else as its task has it
FROM placed;
