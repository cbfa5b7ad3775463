import json
import zlib

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from memtoll.proxy.accounting.call import read_call
from memtoll.proxy.server.http.gate import EventGate
from tests.support.proxying import CHAT, begin, calls_in, eventually, prompt, read_event, send
from tests.support.upstream import EVENT_STREAM, Reply, chat_events, model_reply, stream_reply

STREAM = prompt(stream=True)
WITH_USAGE = prompt(stream=True, stream_options={"include_usage": True})
TEXT, FINISH, USAGE, DONE = chat_events()


def event(kind):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, 'response': {}})}\n\n".encode()


def held_at(release, before, after=()):
    yield from before
    release.wait(60)
    yield from after


@pytest.mark.parametrize("content_type", ["text/event-stream; charset=utf-8", "text/plain"])
def test_each_event_arrives_before_the_next_is_sent(proxy, upstream, release, content_type):
    chunks = held_at(release, [TEXT], [FINISH, USAGE, DONE])
    upstream.script(stream_reply(chunks, headers={"Content-Type": content_type}))
    response = begin(proxy, WITH_USAGE).getresponse()
    assert read_event(response) == TEXT
    release.set()
    assert response.read() == FINISH + USAGE + DONE


@pytest.mark.parametrize(
    ("content_type", "first"), [("application/x-ndjson", b'{"a":1}\n'), ("application/json", b"\n")]
)
def test_other_streams_and_keep_alive_lines_flow_too(proxy, upstream, release, content_type, first):
    upstream.script(Reply(chunks=held_at(release, [first], [b"{}"]), headers={"Content-Type": content_type}))
    response = begin(proxy).getresponse()
    assert response.readline() == first
    release.set()
    assert response.read() == b"{}"


@pytest.mark.parametrize(
    ("path", "last"),
    [(CHAT, DONE), ("/v1/messages", event("message_stop")), ("/v1/responses", event("response.completed"))],
)
def test_the_last_event_waits_for_the_record(proxy, upstream, store, release, monkeypatch, path, last):
    monkeypatch.setattr("memtoll.proxy.server.http.exchange._LINGER_S", 0.2)
    upstream.script(stream_reply(held_at(release, [last])))  # it never ends its body
    assert begin(proxy, WITH_USAGE, path).getresponse().read(len(last)) == last
    assert [(call.response, call.fault, call.client_left) for call in calls_in(store)] == [
        (last, None, False)
    ]


@pytest.mark.parametrize("encoding", ["gzip", "zstd"])
def test_a_compressed_stream_flows_and_its_end_waits(proxy, upstream, store, release, monkeypatch, encoding):
    monkeypatch.setattr("memtoll.proxy.server.http.exchange._LINGER_S", 0.2)
    stream, mode = {
        "gzip": (zlib.compressobj(wbits=31), zlib.Z_SYNC_FLUSH),
        "zstd": (zstandard.ZstdCompressor().compressobj(), zstandard.COMPRESSOBJ_FLUSH_BLOCK),
    }[encoding]
    first, last = (stream.compress(part) + stream.flush(mode) for part in (TEXT, FINISH + DONE))

    def chunks():
        yield from held_at(release, [first], [last])
        eventually(lambda: calls_in(store))

    upstream.script(stream_reply(chunks(), headers=EVENT_STREAM | {"Content-Encoding": encoding}))
    response = begin(proxy, WITH_USAGE).getresponse()
    assert response.read(len(first)) == first
    release.set()
    assert response.read(len(last)) == last
    assert calls_in(store)[0].response == first + last


def test_usage_that_only_the_proxy_asked_for_is_recorded_and_withheld(proxy, upstream, store):
    sent = b'{"model":"m","temperature":1.10,"messages":[{"role":"user","content":"\\u00e9"}],"stream":true}'
    answer = send(proxy, sent, headers={"Accept-Encoding": "gzip"})
    assert upstream.requests[0].body == sent[:-1] + b',"stream_options":{"include_usage":true}}'
    [call] = calls_in(store)
    assert b"usage" not in answer.body and answer.body.endswith(DONE)
    assert answer.body == call.response.replace(USAGE, b"") != call.response
    assert (call.request, call.response[slice(*call.withheld)]) == (sent, USAGE)
    assert (read_call(call).usage.output_tokens, read_call(call).usage_source) == (10, "reported")


def test_asking_for_usage_keeps_a_lone_surrogate_and_other_options(proxy, upstream):
    send(proxy, prompt("\ud83d", stream=True, stream_options={"include_obfuscation": False}))
    options = {"include_obfuscation": False, "include_usage": True}
    assert upstream.requests[0].json == prompt("\ud83d", stream=True, stream_options=options)


def test_usage_that_the_client_asked_for_or_that_comes_with_content_is_passed_on(proxy, upstream):
    assert USAGE in send(proxy, WITH_USAGE).body
    both = TEXT.replace(b'"choices"', b'"usage": {"prompt_tokens": 1, "completion_tokens": 1}, "choices"')
    upstream.script(stream_reply([both, DONE]))
    assert send(proxy, STREAM).body == both + DONE


def test_usage_is_not_asked_for_where_the_user_or_the_api_says_no(start, upstream):
    with start(ask_usage=False) as told_not_to, start() as proxy:
        send(told_not_to, STREAM)
        send(proxy, STREAM, "/v1/responses")
        send(proxy, prompt('"stream": true'))
    assert not any(b"stream_options" in request.body for request in upstream.requests)


@pytest.mark.parametrize("said", ["Unknown parameter: stream_options", "Bad request"])
def test_a_gateway_that_rejects_the_option_is_asked_once(proxy, upstream, store, said):
    rejection = Reply({"error": {"message": said}}, 400)
    upstream.answer = lambda request: rejection if "stream_options" in request.json else model_reply(request)
    assert [send(proxy, STREAM).status for _ in range(2)] == [200, 200]
    assert ["stream_options" in request.json for request in upstream.requests] == [True, False, False]
    assert [(call.changes, read_call(call).usage_source) for call in calls_in(store)] == [
        ({}, "estimated")
    ] * 2


@pytest.mark.parametrize("cause", [{"param": "temperature"}, {"code": "context_length_exceeded"}])
def test_a_request_that_is_turned_down_for_another_cause_is_sent_once(proxy, upstream, cause):
    upstream.script(Reply({"error": {"message": "no", **cause}}, 400))
    assert (send(proxy, STREAM).status, len(upstream.requests)) == (400, 1)


def test_other_errors_are_not_taken_for_a_rejection_of_the_option(proxy, upstream):
    upstream.script(Reply(status=429), "accepted", Reply({"error": {"message": "too long"}}, 400))
    assert [send(proxy, STREAM).status for _ in range(3)] == [429, 200, 400]
    assert len(upstream.requests) == 3


@pytest.mark.parametrize("asked", [STREAM, prompt()])
def test_a_call_whose_client_hangs_up_is_still_read_and_recorded(proxy, upstream, store, release, asked):
    upstream.answer = lambda request: release.wait(60) and "late"
    connection = begin(proxy, asked)
    upstream.wait_for(1)
    connection.close()
    send(proxy, b"", "/_memtoll/health", method="GET")  # by now the proxy has seen it go
    release.set()
    [call] = eventually(lambda: calls_in(store))
    assert (call.client_left, call.fault, read_call(call).usage_source) == (True, None, "reported")


@given(st.sampled_from([b"\n", b"\r\n", b"\r"]), st.sets(st.integers(0, 700)))
def test_the_gate_loses_nothing_and_holds_the_end_wherever_the_stream_is_split(newline, cuts):
    text, finish, usage, done = (part.replace(b"\n", newline) for part in chat_events("日本 \u2028"))
    whole, gate, cuts = (
        b": hi" + newline * 2 + text + finish + usage + done,
        EventGate("chat", withhold_usage=True),
        sorted(cuts),
    )
    passed = b"".join(
        gate.feed(whole[start:end]) for start, end in zip([0, *cuts], [*cuts, None], strict=True)
    )
    assert b"DONE" not in passed and finish in passed
    assert whole[slice(*gate.withheld)] == usage
    assert passed + gate.held + gate.unfinished == whole.replace(usage, b"")
