"""What particular services and their SDKs expect of whatever stands between them."""

import pytest

from tests.support.proxying import send
from tests.support.upstream import Reply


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
