import json
import tracemalloc

import pytest

from memtoll.proxy.wire.apis import classify, runs_no_model
from memtoll.proxy.wire.cache import Cache
from memtoll.proxy.wire.replies import parse_response
from memtoll.proxy.wire.requests import parse_request
from memtoll.proxy.wire.types import ToolCall
from tests.support.dialects import CONVERSATION, PATHS, REQUESTS, answer


def read(body, api="chat", path=None, changes=None):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return parse_request(api, path or PATHS.get(api, "/v1/x"), body, changes)


def said(content):
    return {"model": "m", "messages": [{"role": "user", "content": content}]}


@pytest.mark.parametrize(
    ("path", "api"),
    [
        ("/v1/chat/completions", "chat"),
        ("/chat/completions/", "chat"),
        ("/openai/deployments/big/chat/completions?api-version=2024-10-21", "chat"),
        ("/openai/deployments/evals/chat/completions", "chat"),
        ("/api/v3/bots/chat/completions", "chat"),
        ("/v1beta/openai/chat/completions", "chat"),
        ("/v1/completions", "completions"),
        ("/openai/v1/responses?api-version=preview", "responses"),
        ("/v1/responses/compact", "responses"),
        ("/openai/deployments/small/embeddings", "embeddings"),
        ("/v1beta/models/e:embedContent", "embeddings"),
        ("/v1beta/models/e:batchEmbedContents", "embeddings"),
        ("/anthropic/v1/messages?beta=true", "anthropic"),
        ("/v1/projects/p/locations/l/publishers/anthropic/models/c@20250101:streamRawPredict", "anthropic"),
        ("/v1beta/models/g:streamGenerateContent?alt=sse", "gemini"),
        ("/v1beta/models/g%3AgenerateContent", "gemini"),
        ("/v1/messages/count_tokens?beta=true", "other"),
        ("/v1/messages/batches", "other"),
        ("/v1/responses/input_tokens", "other"),
        ("/v1/responses/r1/cancel", "other"),
        ("/v1/threads/t1/messages", "other"),
        ("/v1beta/models/g:countTokens", "other"),
        ("/search?next=/chat/completions", "other"),
    ],
)
def test_a_post_is_classified_by_the_end_of_its_path(path, api):
    assert classify("POST", path) == api
    assert classify("GET", path) == "other"
    assert api == "other" or not runs_no_model("POST", path)


@pytest.mark.parametrize("api", PATHS)
def test_the_same_conversation_gives_the_same_messages_in_every_api(api):
    request = read(REQUESTS[api], api)
    assert [each.id for each in request.messages] == [each.id for each in read(REQUESTS["chat"]).messages]
    assert request.messages[4].answers == ("weather" if api == "gemini" else "c1")
    assert [message.role for message in request.messages] == CONVERSATION
    assert [message.text for message in request.messages[1:]] == [
        "Be brief.",
        "Weather here?",
        "Let me look.",
        "Rain",
    ]
    assert request.messages[2].attachments == 1
    assert request.messages[3].tool_calls == (ToolCall("c1", "weather", '{"city":"Kyoto"}'),)
    assert (request.model, request.max_output_tokens) == ("m", 50)


@pytest.mark.parametrize("api", PATHS)
def test_a_reply_that_is_sent_back_as_history_is_the_same_message(api):
    reply = parse_response(api, 200, None, json.dumps(answer(api)).encode()).reply
    assert reply == read(REQUESTS[api], api).messages[3]


def test_messages_that_differ_only_in_an_image_differ():
    urls = ["data:image/png;base64,AAAA", "data:image/png;base64,AAAB", "https://example.com/a.png"]
    messages = [read(said([{"type": "image_url", "image_url": {"url": url}}])).messages[0] for url in urls]
    assert len({message.id for message in messages}) == 3
    assert {message.text for message in messages} == {""}


def test_params_are_the_settings_that_went_upstream():
    body = said("hi") | {"temperature": 0.7, "top_p": 1, "seed": None, "stop": ["\n"], "user": "u"}
    changes = {"temperature": 0, "top_p": None, "model": "n", "stream_options": {"include_usage": True}}
    request = read(body | {"stream": True, "reasoning": {"effort": "low"}}, changes=changes)
    assert request.params == {"temperature": 0, "stop": ["\n"], "reasoning": {"effort": "low"}}
    assert (request.model, request.stream) == ("n", True)


def test_params_hold_no_content_whatever_key_it_is_under():
    assert read({"input": "secret", "system": "secret", "seed": 1}).params == {"seed": 1}
    assert read({"texts": ["secret"], "top_n": 3}, "generic").params == {"top_n": 3}


def test_parallel_calls_in_the_responses_api_are_one_turn():
    calls = [{"type": "function_call", "call_id": name, "name": name, "arguments": "{}"} for name in "ab"]
    _, turn = read({"input": [{"role": "user", "content": "hi"}, *calls]}, "responses").messages
    assert [call.name for call in turn.tool_calls] == ["a", "b"]


def test_changed_messages_replace_the_clients():
    assert read(said("old"), changes=said("new")).messages[0].text == "new"


def test_geminis_model_and_streaming_come_from_its_path():
    body = {"contents": "hi", "generation_config": {"temperature": 0, "topP": 0.5}}
    request = read(body, "gemini", "/v1beta/models/gemini-x:streamGenerateContent?alt=sse")
    assert (request.model, request.stream, request.messages[0].text) == ("gemini-x", True, "hi")
    assert request.params == {"temperature": 0, "top_p": 0.5}


def test_an_azure_deployment_names_the_model_when_the_body_does_not():
    assert read({"messages": []}, path="/openai/deployments/big/chat/completions").model == "big"


@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("embeddings", {"input": ["a", "b"]}),
        ("embeddings", {"requests": [{"content": {"parts": [{"text": text}]}} for text in "ab"]}),
        ("embeddings", {"instances": [{"content": "a"}, {"content": "b"}]}),
        ("completions", {"prompt": "a", "suffix": "b"}),
        ("responses", {"instructions": "a", "input": "b"}),
    ],
)
def test_plain_inputs_become_one_message_each(api, body):
    request = read(body, api)
    assert [message.text for message in request.messages] == ["a", "b"]
    assert (request.params, request.hidden_context) == ({}, False)


@pytest.mark.parametrize(
    ("spelled", "text"),
    [
        (rb"a\u2028b\u0085c\u0000d", "a\u2028b\x85c\0d"),
        ("a\u2028記憶😀".encode(), "a\u2028記憶😀"),
        (rb"half \ud83d of a pair", r"half \ud83d of a pair"),
        (b"bad \xff byte", r"bad \udcff byte"),
    ],
)
def test_odd_text_is_kept_whole_and_costs_no_other_message(spelled, text):
    body = json.dumps({"messages": [{"content": "?"}, {"content": "next"}]}).encode().replace(b"?", spelled)
    assert [message.text for message in read(body).messages] == [text, "next"]


def test_a_byte_order_mark_and_nan_are_tolerated():
    request = read(b"\xef\xbb\xbf\n" + json.dumps(said("hi") | {"temperature": float("nan")}).encode())
    assert (request.messages[0].text, request.params) == ("hi", {})


@pytest.mark.parametrize("body", [b"", b"[]", b"null", b"\xff\x00", b'{"messages":', b"[" * 100_000])
def test_a_body_that_is_no_request_has_no_messages(body):
    assert read(body).messages == ()


def test_the_message_cache_stays_bounded():
    tracemalloc.start()
    for number in range(600):
        read(said(f"{number} " + "x" * 100_000))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 30 << 20


def test_a_cache_keeps_what_is_in_use_and_drops_the_rest():
    cache = Cache(10, lambda key, value: 1)
    cache.put("used", 1)
    cache.put("idle", 2)
    for number in range(20):
        cache.put(number, number)
        assert cache.get("used") == 1
    assert cache.get("idle") is None
