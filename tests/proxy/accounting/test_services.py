"""Calls as the services document them, and what each is billed. The rates are the makers' published ones."""

import json

import pytest

from memtoll.analyzer.db.connect import connect
from memtoll.proxy.accounting.call import price_of, read_call
from memtoll.proxy.accounting.cost import cost_of, steps_of
from memtoll.proxy.accounting.meter import Meter
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.store import Store
from tests.support.bedrock import SONNET, chunks, converse_events, frame
from tests.support.tapes import chat_call, record

HELLO = [{"role": "user", "content": "hello"}]
CONVERSE = {"messages": [{"role": "user", "content": [{"text": "hello"}]}]}
LLAMA = "/model/meta.llama3-1-70b-instruct-v1:0"
SESSION = {"id": "sesn_1", "type": "session", "usage": {"input_tokens": 7000, "output_tokens": 300}}


def exchange(path, request, response, **fields):
    body = response if isinstance(response, bytes) else json.dumps(response).encode()
    return {"path": path, "request": json.dumps(request).encode(), "response": body, **fields}


def step(read, written, **fields):
    return {"input_tokens": read, "output_tokens": written, **fields}


def claude(model, *steps):
    answer = {"type": "message", "model": model, "content": [], "usage": {"iterations": steps}}
    return exchange("/v1/messages", {"model": model, "messages": HELLO}, answer)


def gemini(model, tier):
    usage = {"promptTokenCount": 10_000, "candidatesTokenCount": 100, "serviceTier": tier}
    return exchange(f"/v1beta/models/{model}:generateContent", {}, {"usageMetadata": usage})


def interaction(model, tier=None, **usage):
    answer = {"model": model, "service_tier": tier, "usage": {f"total_{k}": v for k, v in usage.items()}}
    return exchange("/v1beta/interactions", {"model": model, "input": "hello"}, answer)


def long_write():
    details = {"cache_write_tokens": 8000, "cache_write_tokens_details": {"ttl_12h_tokens": 8000}}
    usage = {"input_tokens": 8000, "output_tokens": 0, "input_tokens_details": details}
    return exchange("/v1/responses", {"model": "gpt-5.6-sol"}, {"object": "response", "usage": usage})


def converse_with_long_write():
    usage = {"inputTokens": 1000, "outputTokens": 100, "cacheWriteInputTokens": 3000}
    usage["cacheDetails"] = [{"ttl": "1h", "inputTokens": 2000}, {"ttl": "5m", "inputTokens": 1000}]
    answer = {"output": {"message": {"content": [{"text": "hi"}]}}, "stopReason": "end_turn", "usage": usage}
    return exchange(f"/model/{SONNET}/converse", CONVERSE, answer)


CLAUDE_EVENTS = chunks(
    {"type": "message_start", "message": {"usage": step(2000, 1)}},
    {"type": "content_block_delta", "index": 0, "delta": {"text": "hi"}},
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 100}},
    {"type": "message_stop"},
)
LLAMA_EVENTS = chunks(
    {"generation": "h", "prompt_token_count": 900, "generation_token_count": 1, "stop_reason": None},
    {"generation": "i", "prompt_token_count": None, "generation_token_count": 100, "stop_reason": "stop"},
)
MISTRAL_EVENTS = chunks(
    {"outputs": [{"text": "hi", "stop_reason": "stop"}]}
    | {"amazon-bedrock-invocationMetrics": {"inputTokenCount": 900, "outputTokenCount": 100}}
)
COUNT_HEADERS = (("x-amzn-bedrock-input-token-count", "900"), ("x-amzn-bedrock-output-token-count", "100"))

# Each call; then its input and output tokens, its dollars, and whether those are unknown or a lower bound.
BILLS = {
    "an advisor has its own model's rate": (
        claude("claude-haiku-4-5", step(3000, 200), step(4000, 400, model="claude-opus-4-8")),
        (7000, 600, 0.004 + 0.03, False),
    ),
    "an advisor with no price leaves a lower bound": (
        claude("claude-haiku-4-5", step(3000, 200), step(4000, 400, model="claude-mine")),
        (7000, 600, 0.004, True),
    ),
    "steps that are each under a tier's threshold stay under it": (
        claude("claude-haiku-5-5", step(70_000, 1000), step(70_000, 1000)),
        (140_000, 2000, 0.015, False),
    ),
    "flex has its listed rate": (gemini("gemini-4-neon", "flex"), (10_000, 100, 0.01575, False)),
    "flex with no listed rate is unpriced": (gemini("gemini-3.5-flash", "flex"), (10_000, 100, None, True)),
    "so is priority": (gemini("gemini-3.5-flash", "priority"), (10_000, 100, None, True)),
    "an interaction has a tier": (
        interaction("gemini-4-neon", "flex", input_tokens=10_000, output_tokens=100),
        (10_000, 100, 0.01575, False),
    ),
    "an interaction's tool use is input": (
        interaction(
            "gemini-4-neon", input_tokens=1000, tool_use_tokens=9000, output_tokens=100, tokens=10_100
        ),
        (10_000, 100, 0.0315, False),
    ),
    "a long-lived write with no listed rate is a lower bound": (long_write(), (8000, 0, 0.05, True)),
    "Bedrock's 1-hour writes": (converse_with_long_write(), (4000, 100, 0.02025, False)),
    "a Gemini cache pays for its tokens, and for storage that is not priced": (
        exchange(
            "/v1/projects/p/locations/global/cachedContents",
            {"model": "projects/p/locations/global/publishers/google/models/gemini-4-neon"},
            {"name": "cachedContents/1", "usageMetadata": {"totalTokenCount": 10_000}},
        ),
        (10_000, 0, 0.03, True),
    ),
    "a Converse stream": (
        exchange(f"/model/{SONNET}/converse-stream", CONVERSE, b"".join(converse_events())),
        (2000, 100, 0.0075, False),
    ),
    "Claude's stream on Bedrock": (
        exchange(f"/model/{SONNET}/invoke-with-response-stream", {"messages": HELLO}, CLAUDE_EVENTS),
        (2000, 100, 0.0075, False),
    ),
    "Llama's stream": (
        exchange(f"{LLAMA}/invoke-with-response-stream", {"prompt": "hello"}, LLAMA_EVENTS),
        (900, 100, 0.00072, False),
    ),
    "a stream that only Bedrock counts": (
        exchange("/model/mistral.mine/invoke-with-response-stream", {"prompt": "hello"}, MISTRAL_EVENTS),
        (900, 100, None, True),
    ),
    "Bedrock's count in headers": (
        exchange(f"{LLAMA}/invoke", {"prompt": "hello"}, {}, response_headers=COUNT_HEADERS),
        (900, 100, 0.00072, False),
    ),
    "an answer on Bedrock that cannot be read": (
        exchange(f"{LLAMA}/invoke", {"prompt": "hello"}, {"images": []}),
        (None, None, None, True),
    ),
    "Titan's embeddings": (
        exchange(
            "/model/amazon.titan-embed-text-v2%3A0/invoke",
            {"inputText": "hello"},
            {"embedding": [1.0], "inputTextTokenCount": 5000},
        ),
        (5000, 0, 0.0001, False),
    ),
    "the texts that a reranker returns are no output": (
        exchange("/v1/rerank", {"model": "r"}, {"results": [{"text": "tea"}], "usage": {"total_tokens": 50}}),
        (50, 0, None, True),
    ),
    "a dream": (
        exchange("/v1/dreams", {"model": "claude-opus-4-8"}, SESSION | {"type": "dream"}),
        (None, None, None, True),
    ),
    "a message to a managed agent": (
        exchange("/v1/sessions/sesn_1/events", {"events": []}, {"data": []}),
        (None, None, None, True),
    ),
}
_BILLED = (
    "SELECT input_tokens, output_tokens, cost_usd, cost_unknown FROM calls WHERE task = ? AND is_model_call"
)
_DECEMBER_2026 = 1_797_000_000.0


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    store = Store.at(tmp_path_factory.mktemp("services"))
    calls = [call | {"task": name, "at": _DECEMBER_2026} for name, (call, _) in BILLS.items()]
    return store, {call.task: call for call in record(store, "r", calls)}


@pytest.fixture(scope="module")
def rows(recorded):
    with connect(recorded[0]) as db:
        return {name: db.execute(_BILLED, [name]).fetchone() for name in BILLS}


@pytest.mark.parametrize("name", BILLS)
def test_a_call_costs_what_the_service_bills_in_sql_and_in_python(recorded, rows, name):
    *_, usd, is_unknown = bill = BILLS[name][1]
    assert rows[name] == pytest.approx(bill)
    call = recorded[1][name]
    reading = read_call(call)
    assert reading.response.outcome == "ok"
    if usd is not None:
        price = price_of(call, reading, Prices())
        assert cost_of(call, steps_of(call, reading, price, Prices()), price) == (
            pytest.approx(usd),
            is_unknown,
        )
        assert Meter(Prices()).charge(call, Prices()) >= usd * 0.999999


def test_a_reports_prices_reach_an_advisor(recorded):
    prices = Prices.from_table({"claude-mine": {"input": 10, "output": 100}})
    with connect(recorded[0], prices=prices) as db:
        row = db.execute(_BILLED, ["an advisor with no price leaves a lower bound"]).fetchone()
    assert row == pytest.approx((7000, 600, 0.004 + 0.08, False))


@pytest.mark.parametrize(
    "call",
    [
        exchange("/v2/rerank", {"model": "r", "query": "q"}, {"meta": {"billed_units": {"search_units": 1}}}),
        exchange("/embed", {"inputs": "hello"}, [[0.5]]),
        exchange("/api/embeddings", {"model": "e", "prompt": "hello"}, {"embedding": [0.5]}),
    ],
    ids=["Cohere's rerank", "TEI", "Ollama's older embeddings"],
)
def test_a_call_that_is_billed_for_its_input_and_states_no_tokens_is_estimated(call):
    reading = read_call(chat_call("r", **call))
    assert (reading.billable, reading.usage_source) == (True, "estimated")


@pytest.mark.parametrize(
    "call",
    [
        exchange("/v1/sessions/sesn_1", {"title": "new"}, SESSION),
        exchange("/v1/sessions", {"agent": "a"}, SESSION),
        exchange("/api/chat", {"text": "hello"}, {"reply": "some other program"}),
        exchange(
            "/api/chat", {"model": "m"}, {"model": "m", "message": {}, "done": True, "done_reason": "load"}
        ),
    ],
)
def test_running_totals_and_lookalikes_are_no_model_calls(call):
    assert read_call(chat_call("r", **call)).api == "other"


def test_a_converse_stream_gives_its_text_and_tool_calls_and_says_where_it_broke():
    def read(events):
        path = f"/model/arn%3Aaws%3Abedrock%3Aus-east-1%3A1%3Ainference-profile%2F{SONNET}/converse-stream"
        return read_call(chat_call("r", **exchange(path, CONVERSE, events)))

    events = converse_events()
    whole = read(b"".join(events))
    [call] = whole.response.reply.tool_calls
    assert (whole.response.reply.text, call.name, call.arguments) == ("hello", "recall", '{"of":"tea"}')
    assert whole.request.stream and whole.model.endswith(f"inference-profile/{SONNET}")

    cut = read(b"".join(events[:3]) + events[3][:-5])
    assert (cut.response.outcome, cut.usage_source) == ("truncated", "estimated")
    failed = read(b"".join(events[:3]) + frame("throttlingException", {"message": "slow down"}, "exception"))
    assert (failed.response.outcome, failed.response.error) == ("error", "slow down")


def test_one_conversation_is_the_same_messages_in_openais_api_ollamas_and_bedrocks():
    schema = {"type": "object"}
    function = {"name": "recall", "arguments": {"of": "tea"}}
    chat = {
        "model": "m",
        "tools": [{"type": "function", "function": {"name": "recall", "parameters": schema}}],
        "messages": [
            {"role": "system", "content": "Be brief."},
            *HELLO,
            {"role": "assistant", "content": "", "tool_calls": [{"id": "1", "function": function}]},
            {"role": "tool", "tool_call_id": "1", "content": "green"},
        ],
    }
    use = {"toolUseId": "1", "name": "recall", "input": {"of": "tea"}}
    converse = {
        "toolConfig": {"tools": [{"toolSpec": {"name": "recall", "inputSchema": {"json": schema}}}]},
        "system": [{"text": "Be brief."}, {"cachePoint": {"type": "default"}}],
        "messages": [
            *CONVERSE["messages"],
            {"role": "assistant", "content": [{"toolUse": use}]},
            {"role": "user", "content": [{"toolResult": {"toolUseId": "1", "content": [{"text": "green"}]}}]},
        ],
        "inferenceConfig": {"maxTokens": 9},
    }
    bodies = {
        "/v1/chat/completions": chat | {"max_tokens": 9},
        "/api/chat": chat | {"options": {"num_predict": 9}},
        "/model/m/converse": converse,
    }
    first, *others = (read_call(chat_call("r", **exchange(*each, {}))).request for each in bodies.items())
    assert len(first.messages) == 5
    assert [(each.messages, each.max_output_tokens) for each in others] == [(first.messages, 9)] * 2


def test_ollamas_stream_gives_cached_tokens_tool_calls_and_its_context_length():
    request = {"model": "m", "messages": HELLO, "options": {"num_ctx": 2048}}
    counts = {"prompt_eval_count": 500, "prompt_eval_cached_count": 400, "eval_count": 7}
    lines = [
        {"message": {"thinking": "hm", "content": "hi"}, "done": False},
        {"message": {"tool_calls": [{"function": {"name": "recall", "arguments": {}}}]}, "done": False},
        {"message": {"content": ""}, "done": True, "done_reason": "stop", **counts},
    ]
    lines = [json.dumps(line | {"model": "m"}).encode() + b"\n" for line in lines]
    whole, cut = (
        read_call(chat_call("r", **exchange("/api/chat", request, b"".join(lines[:end])))) for end in (3, 2)
    )
    usage, reply = whole.usage, whole.response.reply
    assert (usage.input_tokens, usage.cache_read_tokens, usage.output_tokens) == (500, 400, 7)
    assert (reply.text, reply.tool_calls[0].name, whole.request.params) == ("hi", "recall", {"num_ctx": 2048})
    assert (cut.response.outcome, cut.usage_source) == ("truncated", "estimated")
