import base64
import gzip
import json
import socket
import stat
from urllib.parse import quote

import pytest

from memtoll.proxy.accounting.call import read_call
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.server.config import ProxyConfig
from tests.support import dialects
from tests.support.proxying import (
    CHAT,
    KEY,
    assert_never_retried,
    calls_in,
    everything_in,
    prompt,
    send,
)
from tests.support.tapes import record
from tests.support.upstream import Reply, chat_events, stream_reply

TOKEN = "0123456789abcdef0123"
BEARER = {"Authorization": f"Bearer {KEY}"}


def echo(request):
    """A gateway that repeats everything it was sent in a compressed error."""
    said = json.dumps({"error": {"message": f"{request.path} {request.headers} {KEY}"}}).encode()
    headers = {"Content-Encoding": "gzip", "X-Debug": KEY, "Set-Cookie": "id=cookie-from-the-gateway"}
    return Reply(gzip.compress(said), 401, headers)


def assert_no_key(store, notices, key=KEY):
    assert key.encode() not in everything_in(store) and key not in "".join(notices)
    for call in calls_in(store):
        assert key not in repr(read_call(call))


@pytest.mark.parametrize(
    ("path", "headers"),
    [
        (CHAT, BEARER),
        (CHAT, {"Authorization": "Basic " + base64.b64encode(f"me:{KEY}".encode()).decode()}),
        (CHAT, {"x-api-key": KEY}),
        (CHAT, {"X-Goog-Api-Key": KEY}),
        (CHAT, {"Ocp-Apim-Subscription-Key": KEY}),
        (CHAT, {"Helicone-Auth": f"Bearer {KEY}"}),
        (CHAT, {"X-Whatever": f"Bearer {KEY}"}),
        (CHAT, {"Cookie": f"theme=dark; session={KEY}"}),
        (f"{CHAT}?alt=sse&key={KEY}", {}),
        (f"{CHAT}?access_token={KEY}", {}),
    ],
)
def test_a_key_is_relayed_but_neither_it_nor_its_echo_is_kept(proxy, upstream, store, notices, path, headers):
    upstream.answer = echo
    answer = send(proxy, path=path, headers=headers)
    assert KEY.encode() in gzip.decompress(answer.body) and upstream.requests[0].path == path
    assert all(upstream.requests[0].headers[name] == value for name, value in headers.items())
    assert_no_key(store, notices)
    assert b"cookie-from-the-gateway" not in everything_in(store)
    assert "[redacted]" in read_call(calls_in(store)[0]).response.error


@pytest.mark.parametrize("form", ["http://me:{key}@{host}/v1", "http://{host}/v1?api_key={key}"])
@pytest.mark.parametrize("given_as", ["upstream", "route"])
def test_a_key_in_a_base_url_is_used_and_not_kept(start, upstream, store, notices, form, given_as):
    upstream.answer = echo
    upstream.script(Reply(reset=True))
    url = form.format(key=KEY, host=upstream.host)
    with start(
        **{"upstream": url} if given_as == "upstream" else {"rules": f'[[route]]\nto = "{url}"'}
    ) as proxy:
        assert [send(proxy).status, send(proxy).status] == [502, 401]
    received = upstream.requests[1]
    assert (
        KEY in received.path
        or base64.b64decode(received.headers["Authorization"][6:]) == f"me:{KEY}".encode()
    )
    assert_no_key(store, notices)
    with start(replay=proxy.run) as replay:
        assert send(replay).status == 502


def test_a_key_is_masked_however_it_is_escaped(proxy, upstream, store):
    key = "AKIA/first+half/0123456789"
    upstream.script(Reply(f"{key.replace('/', chr(92) + '/')} {quote(key, safe='')}".encode(), 403))
    send(proxy, headers={"X-Api-Key": key})
    assert calls_in(store)[0].response == b"[redacted] [redacted]"


def test_a_key_in_a_prompt_or_a_stream_is_masked_and_the_call_still_replays(start, upstream, store, notices):
    upstream.script(stream_reply(chat_events(f"your key is {KEY}")))
    asked = prompt(f"$ env\nKEY={KEY}", stream=True)
    with start(run="r") as proxy:
        live = send(proxy, asked, headers=BEARER).body
    assert_no_key(store, notices)
    with start(replay="r") as replay:
        assert send(replay, asked, headers=BEARER).body == live.replace(KEY.encode(), b"[redacted]")


@pytest.mark.parametrize("key", ["x", "test", "EMPTY", "not-needed", "your-api-key", "1234567890123"])
def test_a_dummy_key_corrupts_nothing(proxy, upstream, store, key):
    upstream.script(f"the {key} text")
    answer = send(proxy, f"a {key} text", headers={"Authorization": f"Bearer {key}"})
    [call] = calls_in(store)
    assert (call.request, call.response) == (upstream.requests[0].body, answer.body)
    assert b"Bearer" not in everything_in(store)


def test_a_dummy_key_is_not_masked_in_an_answer_whose_error_is_null(proxy, upstream, store):
    upstream.script(Reply(dialects.answer("responses", "Ask me anything.") | {"error": None}))
    received = send(proxy, path="/v1/responses", headers={"Authorization": "Bearer anything"})
    assert calls_in(store)[0].response == received.body


@pytest.mark.parametrize(
    "said",
    [b'{\n"error": {\n"message": "bad key hunter22"\n}\n}', b"event: error\ndata: bad key hunter22\n\n"],
)
def test_a_short_key_is_masked_in_an_error_that_comes_with_200(proxy, upstream, store, notices, said):
    upstream.script(Reply(said))
    assert send(proxy, headers={"Authorization": "Bearer hunter22"}).body == said
    assert_no_key(store, notices, "hunter22")


def test_a_request_that_http_cannot_parse_is_not_logged(proxy, capfd, caplog):
    with socket.create_connection(("127.0.0.1", proxy.port)) as client:
        client.sendall(f"GET /v1 HTTP/1.1\r\nHost: a\r\nAuthorization : {KEY}\x00\r\n\r\n".encode())
        assert b" 400 " in client.recv(100)
    assert KEY not in capfd.readouterr().err + caplog.text


def test_the_store_is_private(proxy, store):
    send(proxy)
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in [store.root, *store.root.rglob("*")])


def test_only_the_configured_upstream_is_ever_called(proxy, upstream, other_upstream):
    other = other_upstream.host
    assert send(proxy, path=f"http://{other}{CHAT}").code == "not_a_path"
    assert send(proxy, host=f"http://{other}").code == "host_not_captured"
    assert send(proxy, path="/v1/%2e%2e/admin").code == "bad_path"
    assert not upstream.requests
    send(proxy, headers={"Host": other, "X-Forwarded-Host": other})
    send(proxy, path=f"//{other}/x")
    send(proxy, path=f"/@{other}/x")
    assert (len(upstream.requests), len(other_upstream.requests)) == (3, 0)


def test_listening_beyond_loopback_needs_a_good_token(store, upstream):
    with pytest.raises(InputError, match="needs a token"):
        ProxyConfig(store, upstream.base_url, host="0.0.0.0")
    with pytest.raises(InputError, match="random letters"):
        ProxyConfig(store, upstream.base_url, host="0.0.0.0", token="short")


def test_with_a_token_only_its_holders_are_served(start, upstream, store):
    with start(token=TOKEN) as proxy:
        assert [send(proxy).status, send(proxy, token=TOKEN[:-1]).status] == [401, 401]
        assert send(proxy, token=TOKEN).status == 200
        assert proxy.base_url.endswith(f"/t/token={TOKEN}/v1")
        assert send(proxy, path=f"/t/token={TOKEN}/t/arm=a{CHAT}").status == 200
    assert len(upstream.requests) == len(calls_in(store)) == 2
    assert TOKEN not in repr([(each.path, each.headers.items()) for each in upstream.requests])
    assert TOKEN.encode() not in everything_in(store)


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://page.invalid"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "page.invalid"},
    ],
)
def test_a_web_page_cannot_spend_the_gateways_key(start, upstream, monkeypatch, headers):
    monkeypatch.setenv("GATEWAY_KEY", KEY)
    with start(rules='[[route]]\nkey_env = "GATEWAY_KEY"') as proxy:
        assert send(proxy, headers=headers).status == 403 and not upstream.requests
        assert (
            send(proxy, headers={"Host": f"localhost:{proxy.port}", "Sec-Fetch-Mode": "cors"}).status == 200
        )


@pytest.mark.parametrize(
    ("body", "headers", "code"),
    [
        (b"", {"Content-Length": str(1 << 40)}, "request_too_large"),
        (iter([b"x" * 40_000] * 2), {}, "request_too_large"),
        (gzip.compress(b" " * (8 << 20)), {"Content-Encoding": "gzip"}, "request_too_large"),
        (b'{"a":' + b"[" * 30_000 + b"]" * 30_000 + b"}", {}, "json_too_deep"),
        (b"[" * 30_000 + b"]" * 30_000, {}, "json_too_deep"),
        (b"", {"Upgrade": "websocket"}, "websocket"),
    ],
    ids=["declared", "chunked", "decoded", "deep", "deep array", "websocket"],
)
def test_a_request_past_a_limit_is_refused_and_recorded(start, upstream, store, body, headers, code):
    with start(max_body_bytes=1 << 16) as proxy:
        answer = send(proxy, body, headers=headers)
        assert answer.code == code and not upstream.requests
        assert_never_retried(answer)
        assert send(proxy).status == 200
    assert [call.origin for call in calls_in(store)] == ["refused", "upstream"]


@pytest.mark.parametrize(
    "fields",
    [
        {"api_key": KEY},
        {"extra_body": {"aws_secret_access_key": KEY}},
        {"mcp_servers": [{"name": "wiki", "authorization_token": KEY}]},
        {"mcp_servers": [{"url": f"https://wiki.example/mcp?token={KEY}"}]},
        {"tools": [{"type": "mcp", "headers": {"X-Tenant": f"Bearer {KEY}"}}]},
    ],
)
def test_a_key_in_a_named_field_is_relayed_and_not_kept(start, upstream, store, notices, fields):
    upstream.answer = echo
    with start(run="r") as proxy:
        send(proxy, prompt(**fields))
    assert KEY.encode() in upstream.requests[0].body
    assert_no_key(store, notices)
    with start(replay="r") as replay:
        assert send(replay, prompt(**fields)).status == 401


def test_fields_that_only_resemble_credentials_are_kept_exactly(proxy, upstream, store):
    tool = {"name": "log_in", "input_schema": {"properties": {"password": {"default": "a-long-example-123"}}}}
    metadata = {"session_key": "conversation-000123", "eos_token": "</s>"}
    send(proxy, prompt('{"api_key": "an-example-0123456789"}', tools=[tool], metadata=metadata))
    assert calls_in(store)[0].request == upstream.requests[0].body


def test_a_key_of_the_environment_is_masked_in_a_prompt(start, store, notices, monkeypatch):
    monkeypatch.setenv("DUMMY_SECRET_ACCESS_KEY", KEY)
    monkeypatch.setenv("SORT_KEY", "conversation-000123")
    with start() as proxy:
        send(proxy, f"conversation-000123 printed {KEY}")
    assert b"conversation-000123 printed [redacted]" in calls_in(store)[0].request


def test_only_listed_response_headers_are_kept(proxy, upstream, store):
    kept = {"x-amzn-bedrock-input-token-count": "12", "retry-after": "3", "x-request-id": "req-1"}
    private = {"openai-organization": "org-1", "openai-project": "p-1", "anthropic-organization-id": "o-1"}
    upstream.script(Reply(b"{}", 200, kept | private))
    send(proxy)
    stored = dict(calls_in(store)[0].response_headers)
    assert kept.items() <= stored.items() and not private.keys() & stored.keys()


@pytest.mark.parametrize(
    ("recorded", "asked"), [("?keys=a&pwd=b&x_sig=c", "?keys=a&pwd=b&x_sig=c"), ("?n=1", "?author=ann&n=1")]
)
def test_a_recording_that_was_masked_as_release_1_did_still_replays(start, store, recorded, asked):
    fields = {"api_key": KEY, "tools": [{"type": "mcp", "headers": {"X-Tenant": "acme"}}]}
    [call] = record(store, "old", [{"path": CHAT + recorded, "prompt": f"use {KEY}", "body": fields}])
    with start(replay="old") as replay:
        assert send(replay, json.loads(call.request), path=CHAT + asked).body == call.response


def test_old_recordings_that_differ_only_in_a_parameter_now_masked_keep_their_own_answers(start, store):
    queries = ["?keys=a", "?keys=b", "?pwd=%2Fhome", "?x_sig=1", "?page_key=2", ""]
    calls = record(store, "old", [{"path": CHAT + query} for query in queries])
    with start(replay="old") as replay:
        for call in reversed(calls):
            assert send(replay, json.loads(call.request), path=call.path).body == call.response
