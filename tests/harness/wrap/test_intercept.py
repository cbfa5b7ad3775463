"""Clients that the hook cannot reach: Node, and any other through a real mitmproxy."""

import json
import os
import shutil
import socket
import ssl
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from memtoll.harness.wrap import run_wrapped
from memtoll.harness.wrap.intercept import find_mitmdump, intercepting
from memtoll.proxy.common.errors import InputError, MemtollError
from memtoll.proxy.rules.model import parse_rules
from memtoll.proxy.server.config import ProxyConfig
from memtoll.proxy.server.start import start_proxy
from memtoll.proxy.store.runs import calls_of
from tests.support import small_runner
from tests.support.upstream import Upstream, chat_events, stream_reply

NODE_CLIENT = str(Path(small_runner.__file__).with_name("node_client.mjs"))
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
needs_mitmproxy = pytest.mark.skipif(not os.environ.get("MEMTOLL_MITMDUMP"), reason="needs MEMTOLL_MITMDUMP")


@needs_node
def test_a_node_client_is_recorded_and_replayed_through_its_base_url(store, tmp_path):
    def answers(config):
        with start_proxy(config) as proxy:
            run_wrapped(["node", NODE_CLIENT], proxy, stdout=tmp_path / "out", log=tmp_path / "log")
        return (tmp_path / "out").read_text()

    with Upstream() as upstream:
        assert answers(ProxyConfig(store, upstream=upstream.base_url, run="first")) == "answer 1\n"
    assert answers(ProxyConfig(store, replay="first")) == "answer 1\n"


def test_without_mitmproxy_the_error_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.delenv("MEMTOLL_MITMDUMP", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    with pytest.raises(InputError, match="`intercept` extra"):
        find_mitmdump()
    (tmp_path / "mitmdump").touch(mode=0o700)
    assert find_mitmdump() == str(tmp_path / "mitmdump")


def test_a_mitmproxy_that_cannot_start_is_quoted(store, tmp_path, monkeypatch):
    (tmp_path / "mitmdump").write_text("#!/bin/sh\necho too old; exit 2")
    (tmp_path / "mitmdump").chmod(0o700)
    monkeypatch.setenv("MEMTOLL_MITMDUMP", str(tmp_path / "mitmdump"))
    with start_proxy(ProxyConfig(store, captures={"model.invalid": None})) as proxy:  # noqa: SIM117
        with pytest.raises(MemtollError, match="did not start: too old"):
            run_wrapped(["true"], proxy, intercept=True)


@pytest.fixture
def private_host(tmp_path):
    """An HTTPS server with a certificate of its own, and that certificate's file."""
    certificate, key = tmp_path / "own.pem", tmp_path / "own.key"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 -subj /CN=own"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([*make.split(), *files], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with Upstream(tls=tls) as server:
        yield server, certificate


@pytest.mark.optin
@needs_mitmproxy
def test_only_named_hosts_are_decrypted_and_their_streams_arrive_as_sent(store, tmp_path, private_host):
    private, certificate = private_host
    with Upstream() as upstream, Upstream() as original:
        config = ProxyConfig(store, captures={original.host: upstream.base_url})
        environment = {"SSL_CERT_FILE": str(certificate), "no_proxy": "127.0.0.1,.lan"}
        with start_proxy(config) as proxy, intercepting(proxy, "/t/task=7", environment, tmp_path) as given:
            trust = ssl.create_default_context(cafile=given["SSL_CERT_FILE"])
            received = []

            def events():
                first, *rest = chat_events()
                yield first
                upstream.wait_for(2)  # the client makes this call only once it has the first event
                yield from rest

            upstream.script(stream_reply(events()))
            with httpx.Client(proxy=given["https_proxy"], verify=trust, timeout=60) as client:
                url = f"https://{original.host}/v1/chat/completions"
                with client.stream(
                    "POST",
                    url,
                    json={"model": "m", "stream": True, "stream_options": {"include_usage": True}},
                ) as response:
                    for chunk in response.iter_raw():
                        if not received:
                            client.post(url, json={"model": "m"})
                        received.append(chunk)
            # This client does not trust mitmproxy, so it gets through only if nothing is decrypted.
            own_trust = ssl.create_default_context(cafile=certificate)
            for context in (own_trust, trust):
                httpx.get(private.url, proxy=given["https_proxy"], verify=context).raise_for_status()

    assert b"".join(received) == b"".join(chat_events())
    assert original.requests == []
    assert [(call.task, call.host) for _, call in calls_of(store, proxy.run)] == [("7", original.host)] * 2
    assert given["https_proxy"].startswith("http://127.0.0.1:")
    assert given["no_proxy"] == ".lan"
    assert (store.root / "intercept/mitmproxy-ca.pem").exists()
    with pytest.raises(httpx.ConnectError):
        httpx.get(private.url, proxy=given["https_proxy"], verify=own_trust)


@pytest.mark.optin
@needs_mitmproxy
@needs_node
def test_hard_coded_hosts_of_the_ark_sdk_and_of_node_are_recorded_with_the_hook_off(store, tmp_path):
    rules = parse_rules([small_runner.RULES])
    script = '"$0" "$1" && node "$2" https://model.invalid/v1'
    command = ["sh", "-c", script, sys.executable, small_runner.__file__, NODE_CLIENT]
    with Upstream() as upstream, Upstream() as office_proxy:
        config = ProxyConfig(
            store, upstream.base_url, rules=rules, captures={"model.invalid": upstream.base_url}
        )
        options = {"cwd": tmp_path, "log": tmp_path / "log", "env": {"https_proxy": office_proxy.url}}
        with start_proxy(config) as proxy:
            done = run_wrapped(command, proxy, intercept=True, hook=False, **options)

    assert (done.exit_status, (tmp_path / "log").read_text()) == (0, "answer 13\nanswer 14\n")
    calls = [call for _, call in calls_of(store, proxy.run)]
    ark = "ark.cn-beijing.volces.com"
    assert [call.host for call in calls] == [None, ark, ark] * 4 + ["model.invalid"] * 2
    assert not any(call.site for call in calls)
    assert None in json.loads(calls[1].request).values()
    assert None not in upstream.requests[1].json.values()
    assert office_proxy.requests == []


@pytest.mark.optin
@needs_mitmproxy
def test_other_hosts_are_still_reached_through_the_users_own_proxy(store, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as office:
        office.settimeout(60)
        environment = {"HTTPS_PROXY": f"me:secret@127.0.0.1:{office.getsockname()[1]}"}
        config = ProxyConfig(store, captures={"model.invalid": None})
        with start_proxy(config) as proxy, intercepting(proxy, "", environment, tmp_path) as given:
            port = int(given["https_proxy"].rpartition(":")[2])
            with socket.create_connection(("127.0.0.1", port)) as client:
                client.sendall(b"CONNECT other.invalid:443 HTTP/1.1\r\n\r\n")
                assert b" 200 " in client.recv(1024)
                client.sendall(b"\x00 not TLS\r\n")
                with office.accept()[0] as onward:
                    asked = onward.recv(1024)
    assert asked.startswith(b"CONNECT other.invalid:443 ")
    assert b"Basic bWU6c2VjcmV0" in asked
