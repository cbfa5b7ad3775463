import gzip
import json
import random
import socket
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import brotli
import pytest
import zstandard

from memtoll.proxy.accounting.call import read_call
from tests.support.proxying import CHAT, begin, calls_in, finish, prompt, send
from tests.support.upstream import EVENT_STREAM, Reply, Upstream, chat_reply

COMPRESSORS = {"gzip": gzip.compress, "br": brotli.compress, "zstd": zstandard.compress}


def test_bytes_status_and_headers_pass_unchanged_both_ways(proxy, upstream, store):
    sent = b'{ "model":"m",\n "messages":[{"role":"user","content":"\\ud83d \\u0000 \xe2\x80\xa8"}] }'
    upstream.script(Reply(b"\n\n {} ", 203, {"X-Trace": "7", "Set-Cookie": "a=b"}))
    answer = send(proxy, sent, f"{CHAT}?a=%2F+b&a=2", {"X-Custom": "1"}, purpose="task")
    assert (answer.status, answer.body) == (203, b"\n\n {} ")
    assert set(answer.headers) == {"X-Trace", "Set-Cookie", "Content-Length", "Date"}
    received = upstream.requests[0]
    assert (received.path, received.body) == (f"{CHAT}?a=%2F+b&a=2", sent)
    assert set(received.headers) == {"Host", "Accept-Encoding", "Content-Length", "Content-Type", "X-Custom"}
    assert received.headers["Host"] == upstream.host
    [call] = calls_in(store)
    assert (call.request, call.response, call.status) == (sent, b"\n\n {} ", 203)


def test_a_cookie_is_not_kept_and_a_redirect_is_not_followed(proxy, upstream, other_upstream, notices):
    upstream.script(Reply(status=307, headers={"Location": other_upstream.url, "Set-Cookie": "a=b"}))
    answer = send(proxy)
    send(proxy)
    assert (answer.status, answer.headers["Location"]) == (307, other_upstream.url)
    assert not other_upstream.requests and "Cookie" not in upstream.requests[1].headers
    assert "redirects" in notices[0]


@pytest.mark.parametrize(
    ("base", "path", "expected"),
    [
        ("/v1", "/v1/models", "/v1/models"),
        ("/api/v3/", "/v1/models", "/api/v3/models"),
        ("/x/v1", "/v1beta/models", "/x/v1beta/models"),
        ("", "/v1/models", "/models"),
        ("/v1", "/t/arm=a/t/task=b/v1/models", "/v1/models"),
        ("/v1?api-version=1", "/v1/models?a=1", "/v1/models?a=1&api-version=1"),
    ],
)
def test_a_path_goes_below_the_upstream(start, upstream, base, path, expected):
    with start(upstream=upstream.url + base) as proxy:
        assert send(proxy, b"", path, method="GET").status == 200
    assert upstream.requests[0].path == expected


@pytest.mark.parametrize(("method", "status"), [("HEAD", 200), ("DELETE", 204), ("OPTIONS", 200)])
def test_any_method_is_relayed_and_recorded(proxy, upstream, store, method, status):
    upstream.script(Reply(b"abc" if method == "HEAD" else b"", status))
    answer = send(proxy, b"", "/probe", method=method)
    assert (answer.status, answer.body) == (status, b"")
    assert method != "HEAD" or answer.headers["Content-Length"] == "3"
    assert [(call.method, call.fault) for call in calls_in(store)] == [(method, None)]


def test_a_header_that_is_not_utf_8_costs_no_call(proxy, upstream, store):
    upstream.script(Reply(b"{}", headers={"X-Place": "Zürich"}))
    assert send(proxy, headers={"X-Title": "café", "User-Agent": "café"}).status == 200
    assert len(calls_in(store)) == 1


def test_health_is_answered_and_not_recorded(proxy, upstream, store):
    assert send(proxy, b"", "/_memtoll/health", method="GET").status == 200
    assert not upstream.requests and not calls_in(store)


@pytest.mark.parametrize("encoding", COMPRESSORS)
def test_compressed_bodies_stay_compressed_and_are_understood(proxy, upstream, store, encoding):
    sent = COMPRESSORS[encoding](json.dumps(prompt()).encode())
    reply = COMPRESSORS[encoding](json.dumps(chat_reply().body).encode())
    upstream.script(Reply(reply, headers={"Content-Encoding": encoding}))
    answer = send(proxy, sent, headers={"Content-Encoding": encoding})
    assert (upstream.requests[0].body, answer.body) == (sent, reply)
    assert answer.headers["Content-Encoding"] == encoding
    reading = read_call(calls_in(store)[0])
    assert (reading.request.messages[0].text, reading.usage.input_tokens) == ("hello", 100)


def test_an_undecodable_call_is_relayed_and_gets_a_record(proxy, upstream, store):
    upstream.script(Reply(b"not gzip", headers={"Content-Encoding": "gzip"}))
    answer = send(proxy, b"nor this", headers={"Content-Encoding": "gzip"})
    assert answer.body == calls_in(store)[0].response == b"not gzip"


def test_a_client_that_expects_100_continue_gets_it(proxy):
    with socket.create_connection(("127.0.0.1", proxy.port)) as client, client.makefile("rb") as reader:
        client.sendall(b"POST /x HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n")
        assert reader.readline() + reader.readline() == b"HTTP/1.1 100 Continue\r\n\r\n"
        client.sendall(b"{}")
        assert reader.readline().startswith(b"HTTP/1.1 200")


def test_five_identical_requests_are_five_upstream_calls(proxy, store):
    assert [send(proxy).text for _ in range(5)] == [f"answer {number}" for number in range(1, 6)]
    assert len(calls_in(store)) == 5


def test_no_pool_holds_back_concurrent_calls(proxy, upstream, store):
    everyone = threading.Barrier(150)
    upstream.answer = lambda request: str(everyone.wait(60))
    connections = [begin(proxy) for _ in range(150)]
    assert {finish(connection).status for connection in connections} == {200}
    assert len(calls_in(store)) == 150


def test_real_responses_arrive_byte_for_byte_however_they_are_split(proxy, upstream, store, shared_data):
    cases = [
        json.loads(line) for line in (shared_data / "wire" / "responses.jsonl").read_bytes().splitlines()
    ]
    draw = random.Random(0)
    for case in cases:
        body = case["response"].encode()
        cuts = sorted(draw.sample(range(len(body)), 12))
        chunks = [body[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
        upstream.script(Reply(chunks=chunks, **({"headers": EVENT_STREAM} if case["stream"] else {})))
        asked = prompt(stream=True, stream_options={"include_usage": True}) if case["stream"] else prompt()
        assert send(proxy, asked, case["path"]).body == body, case["source"]
    for case, call in zip(cases, calls_in(store), strict=True):
        usage = read_call(call).usage
        for name in {"input_tokens", "output_tokens"} & set(case["expect"]):
            assert getattr(usage, name) == case["expect"][name], case["source"]


def test_several_proxies_run_in_one_process_on_one_store(start, store):
    def record(name):
        with start(run=name) as proxy:
            return send(proxy).status

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(record, "abc")) == [200] * 3
    assert sorted(call.run for call in calls_in(store)) == ["a", "b", "c"]


def test_the_users_http_proxy_serves_other_hosts_but_never_loopback(
    start, upstream, other_upstream, monkeypatch
):
    monkeypatch.setenv("http_proxy", other_upstream.url.replace("//", "//user:secret@"))
    monkeypatch.setenv("no_proxy", "")
    with start() as local, start(upstream="http://gateway.invalid/v1") as remote:
        assert send(local).status == send(remote).status == 200
    assert [request.path for request in upstream.requests] == [CHAT]
    [through] = other_upstream.requests
    assert through.path == f"http://gateway.invalid{CHAT}"
    assert through.headers["Proxy-Authorization"] == "Basic dXNlcjpzZWNyZXQ="


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """A self-signed one for 127.0.0.1, with its key."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=test")
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    pem, path = serialization.Encoding.PEM, tmp_path_factory.mktemp("tls") / "both.pem"
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(signed.public_bytes(pem) + private)
    return path


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", None])
def test_an_https_upstream_is_verified_by_the_users_authorities(
    start, certificate, monkeypatch, notices, variable
):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    if variable:
        monkeypatch.setenv(variable, str(certificate))
    with Upstream(tls=context) as secure, start(upstream=secure.base_url) as proxy:
        assert send(proxy).status == (200 if variable else 502)
    assert variable or "SSL_CERT_FILE" in notices[0]


def test_the_proxy_starts_and_records_without_heavy_libraries(store, upstream):
    program = f"""
import sys, urllib.request
import memtoll.harness.commands.proxy
from memtoll.proxy.server.config import ProxyConfig, Store
from memtoll.proxy.server.start import start_proxy
with start_proxy(ProxyConfig(Store.at({str(store.root)!r}), upstream={upstream.base_url!r})) as proxy:
    urllib.request.build_opener(urllib.request.ProxyHandler({{}})).open(proxy.url + {CHAT!r}, b"{{}}")
print({{"duckdb", "polars", "scipy", "numpy", "genai_prices", "tiktoken", "rich"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
    assert len(calls_in(store)) == 1
