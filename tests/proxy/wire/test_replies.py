import json

import pytest

from memtoll.proxy.wire.refusals import error_body, error_event
from memtoll.proxy.wire.replies import is_terminal, parse_response
from memtoll.proxy.wire.sse import split_events
from memtoll.proxy.wire.types import ToolCall
from tests.support.dialects import CACHED, INPUT, OUTPUT, PATHS, answer, answer_events, chunk, completion, sse

USAGE = {"prompt_tokens": 9, "completion_tokens": 4, "total_tokens": 13}
ODD_TEXT = "記憶\u2028\x85\0😀\n\ndata: [DONE]"


def read(body, api="chat", status=200, fault=None):
    return parse_response(
        api, status, None, body if isinstance(body, bytes) else json.dumps(body).encode(), fault
    )


def counts(response):
    return response.usage.input_tokens, response.usage.output_tokens


FORMS = {
    "plain": lambda api: json.dumps(answer(api, ODD_TEXT), ensure_ascii=False).encode(),
    "blank lines first": lambda api: b"\r\n\n  \n" + json.dumps(answer(api, ODD_TEXT)).encode(),
    "LF": lambda api: sse(*answer_events(api, ODD_TEXT)),
    "CR": lambda api: sse(*answer_events(api, ODD_TEXT), end="\r"),
    "CRLF": lambda api: sse(*answer_events(api, ODD_TEXT), end="\r\n"),
    "no space": lambda api: FORMS["LF"](api).replace(b"data: {", b"data:{"),
    "comments": lambda api: (
        b": wait\n\n" + FORMS["LF"](api).replace(b"data: {", b": no error\nid: 1\ndata: {")
    ),
    "byte-order mark": lambda api: b"\xef\xbb\xbf" + FORMS["LF"](api),
    "no blank lines": lambda api: FORMS["LF"](api).replace(b"\n\n", b"\n"),
    "no last newline": lambda api: FORMS["LF"](api).rstrip(),
    "data over two lines": lambda api: FORMS["LF"](api).replace(b"data: {", b"data: {\ndata: "),
    "a broken event": lambda api: b"data: {oops\n\n" + FORMS["LF"](api),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("api", PATHS)
def test_an_answer_reads_the_same_in_every_api_and_framing(api, form):
    response = read(FORMS[form](api), api)
    assert (response.outcome, response.shape, response.id, response.model) == ("ok", api, "r1", "m")
    assert (*counts(response), response.usage.cache_read_tokens) == (INPUT, OUTPUT, CACHED)
    assert not response.usage.inconsistent
    assert response.reply.text == ODD_TEXT
    assert response.reply.tool_calls == (ToolCall("c1", "weather", '{"city":"Kyoto"}'),)


@pytest.mark.parametrize("api", PATHS)
def test_the_shape_decides_and_not_the_path(api):
    for suggested in PATHS:
        assert read(answer(api), suggested) == read(answer(api), api)


def test_a_gemini_stream_may_be_a_json_array():
    body = json.dumps(answer_events("gemini"), indent=2).encode()
    assert read(body, "gemini") == read(answer("gemini"), "gemini")
    broken = read(body[:-40], "gemini")
    assert (broken.outcome, broken.reply.text, broken.usage_is_final) == ("truncated", "Let me look.", False)


def test_a_blocked_gemini_prompt_ends_its_stream():
    blocked = {"promptFeedback": {"blockReason": "SAFETY"}, "usageMetadata": {"promptTokenCount": 9}}
    response = read(sse(blocked), "gemini")
    assert (response.outcome, response.finish_reason, counts(response)) == ("ok", "SAFETY", (9, 0))


def test_legacy_completions_are_read_plain_and_streamed():
    def piece(text, **fields):
        return {"object": "text_completion", "choices": [{"index": 0, "text": text}]} | fields

    for body in (piece("ab", usage=USAGE), sse(piece("a"), piece("b", usage=USAGE), "[DONE]")):
        response = read(body, "completions")
        assert (response.shape, response.reply.text, counts(response)) == ("completions", "ab", (9, 4))


def test_a_lone_surrogate_is_spelled_out():
    events = (json.dumps(chunk({"content": text})) for text in ("a \ud83d", " b"))
    assert read(sse(*events, chunk(usage=USAGE), "[DONE]")).reply.text == r"a \ud83d b"


def test_an_emoji_whose_halves_come_in_two_events_is_whole():
    events = (json.dumps(chunk({"content": text})) for text in ("a \ud83d", "\ude00 b"))
    assert read(sse(*events, "[DONE]")).reply.text == "a 😀 b"


USAGE_PLACES = {
    "with content": [chunk({"content": "hi"}, "stop", usage=USAGE)],
    "under x_groq": [chunk({"content": "hi"}), chunk(finish="stop", x_groq={"usage": USAGE})],
    "inside the choice": [
        chunk(choices=[{"delta": {"content": "hi"}, "finish_reason": "stop", "usage": USAGE}])
    ],
    "on every chunk": [
        chunk({"content": "h"}, usage={"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 10}),
        chunk({"content": "i"}, "stop", usage=USAGE),
        chunk(usage=USAGE),
    ],
    "before zeros": [chunk({"content": "hi"}, "stop", usage=USAGE), chunk(usage=dict.fromkeys(USAGE, 0))],
    "among Azure's empty chunks": [
        chunk(id="", model="", prompt_filter_results=[]),
        chunk({"content": "hi"}, "stop", usage=None),
        chunk(usage=USAGE),
        chunk(id="", model="", choices=[{"index": 0, "content_filter_results": {}}]),
    ],
    "with the whole message again": [
        chunk({"content": "hi"}),
        chunk(choices=[{"delta": {"content": ""}, "message": {"content": "hi"}}], usage=USAGE),
    ],
}


@pytest.mark.parametrize("place", USAGE_PLACES)
def test_usage_is_found_wherever_a_chat_stream_puts_it(place):
    response = read(sse(*USAGE_PLACES[place], "[DONE]"))
    assert (counts(response), response.reply.text, response.model, response.id) == ((9, 4), "hi", "m", "r1")


def test_zeros_in_a_message_delta_do_not_erase_the_input():
    events = answer_events("anthropic")
    events[-2]["usage"] |= {"input_tokens": 0, "cache_read_input_tokens": 0}
    assert counts(read(sse(*events), "anthropic")) == (INPUT, OUTPUT)


def test_a_message_delta_may_raise_the_input():
    events = answer_events("anthropic")
    events[-2]["usage"]["input_tokens"] = 900
    assert counts(read(sse(*events), "anthropic")) == (900 + CACHED, OUTPUT)


def tool_delta(index, identifier, name, arguments):
    call = {"index": index, "id": identifier, "function": {"name": name, "arguments": arguments}}
    return chunk({"tool_calls": [{key: value for key, value in call.items() if value is not None}]})


@pytest.mark.parametrize(
    "deltas",
    [
        [(None, "a", "f", "[1"), (None, None, None, "]"), (None, "b", "g", "[2"), (None, None, None, "]")],
        [(0, "a", "f", "[1"), (0, "", None, "]"), (0, "b", "g", "[2"), (0, None, None, "]")],
        [(0, "a", "f", "[1"), (1, "b", "g", "[2"), (0, None, None, "]"), (1, None, None, "]")],
        [(0, "a", "f", "[1"), (0, "b", "g", "[2"), (0, "a", "f", "]"), (0, "b", "g", "]")],
    ],
    ids=["no index", "always 0", "interleaved", "ids repeated"],
)
def test_parallel_tool_calls_stay_apart(deltas):
    reply = read(sse(*(tool_delta(*delta) for delta in deltas), "[DONE]")).reply
    assert reply.tool_calls == (ToolCall("a", "f", "[1]"), ToolCall("b", "g", "[2]"))


def test_reasoning_and_further_choices_are_not_the_reply():
    other = chunk(choices=[{"index": 1, "delta": {"content": " other"}}])
    response = read(sse(chunk({"reasoning_content": "hmm"}), chunk({"content": "hi"}), other, "[DONE]"))
    assert (response.reply.text, response.unshown) == ("hi", "hmm other")


@pytest.mark.parametrize("api", PATHS)
def test_an_error_event_after_some_text_is_an_error(api):
    event = error_event(api, "overloaded", "Try later.")
    response = read(sse(*answer_events(api)[:3][: -1 if api == "gemini" else None]) + event, api)
    assert (response.outcome, response.error) == ("error", "Try later.")
    assert response.reply.text.startswith("Let")
    assert is_terminal(api, split_events(event)[0])


@pytest.mark.parametrize(
    "tail",
    [
        b"event: error\ndata: Try later.\n\n",
        b'event: error\ndata: {"message": "Try later."}\n\n',
        b'{"error": {"message": "Try later."}}',
        sse({"error": "Try later."}, "[DONE]"),
        sse(chunk(choices=[{"delta": {}, "finish_reason": "error", "error": {"message": "Try later."}}])),
    ],
)
def test_other_servers_errors_in_a_stream_are_errors(tail):
    response = read(sse(chunk({"content": "hi"})) + tail)
    assert (response.outcome, response.error) == ("error", "Try later.")


@pytest.mark.parametrize(("status", "outcome"), [("failed", "error"), ("incomplete", "ok")])
def test_a_response_that_did_not_complete_still_reports_usage(status, outcome):
    last = {"type": f"response.{status}", "response": answer("responses") | {"status": status}}
    response = read(sse(*answer_events("responses")[:-1], last), "responses")
    assert (response.outcome, counts(response), response.usage_is_final) == (outcome, (INPUT, OUTPUT), True)


@pytest.mark.parametrize("api", PATHS)
def test_a_stream_cut_at_any_byte_before_its_end_is_truncated(api):
    events = answer_events(api)
    body = sse(*(events[:-2] if api == "chat" else events)).rstrip()
    assert {read(body[:end], api, fault="reset").outcome for end in range(0, len(body), 7)} == {"truncated"}
    assert {read(body[:end], api).outcome for end in range(len(body) - 1, 20, -13)} == {"truncated"}


def test_a_finish_reason_ends_a_chat_stream_only_if_it_then_closes_in_good_order():
    body = sse(chunk({"content": "hi"}, "stop"))
    assert read(body).outcome == "ok"
    assert read(body, fault="reset").outcome == "truncated"
    assert read(body + b'data: {"usa').outcome == "truncated"
    assert read(body + sse("[DONE]"), fault="reset").outcome == "ok"


@pytest.mark.parametrize("api", PATHS)
def test_only_a_streams_last_event_is_terminal(api):
    events = split_events(sse(*answer_events(api, 'message_stop "error"')))
    assert [is_terminal(api, event) for event in events] == [False] * (len(events) - 1) + [True]


@pytest.mark.parametrize(
    ("status", "body", "error"),
    [
        *((429, error_body(api, 429, "slow", "Slow down."), "Slow down.") for api in PATHS),
        (400, b'[{"error": {"message": "No."}}]', "No."),
        (422, b'{"detail": "No."}', "No."),
        (502, b"<h1>Bad gateway</h1>", "<h1>Bad gateway</h1>"),
        (500, b"", "HTTP 500 with an empty body"),
        (200, b'{"error": {"message": "No."}}', "No."),
        (200, b"<h1>Sign in</h1>", "<h1>Sign in</h1>"),
    ],
)
def test_an_error_keeps_its_message(status, body, error):
    response = read(body, status=status)
    assert (response.outcome, response.error, response.usage) == ("error", error, None)


def test_the_service_tier_is_read_where_each_api_states_it():
    fast = answer("anthropic")
    fast["usage"] |= {"speed": "fast", "service_tier": "standard"}
    bodies = [completion(service_tier="flex"), answer("responses") | {"service_tier": "priority"}, fast]
    assert [read(body).service_tier for body in bodies] == ["flex", "priority", "fast"]


@pytest.mark.parametrize("flood", [b"data: x" + b"\r" * 1_500_001, b"[" + b"{}," * 500_000 + b"{}]"], ids=len)
def test_a_flood_of_tiny_events_is_refused(flood):
    response = read(flood)
    assert response.outcome == "error"
    assert "over 500,000 events" in response.error


@pytest.mark.parametrize("usage", [{"input_tokens": 9, "output_tokens": 4}, None])
@pytest.mark.parametrize(("api", "naming_key"), [("anthropic", "type"), ("responses", "object")])
def test_an_answer_that_does_not_name_its_shape_is_read_by_its_path(api, naming_key, usage):
    body = answer(api, "hello") | {"usage": usage}
    del body[naming_key]
    response = read(body, api)
    assert (response.outcome, response.shape, response.reply.text) == ("ok", api, "hello")
    assert response.reply.tool_calls == (ToolCall("c1", "weather", '{"city":"Kyoto"}'),)
    assert counts(response) == (9, 4) if usage else response.usage is None
