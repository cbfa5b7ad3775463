from memtoll.harness.batch import answered_calls, send_batch
from memtoll.harness.ownwork.agents.gateway import Model
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.server.config import ProxyConfig
from tests.support.upstream import Reply, Upstream, chat_reply

PROMPTS = [f"prompt {number}" for number in range(30)]


def _send(store, upstream, cap=None):
    config = ProxyConfig(
        store, upstream.base_url, "batch", prices=Prices.from_options("100,0", None), max_spend=cap
    )
    return send_batch(config, PROMPTS, lambda gateway, prompt: gateway.chat(Model("m"), prompt, "judge"))


def test_a_capped_batch_resumes_and_pays_for_each_call_once(store):
    with Upstream(lambda request: chat_reply(request.json["messages"][0]["content"].upper())) as upstream:
        first = _send(store, upstream, cap=0.1)
        assert (first.stopped.code, first.failures) == ("spend_cap", {})
        assert 0 < len(first.results) == len(list(answered_calls(store, "batch"))) <= 10
        second = _send(store, upstream, cap=1)
    assert second.stopped is None
    assert second.results == dict(enumerate(map(str.upper, PROMPTS)))
    assert (len(upstream.requests), round(second.spent_usd, 6)) == (30, 0.3)


def test_a_gateway_that_refuses_every_call_stops_the_batch(store):
    with Upstream(lambda request: Reply(status=404)) as upstream:
        batch = _send(store, upstream)
    assert batch.stopped and not batch.results
    assert len(upstream.requests) < len(PROMPTS)
