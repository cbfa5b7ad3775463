import gzip
import json

import pytest

from memtoll.proxy.common.errors import InputError
from tests.support.proxying import CHAT, KEY, calls_in, everything_in, prompt, send
from tests.support.upstream import Reply

BATCH = "/api/v3/batch/chat/completions"
OWN_KEY = {"Authorization": "Bearer for-the-first-host"}


def route(**settings):
    return "[[route]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())


def test_a_route_moves_and_changes_a_call_and_the_tape_keeps_both(start, upstream, other_upstream, store):
    rules = route(
        host=other_upstream.host, path="*/batch/*", to_path="/chat/completions", drop_nulls=True, model="n"
    )
    sent = prompt(thinking=None, temperature=1, seed=1, messages=[{"role": "assistant", "content": None}])
    with start(rules=rules + "pin = {temperature = 0, seed = 1}") as proxy:
        assert proxy.captured_hosts == (other_upstream.host,)
        send(
            proxy,
            gzip.compress(json.dumps(sent).encode()),
            BATCH,
            {"Content-Encoding": "gzip"},
            host=other_upstream.url,
        )
    [received], [call] = upstream.requests, calls_in(store)
    assert received.path == CHAT and "Content-Encoding" not in received.headers
    assert received.json == {"model": "n", "messages": sent["messages"], "temperature": 0, "seed": 1}
    assert (call.path, call.host, call.upstream) == (BATCH, other_upstream.host, upstream.url + CHAT)
    assert json.loads(gzip.decompress(call.request)) == sent
    assert call.changes == {"thinking": None, "model": "n", "temperature": 0}


def test_a_pin_merges_into_a_table_and_spares_embeddings(start, upstream):
    with start(rules="[[route]]\nmodel = 'n'\npin.generationConfig.temperature = 0") as proxy:
        send(proxy, {"generationConfig": {"topK": 1}}, "/v1beta/models/m:generateContent")
        send(proxy, {"input": "a"}, "/v1/embeddings")
    gemini, embedding = upstream.requests
    assert gemini.path == "/v1beta/models/n:generateContent"
    assert (gemini.json, embedding.json) == (
        {"generationConfig": {"topK": 1, "temperature": 0}},
        {"input": "a"},
    )


@pytest.mark.parametrize("forward_key", [False, True])
def test_a_key_goes_to_another_host_only_where_the_route_says(
    start, upstream, other_upstream, notices, forward_key
):
    upstream.script(Reply(status=401))
    with start(rules=route(host=other_upstream.host, forward_key=forward_key)) as proxy:
        send(proxy, path=f"{CHAT}?key=k&a=1", headers=OWN_KEY | {"Cookie": "a=b"}, host=other_upstream.url)
    [received] = upstream.requests
    sent = ["Authorization" in received.headers, "Cookie" in received.headers, "key=" in received.path]
    assert sent == [forward_key] * 3
    assert forward_key or "forward_key" in notices[0]


def test_a_route_away_from_the_upstream_leaves_its_key_behind(start, upstream, other_upstream):
    with start(rules=route(path="/v1/embeddings", to=other_upstream.base_url)) as proxy:
        send(proxy, {"input": "a"}, "/v1/embeddings", OWN_KEY)
        send(proxy, headers=OWN_KEY)
    assert "Authorization" in upstream.requests[0].headers
    assert "Authorization" not in other_upstream.requests[0].headers


@pytest.mark.parametrize(
    ("path", "headers", "name", "value"),
    [(CHAT, OWN_KEY, "Authorization", f"Bearer {KEY}"), ("/v1/messages", {}, "x-api-key", KEY)],
)
def test_a_route_supplies_the_gateways_key(start, upstream, store, monkeypatch, path, headers, name, value):
    monkeypatch.setenv("GATEWAY_KEY", KEY)
    upstream.script(Reply({"error": f"bad key {KEY}"}, 401))
    with start(run="r", rules=route(key_env="GATEWAY_KEY")) as proxy:
        send(proxy, path=path, headers=headers)
    assert upstream.requests[0].headers.get_all(name) == [value]
    assert KEY.encode() not in everything_in(store)
    monkeypatch.delenv("GATEWAY_KEY")
    with start(replay="r") as replay:
        assert send(replay, path=path).status == 401
    with pytest.raises(InputError, match="GATEWAY_KEY"), start(replay="r", on_miss="record"):
        pass


def test_a_captured_host_gets_its_own_calls_unchanged(start, upstream, other_upstream):
    rules = route(host="127.0.0.1", to_path="/chat/completions")
    with start(captures={other_upstream.host: None}) as captured, start(upstream=None, rules=rules) as routed:
        for proxy in (captured, routed):
            send(proxy, path=BATCH, headers=OWN_KEY, host=other_upstream.url)
        assert send(routed).code == "no_upstream"
    assert not upstream.requests
    assert [(each.path, "Authorization" in each.headers) for each in other_upstream.requests] == [
        (BATCH, True)
    ] * 2


def test_a_capture_with_a_url_takes_the_key_along_also_in_a_resume(start, upstream, other_upstream):
    with start(run="r", upstream=None, captures={other_upstream.host: f"{upstream.url}/gw/v1"}) as proxy:
        send(proxy, "one", headers=OWN_KEY, host=other_upstream.url)
    with start(replay="r", on_miss="record") as resume:
        send(resume, "two", headers=OWN_KEY, host=other_upstream.url)
    assert [(each.path, "Authorization" in each.headers) for each in upstream.requests] == [
        (f"/gw{CHAT}", True)
    ] * 2


def test_a_404_suggests_the_missing_v1(start, upstream, notices):
    upstream.script(Reply(status=404))
    with start(upstream=upstream.url) as proxy:
        send(proxy)
    assert "end its URL with /v1" in notices[0]
