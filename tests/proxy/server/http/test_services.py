"""What particular services and their SDKs expect of whatever stands between them."""

import itertools
import json
import time

import pytest
from botocore.eventstream import EventStreamBuffer

from memtoll.proxy.accounting.call import read_call
from memtoll.proxy.accounting.faults import outside_fault
from memtoll.proxy.wire.aws_events import with_error
from tests.support.bedrock import converse_events
from tests.support.proxying import begin, calls_in, eventually, prompt, read_event, send
from tests.support.upstream import Reply, chat_events, stream_reply


@pytest.mark.parametrize("base", ["", "/v1", "/anthropic", "/anthropic/v1", "/v1/account/anthropic"])
def test_anthropics_paths_keep_their_version_however_the_upstream_is_written(start, upstream, base):
    with start(upstream=upstream.url + base) as proxy:
        send(proxy, path="/v1/messages?beta=true")
        send(proxy, b"", "/v1/models", {"anthropic-version": "2023-06-01"}, "GET")
    root = base.removesuffix("/v1")
    assert [each.path for each in upstream.requests] == [f"{root}/v1/messages?beta=true", f"{root}/v1/models"]


def test_a_websocket_gets_the_status_on_which_codex_falls_back_to_http(proxy):
    assert send(proxy, b"", "/v1/responses", {"Upgrade": "websocket"}, "GET").status == 426


def test_a_request_that_was_signed_for_the_proxys_address_is_explained(proxy, upstream, notices):
    upstream.script(Reply({"message": "The signature does not match."}, status=403))
    signed = {"Authorization": "AWS4-HMAC-SHA256 Credential=DUMMY/20260101, SignedHeaders=host, Signature=0"}
    assert send(proxy, {}, "/model/m/converse", signed).status == 403
    assert "signed for another host" in notices[0]


def test_another_host_is_reached_only_with_the_hooks_key(proxy, other_upstream):
    named = [other_upstream.url, f"{other_upstream.url} wrong", f"{other_upstream.url} {proxy.hook_key}"]
    assert [send(proxy, headers={"X-Memtoll-Host": host}).status for host in named] == [403, 400, 200]
    assert len(other_upstream.requests) == 1


def leave_a_long_stream(proxy, upstream, store, words):
    """Gives the recorded call, and how many words the upstream generated."""
    word, *ending = chat_events("word ", (10, words))
    generated = itertools.count()

    def generate():
        for _ in range(words):
            next(generated)
            yield word
            time.sleep(0.005)
        yield from ending

    upstream.script(stream_reply(generate()))
    connection = begin(proxy, prompt(stream=True))
    response = connection.getresponse()
    read_event(response)
    response.close()
    connection.close()
    [call] = eventually(lambda: calls_in(store))
    return call, next(generated)


def test_a_stream_that_its_client_leaves_stops_being_generated_and_replays_as_far_as_it_went(
    start, upstream, store
):
    with start(run="r") as proxy:
        call, generated = leave_a_long_stream(proxy, upstream, store, 2000)
    reading = read_call(call)
    assert generated < 500
    assert (reading.usage_source, outside_fault(call, reading)) == ("estimated", None)
    assert proxy.summary().purposes["untagged"].failed == 0

    with start(replay="r") as proxy:
        *words, last, _ = send(proxy, prompt(stream=True)).body.split(b"\n\n")
    assert b"word" in words[0] and b"client_left" in last


def test_botocore_reads_the_error_that_ends_a_replay_of_a_stream_that_was_left():
    first, second, *_ = converse_events()
    frames = EventStreamBuffer()
    frames.add_data(with_error(first + second[:-3], "it ends here"))
    assert [each.headers.get(":error-message") for each in frames] == [None, "it ends here"]


def test_a_stream_is_read_to_its_end_once_the_run_is_being_stopped(proxy, upstream, store):
    proxy.finish_streams()
    call, generated = leave_a_long_stream(proxy, upstream, store, 40)
    assert (generated, read_call(call).usage.output_tokens) == (40, 40)


def test_a_managed_agents_stream_goes_on_after_an_error_that_it_retries(proxy, upstream, release):
    def event(kind, **fields):
        return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()

    def events():
        yield event("session.error", error={"message": "overloaded", "retry_status": {"type": "retrying"}})
        release.wait(60)
        yield event("agent.message")

    upstream.script(stream_reply(events()))
    connection = begin(proxy, b"", "/v1/sessions/sesn_1/events/stream", method="GET")
    response = connection.getresponse()
    assert b"session.error" in read_event(response)  # a last event would be held back
    release.set()
    assert b"agent.message" in response.read()
    connection.close()
