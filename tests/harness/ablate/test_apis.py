"""What each real SDK sent is asked again as it was, and as that SDK would send it with no memory."""

from dataclasses import replace
from functools import partial

import pytest

from memtoll.harness.ablate.plan import make_plan
from memtoll.harness.ablate.source import read_source
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.rules.model import parse_rules
from memtoll.proxy.server.config import ProxyConfig
from memtoll.proxy.server.start import start_proxy
from memtoll.proxy.store import Store
from tests.proxy.server.http.test_ablation import ASKERS, MEMORY, RULES
from tests.support.ablation import carry_out
from tests.support.dialects import answer, answer_events, sse
from tests.support.upstream import Reply, Upstream, stream_reply

KEYS = {
    "chat": ("OPENAI_API_KEY", "Authorization"),
    "responses": ("OPENAI_API_KEY", "Authorization"),
    "anthropic": ("ANTHROPIC_API_KEY", "x-api-key"),
    "gemini": ("GEMINI_API_KEY", "x-goog-api-key"),
}


def _prompt(request):
    return {key: value for key, value in request.json.items() if key not in ("store", "stream_options")}


def _reply(api, request):
    text = "Tea." if b"Likes tea" in request.body else "Water."
    if b"<reply-1>" in request.body:
        text = '{"better": "1"}' if b"<reply-1>\\nTea." in request.body else '{"better": "2"}'
    if request.json.get("stream") or ":stream" in request.path:
        return stream_reply([sse(*answer_events(api, text))])
    return Reply(answer(api, text))


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """One run of every SDK: its upstream, what each SDK sent, and the run as a source."""
    store, sent = Store.at(tmp_path_factory.mktemp("apis")), {}
    with Upstream(None) as upstream:
        with start_proxy(ProxyConfig(store, upstream.base_url, "live", rules=parse_rules([RULES]))) as proxy:
            for api, ask in ASKERS.items():
                upstream.answer = partial(_reply, api)
                for stream in (False, True):
                    ask(proxy.url, f"Be kind.\n{MEMORY}\nBe brief.", ["recall", "clock"], stream)
                    ask(proxy.url, "Be kind.\nBe brief.", ["clock"], stream)
                sent[api] = upstream.requests[-4:]
        yield upstream, sent, read_source(store, "live", Prices())


@pytest.mark.parametrize("api", ASKERS)
def test_each_api_is_asked_again_and_judged_in_its_own_form(store, recorded, monkeypatch, api):
    for variable, _ in KEYS.values():
        monkeypatch.setenv(variable, f"key-1-of-{variable}")
    upstream, sent, source = recorded
    upstream.answer, by_sdk, again = partial(_reply, api), sent[api], upstream.requests
    again.clear()
    tasks = {task: each for task, each in source.tasks.items() if each.reading.api == api}
    plan = make_plan(replace(source, tasks=tasks), judge="wise")
    _, results = carry_out(store, plan)

    asked = [(r.path, _prompt(r)) for r in again if b"<reply-1>" not in r.body]
    assert len(asked) == 4
    assert all((request.path, _prompt(request)) in asked for request in by_sdk)
    assert sum(r.json.get("model") == "wise" or "/wise:" in r.path for r in again) == 4
    variable, header = KEYS[api]
    assert all(request.headers[header].endswith(variable) for request in again)
    assert all(header == "Authorization" or "Authorization" not in request.headers for request in again)
    assert (list(results.pairs["none"].values()), plan.skipped) == ([(1, 0), (1, 0)], {"no_memory": 8})
