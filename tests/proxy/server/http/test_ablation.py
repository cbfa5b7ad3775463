"""`--without-memory`, against what the same client sends when it has no memory."""

import gzip
import json

import anthropic
import openai
import pytest
from google import genai

from memtoll.proxy.common.errors import InputError
from memtoll.proxy.server.summary import describe
from tests.support.dialects import answer, answer_events, sse
from tests.support.proxying import KEY, assert_never_retried, calls_in, everything_in, prompt, send
from tests.support.upstream import Reply, stream_reply

RULES = """
injected = [{ start = "<m>", end = "</m>" }]
memory_tool = [{ name = "recall" }]
"""
MEMORY = "<m>Likes tea.</m>"
SCHEMA = {"type": "object", "properties": {}}


def ask_chat(url, system, tools, stream):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": "Q"}]
    for name in tools:
        call = {"id": name, "type": "function", "function": {"name": name, "arguments": "{}"}}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": name, "content": f"{name} says"})
    offered = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in tools]
    with openai.OpenAI(base_url=f"{url}/v1", api_key="k") as client:
        result = client.chat.completions.create(model="m", messages=messages, tools=offered, stream=stream)
        if stream:
            return "".join(piece.choices[0].delta.content or "" for piece in result if piece.choices)
        return result.choices[0].message.content


def ask_responses(url, system, tools, stream):
    items = [{"role": "user", "content": "Q"}]
    for name in tools:
        items.append({"type": "reasoning", "id": f"rs_{name}", "summary": []})
        items.append({"type": "function_call", "call_id": name, "name": name, "arguments": "{}"})
        items.append({"type": "function_call_output", "call_id": name, "output": f"{name} says"})
    offered = [{"type": "function", "name": name, "parameters": SCHEMA} for name in tools]
    with openai.OpenAI(base_url=f"{url}/v1", api_key="k") as client:
        result = client.responses.create(
            model="m", instructions=system, input=items, tools=offered, stream=stream
        )
        return (list(result)[-1].response if stream else result).output_text


def ask_anthropic(url, system, tools, stream):
    messages = [{"role": "user", "content": "Q"}]
    for name in tools:
        use = {"type": "tool_use", "id": name, "name": name, "input": {}}
        result = {"type": "tool_result", "tool_use_id": name, "content": f"{name} says"}
        messages += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    request = {"model": "m", "max_tokens": 9, "system": system, "messages": messages}
    request["tools"] = [{"name": name, "input_schema": SCHEMA} for name in tools]
    with anthropic.Anthropic(base_url=url, api_key="k") as client:
        if not stream:
            return client.messages.create(**request).content[0].text
        with client.messages.stream(**request) as events:
            return events.get_final_text()


def ask_gemini(url, system, tools, stream):
    contents = [{"role": "user", "parts": [{"text": "Q"}]}]
    for name in tools:
        result = {"name": name, "response": {"said": [name]}}
        contents.append({"role": "model", "parts": [{"function_call": {"name": name, "args": {}}}]})
        contents.append({"role": "user", "parts": [{"function_response": result}]})
    config = {
        "system_instruction": system,
        "tools": [{"function_declarations": [{"name": n} for n in tools]}],
    }
    with genai.Client(api_key="k", http_options={"base_url": url}) as client:
        ask = client.models.generate_content_stream if stream else client.models.generate_content
        result = ask(model="m", contents=contents, config=config)
        parts = [part for piece in (result if stream else [result]) for part in piece.parts or ()]
    return "".join(part.text or "" for part in parts if not part.thought)


ASKERS = {"chat": ask_chat, "responses": ask_responses, "anthropic": ask_anthropic, "gemini": ask_gemini}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("api", "ask"), ASKERS.items())
def test_an_sdks_request_arrives_as_if_it_had_no_memory(start, upstream, store, api, ask, stream):
    upstream.answer = lambda _: stream_reply([sse(*answer_events(api))]) if stream else Reply(answer(api))
    ask(upstream.url, "Be kind.\nBe brief.", ["clock"], stream)
    with start(rules=RULES, without_memory=True, ask_usage=False) as proxy:
        assert ask(proxy.url, f"Be kind.\n{MEMORY}\nBe brief.", ["recall", "clock"], stream) == "Let me look."
    direct, relayed = upstream.requests
    assert relayed.json == direct.json
    (call,) = calls_in(store)
    assert call.request == relayed.body
    assert (call.removed.texts[0], len(call.removed.texts), call.removed.tools) == (MEMORY, 2, ("recall",))


CONVERSE = "/model/m/converse"


def converse(text):
    return {"messages": [{"role": "user", "content": [{"text": text}]}]}


@pytest.mark.parametrize(
    ("path", "write"),
    [
        ("/api/chat", prompt),
        ("/api/generate", lambda text: {"model": "m", "prompt": text}),
        (CONVERSE, converse),
        ("/model/m/invoke", lambda text: prompt(text, anthropic_version="bedrock-2023-05-31")),
    ],
)
def test_ollama_and_bedrock_lose_their_memory_too(start, upstream, path, write):
    with start(rules=RULES, without_memory=True, upstream=upstream.url) as proxy:
        send(proxy, write(f"{MEMORY}\nQ"), path)
    assert upstream.requests[0].json == write("Q")


@pytest.mark.parametrize(
    ("path", "body", "headers", "reason"),
    [
        (CONVERSE, converse(MEMORY), {"Authorization": "AWS4-HMAC-SHA256 Credential=x"}, "Bedrock API key"),
        ("/model/m/invoke", {"prompt": MEMORY}, {}, "not in an API"),
        ("/v1/chat/completions", b"\x00", {"Content-Encoding": "compress"}, "content encoding"),
    ],
)
def test_a_request_that_cannot_be_edited_is_refused_and_halts_the_run(
    start, upstream, path, body, headers, reason
):
    with start(rules=RULES, without_memory=True) as proxy:
        refused = send(proxy, body, path, headers)
    assert_never_retried(refused)
    assert reason in refused.body.decode() and proxy.halt.code == "memory_not_removed"
    assert upstream.requests == []


def test_only_task_calls_are_edited_and_the_others_keep_their_bytes(start, upstream, notices):
    body = json.dumps(prompt(f"{MEMORY} Q"), indent=3).encode()
    with start(rules=RULES, without_memory=True) as proxy:
        for purpose in ("extraction", "judge"):
            send(proxy, body, Purpose=purpose)
        send(proxy, json.dumps(prompt("Q"), indent=3).encode())
        send(proxy, {"model": "m", "input": MEMORY}, "/v1/embeddings")
    assert [each.body for each in upstream.requests[:3]] == [
        body,
        body,
        body.replace(f"{MEMORY} ".encode(), b""),
    ]
    assert upstream.requests[3].json["input"] == MEMORY
    assert "still writes to its real memory" in notices[0]
    assert "no memory was found to remove" in describe(proxy.summary())


def test_a_compressed_request_is_edited_and_a_key_in_its_memory_is_not_stored(start, upstream, store):
    body = gzip.compress(json.dumps(prompt(f"<m>{KEY}</m>\nQ", stream=True)).encode())
    with start(rules=RULES, without_memory=True) as proxy:
        send(proxy, body, headers={"Content-Encoding": "gzip", "Authorization": f"Bearer {KEY}"})
    (sent,) = upstream.requests
    assert sent.json["messages"] == prompt("Q")["messages"] and "Content-Encoding" not in sent.headers
    assert KEY.encode() not in everything_in(store)


def test_without_the_hook_what_a_library_was_seen_to_store_is_removed(start, upstream):
    upstream.answer = lambda _: json.dumps({"facts": ["Is allergic to nuts"]})
    with start(without_memory=True) as proxy:
        send(proxy, "You are a Memory Extractor. The user said: no nuts!")
        send(proxy, "On file:\n- Is allergic to nuts\n\nWhat shall I cook?")
    assert upstream.requests[1].json == prompt("What shall I cook?")


def test_a_replay_and_a_resume_stay_without_memory_whatever_it_now_holds(start, upstream):
    with start(rules=RULES, without_memory=True, run="first") as proxy:
        recorded = send(proxy, f"{MEMORY}\nQ1").text
    with start(replay="first") as proxy:
        assert send(proxy, "<m>Likes tea. Asked Q1.</m>\nQ1").text == recorded
    with start(replay="first", on_miss="record") as proxy:
        assert send(proxy, "Q1").text == recorded
        send(proxy, f"{MEMORY}\nQ2")
    assert [each.json for each in upstream.requests] == [prompt("Q1"), prompt("Q2")]


def test_a_run_with_memory_cannot_be_resumed_without(start):
    with start(rules=RULES, run="first") as proxy:
        send(proxy, MEMORY)
    with (
        pytest.raises(InputError, match="new run"),
        start(replay="first", on_miss="record", without_memory=True),
    ):
        pass
