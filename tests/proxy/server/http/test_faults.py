import gzip
import http.client
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import anthropic
import openai
import pytest

from memtoll.harness.wrap.signals import stop_signals
from memtoll.proxy.accounting.call import read_call
from memtoll.proxy.store import Store
from tests.support.proxying import (
    assert_never_retried,
    begin,
    calls_in,
    eventually,
    finish,
    prompt,
    read_event,
    send,
)
from tests.support.upstream import EVENT_STREAM, Reply, chat_events, stream_reply

STREAM = prompt(stream=True)
TEXT, FINISH, USAGE, DONE = chat_events()


def test_an_unreachable_upstream_gives_one_clear_message_and_is_recorded(start, dead_url, store, notices):
    with start(upstream=dead_url) as proxy:
        answers = [send(proxy), send(proxy, path="/v1/messages"), send(proxy)]
    assert {(answer.status, answer.headers["Retry-After"]) for answer in answers} == {(502, "2")}
    assert (answers[0].code, answers[1].json["type"]) == ("upstream_unreachable", "error")
    assert (
        len(notices) == 2 and f"Cannot reach {dead_url}/chat/completions (connection refused)" in notices[0]
    )
    assert [(call.fault, read_call(call).billable) for call in calls_in(store)] == [
        ("unreachable", False)
    ] * 3


def test_an_upstreams_refusal_is_relayed_and_not_retried(proxy, upstream):
    upstream.script(Reply(b"busy", 503, {"Retry-After": "7"}))
    answer = send(proxy)
    assert (answer.status, answer.body, answer.headers["Retry-After"]) == (503, b"busy", "7")
    assert len(upstream.requests) == 1 and not proxy.halted.is_set()


def test_an_exhausted_quota_halts_the_run(proxy, upstream):
    said = gzip.compress(b'{"error": {"code": "insufficient_quota"}}')
    upstream.script(Reply(said, 429, {"Content-Encoding": "gzip"}))
    assert send(proxy).status == 429
    assert proxy.halted.is_set() and proxy.halt.code == "quota"


@pytest.mark.parametrize(
    "reply", [Reply(reset=True), Reply(b'{"id"', cut=True), Reply(chunks=[b'{"id"'], cut=True)]
)
def test_a_reset_or_half_a_body_is_a_502(proxy, upstream, store, reply):
    upstream.script(reply)
    answer = send(proxy)
    assert (answer.status, answer.code, len(upstream.requests)) == (502, "upstream_reset", 1)
    [call] = calls_in(store)
    assert call.fault == "reset" and (reply.reset or call.response == b'{"id"')


@pytest.mark.parametrize("cut", [True, False])
def test_half_a_stream_raises_in_the_openai_sdk(proxy, upstream, store, cut):
    upstream.script(stream_reply([TEXT, FINISH[:30]], cut=cut))
    with openai.OpenAI(base_url=proxy.base_url, api_key="x") as client:
        stream = client.chat.completions.create(**STREAM)
        assert next(stream).choices[0].delta.content == "hi"
        with pytest.raises(openai.APIError, match="broke off"):
            next(stream)
    [call] = calls_in(store)
    assert (call.response, read_call(call).response.outcome) == (TEXT + FINISH[:30], "truncated")


def test_half_a_stream_raises_in_the_anthropic_sdk(proxy, upstream):
    upstream.script(stream_reply([b'event: ping\ndata: {"type": "ping"}\n\n'], cut=True))
    client = anthropic.Anthropic(base_url=proxy.url, api_key="x")
    with client, pytest.raises(anthropic.APIStatusError, match="broke off"):
        list(client.messages.create(**STREAM, max_tokens=5))


@pytest.mark.parametrize("events", [[], [b": processing\n\n"]])
def test_a_stream_that_ends_before_its_first_event_raises_in_the_sdk(proxy, upstream, events):
    upstream.script(stream_reply(events))
    client = openai.OpenAI(base_url=proxy.base_url, api_key="x")
    with client, pytest.raises(openai.APIError, match="broke off"):
        list(client.chat.completions.create(**STREAM))


def test_a_break_after_the_last_event_is_no_fault(proxy, upstream, store):
    upstream.script(stream_reply([TEXT, FINISH, DONE], cut=True))
    assert send(proxy, STREAM).body == TEXT + FINISH + DONE
    assert calls_in(store)[0].fault is None


def test_a_stream_that_can_take_no_error_event_is_left_unfinished(proxy, upstream):
    upstream.script(Reply(chunks=[b"{}\n"], cut=True, headers={"Content-Type": "application/x-ndjson"}))
    with pytest.raises(http.client.IncompleteRead):
        send(proxy)


def test_a_stall_is_a_504_or_an_error_event(start, upstream, store, release):
    def stalling():
        yield TEXT
        release.wait(60)

    upstream.answer = lambda request: (
        stream_reply(stalling()) if b"stream" in request.body else release.wait(60)
    )
    with start(timeout_s=0.5) as proxy:
        plain, streamed = begin(proxy), begin(proxy, STREAM)
        assert (finish(plain).status, b"upstream_timeout" in finish(streamed).body) == (504, True)
    assert [call.fault for call in calls_in(store)] == ["timeout"] * 2


def test_a_call_does_not_outlive_its_client_for_ever(start, upstream, store, release):
    def trickle():
        while not release.wait(0.02):
            yield b": still here\n\n"

    upstream.script(stream_reply(trickle()))
    with start(timeout_s=0.5) as proxy:
        connection = begin(proxy, STREAM)
        upstream.wait_for(1)
        connection.close()
        [call] = eventually(lambda: calls_in(store))
    assert (call.client_left, call.fault) == (True, "timeout")


def test_a_client_that_does_not_read_is_dropped_and_not_buffered_for(start, upstream, store):
    upstream.script(stream_reply([b":" + b"x" * (1 << 20) + b"\n\n"] * 24))  # more than sockets hold
    with start(timeout_s=1) as proxy:
        connection = begin(proxy, STREAM)
        [call] = eventually(lambda: calls_in(store))
        connection.close()
    assert call.client_left  # buffered, the stream would have ended with the client still there


@pytest.mark.parametrize("reply", [Reply(b"x" * 5000), Reply(chunks=[b"x" * 900] * 6)])
def test_a_response_over_the_limit_is_an_error(start, upstream, store, reply):
    upstream.script(reply)
    with start(max_body_bytes=4096) as proxy:
        answer = send(proxy)
    assert (answer.code, answer.headers["X-Should-Retry"]) == ("upstream_too_large", "false")
    assert calls_in(store)[0].fault == "too-large"


def test_an_event_that_never_ends_is_cut_off(proxy, upstream, store):
    upstream.script(Reply(chunks=[TEXT, *[b"x" * (1 << 20)] * 33], headers=EVENT_STREAM))
    body = send(proxy, STREAM).body
    assert body.startswith(TEXT) and b"upstream_too_large" in body and len(body) < 1000


def test_stopping_lets_a_call_in_flight_finish(start, upstream, store, release):
    upstream.answer = lambda request: release.wait(60) and "late"
    with start(drain_s=60) as proxy:
        connection = begin(proxy)
        upstream.wait_for(1)
        proxy.stop(60)
        threading.Timer(0.1, release.set).start()
    assert finish(connection).text == "late"
    assert calls_in(store)[0].fault is None


def test_stopping_is_bounded_and_records_what_it_cuts_short(start, upstream, store, release):
    def stalling():
        yield TEXT
        release.wait(60)

    upstream.script(stream_reply(stalling()))
    upstream.answer = lambda request: release.wait(60)
    with start(drain_s=0.05) as proxy:
        streamed = begin(proxy, STREAM).getresponse()
        assert read_event(streamed) == TEXT
        plain = begin(proxy)
        upstream.wait_for(2)
    assert b"upstream_shutdown" in streamed.read() and finish(plain).status == 503
    assert [call.fault for call in calls_in(store)] == ["shutdown"] * 2


def break_tape(store):
    shutil.rmtree(store.tape)
    store.tape.write_text("in the way")


@pytest.mark.parametrize("asked", [prompt(), STREAM])
def test_while_the_tape_fails_nothing_is_spent_and_the_paid_call_is_kept(
    proxy, upstream, store, notices, asked
):
    break_tape(store)
    paid = send(proxy, asked)
    assert b"tape_failed" in paid.body and DONE not in paid.body
    assert_never_retried(send(proxy))
    assert len(upstream.requests) == 1
    assert proxy.halted.is_set() and "Cannot write the tape" in notices[0]
    assert proxy.halt.code == "tape_failed"
    store.tape.unlink()
    eventually(lambda: calls_in(store))
    assert eventually(lambda: send(proxy).status == 200)
    assert [read_call(call).response.reply.text for call in calls_in(store)] == ["answer 1", "answer 2"]


def test_calls_that_the_tape_never_takes_go_to_a_rescue_store(
    start, upstream, store, tmp_path, monkeypatch, notices
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    together = threading.Barrier(3)
    upstream.answer = lambda request: str(together.wait(60))
    with start() as proxy, ThreadPoolExecutor(3) as pool:
        break_tape(store)
        assert [answer.status for answer in pool.map(send, [proxy] * 3)] == [424] * 3
    [rescue] = tmp_path.glob("memtoll-rescue-*")
    assert proxy.summary().unwritten == len(calls_in(Store.at(rescue))) == 3
    assert f"memtoll merge {rescue}" in notices[-1]

    store.tape.unlink()
    store.create()
    with start():
        assert len(calls_in(store)) == 3 and "Took back 3 calls" in notices[-1]
    assert not rescue.exists()


def test_a_write_that_stops_halfway_goes_again_to_a_new_segment(store, upstream):
    program = f"""
import os, resource
from memtoll.proxy.server.config import ProxyConfig, Store
from memtoll.proxy.server.start import start_proxy
from tests.support.proxying import send
resource.setrlimit({resource.RLIMIT_FSIZE}, (4096, 4096))
with start_proxy(ProxyConfig(Store.at({str(store.root)!r}), upstream={upstream.base_url!r})) as proxy:
    assert all(send(proxy, os.urandom(1000).hex()).status == 200 for _ in range(6))
"""
    subprocess.run([sys.executable, "-B", "-c", program], check=True, capture_output=True)
    assert len(calls_in(store)) == 6 and len(store.segments()) > 1


def test_a_signal_that_reaches_another_thread_still_cuts_a_drain_short(start, upstream, store, release):
    def interrupt_this_thread(request):
        eventually(lambda: proxy._serving.result()[1]._stop.is_set())
        signal.pthread_kill(threading.get_ident(), signal.SIGTERM)
        return release.wait(60) and "late"

    upstream.answer = interrupt_this_thread
    with stop_signals(lambda: proxy.stop(0), lambda: None), start(drain_s=600) as proxy:
        connection = begin(proxy)
        upstream.wait_for(1)
    assert (finish(connection).status, calls_in(store)[0].fault) == (503, "shutdown")
