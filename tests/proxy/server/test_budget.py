import threading
from dataclasses import replace

import pytest

from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.common.text import usd
from memtoll.proxy.server.budget import Budget
from memtoll.proxy.server.summary import describe
from tests.support.proxying import (
    CHAT,
    assert_never_retried,
    begin,
    calls_in,
    eventually,
    finish,
    prompt,
    send,
)
from tests.support.upstream import Reply, chat_reply, model_reply

PRICES = Prices.from_options("1000,10000", None)
CALL_USD = 0.2  # the upstream's 100 tokens in and 10 out
ASKED = prompt("word " * 100, max_tokens=10)


def statuses(proxy, count, body=ASKED, **tags):
    return [send(proxy, body, **tags).status for _ in range(count)]


def test_a_small_amount_never_reads_as_nothing():
    assert [usd(amount) for amount in (0, 0.0000196, 1234.5)] == ["$0.0000", "$0.000020", "$1,234.5000"]


def test_the_cap_refuses_with_402_and_halts(start, upstream, store):
    with start(max_spend=0.5, prices=PRICES) as proxy:
        assert statuses(proxy, 2) == [200, 200] and not proxy.halted.is_set()
        answer = send(proxy, ASKED)
        assert send(proxy, b"", "/v1/models", method="GET").status == 200
    assert (answer.status, answer.code, len(upstream.requests)) == (402, "spend_cap", 3)
    assert_never_retried(answer)
    assert proxy.halted.is_set() and "$0.4000 is spent of $0.5" in proxy.halt.text
    assert (proxy.halt.code, proxy.halt.settings) == ("spend_cap", ("max_spend",))
    assert calls_in(store)[2].origin == "refused"
    assert proxy.summary().purposes["untagged"].spent_usd == pytest.approx(proxy.budget.spent_usd)


@pytest.mark.parametrize("asked", [ASKED, prompt(), prompt(max_tokens=1), prompt(stream=True)])
def test_many_concurrent_calls_overshoot_by_less_than_one_call(start, upstream, release, asked):
    upstream.answer = lambda request: release.wait(60) and model_reply(request)
    with start(max_spend=3.1, prices=PRICES) as proxy:
        connections = [begin(proxy, asked) for _ in range(40)]
        eventually(lambda: proxy.in_flight == 40)  # the worst case: all have arrived before the first bill
        release.set()
        found = [finish(connection).status for connection in connections]
    assert set(found) == {200, 402} and found.count(200) == len(upstream.requests)
    assert 3.1 - CALL_USD < len(upstream.requests) * CALL_USD < 3.1 + CALL_USD


def test_calls_that_cost_more_than_they_seem_keep_the_bound_once_one_is_billed(start, upstream):
    asked = prompt(max_tokens=1)  # billed for more than it sends, and more than its limit
    with start(max_spend=3.1, prices=PRICES) as proxy:
        assert send(proxy, asked).status == 200
        eventually(lambda: proxy.budget.spent_usd > 0)
        found = [finish(connection).status for connection in [begin(proxy, asked) for _ in range(40)]]
    assert set(found) == {200, 402} and found.count(200) + 1 == len(upstream.requests)
    assert 3.1 - CALL_USD < len(upstream.requests) * CALL_USD < 3.1 + CALL_USD


def test_a_bill_above_its_reservation_raises_those_of_the_calls_in_flight(start, upstream, release):
    def answer(request):
        text = request.json["messages"][0]["content"]
        if text == "slow":
            release.wait(60)
        return chat_reply(usage=(10, 1) if text == "cheap" else (1000, 1))  # $0.02 or $1.01

    upstream.answer = answer
    with start(max_spend=5, prices=PRICES) as proxy:
        assert send(proxy, prompt("cheap", max_tokens=1)).status == 200
        connections = [begin(proxy, prompt("slow", max_tokens=1)) for _ in range(3)]
        upstream.wait_for(4)
        assert send(proxy, prompt("quick", max_tokens=1)).status == 200
        connections += [begin(proxy, prompt("slow", max_tokens=1)) for _ in range(3)]
        eventually(lambda: proxy.in_flight == 6)
        release.set()
        assert [finish(connection).status for connection in connections].count(402) == 2
    assert 5 < proxy.budget.spent_usd < 5 + 1.01


def test_short_requests_that_are_billed_as_long_ones_do_not_all_get_in_at_first(start, upstream, release):
    usage = (99_960, 10)  # $0.25
    upstream.answer = lambda request: release.wait(60) and chat_reply(usage=usage)
    asked = prompt("go on", max_tokens=10, previous_response_id="resp_1")
    with start(max_spend=1, prices=Prices.from_options("2.5,10", None)) as proxy:
        connections = [begin(proxy, asked) for _ in range(12)]
        eventually(lambda: proxy.in_flight == 12)
        release.set()
        assert [finish(connection).status for connection in connections].count(200) == 4
    assert proxy.budget.spent_usd == 1


def test_pessimistic_reservations_make_calls_wait_but_refuse_none(start):
    greedy = prompt(max_tokens=100_000)  # $1,000 at worst
    with start(max_spend=5, prices=PRICES) as proxy:
        assert {finish(connection).status for connection in [begin(proxy, greedy) for _ in range(10)]} == {
            200
        }
    assert not proxy.halted.is_set()


def test_far_below_the_cap_calls_run_side_by_side(start, upstream):
    together = threading.Barrier(8)
    upstream.answer = lambda request: str(together.wait(60))
    with start(max_spend=2, prices=Prices.from_options("1,4", None)) as proxy:
        assert {finish(connection).status for connection in [begin(proxy, ASKED) for _ in range(8)]} == {200}
    assert proxy.summary().held == 0


@pytest.mark.parametrize(("calls", "limit"), [(32, 64_000), (64, 100)])  # the first, $0.96 each at worst
def test_first_calls_are_not_held_far_from_the_cap(start, upstream, calls, limit):
    together = threading.Barrier(calls)
    upstream.answer = lambda request: str(together.wait(60))
    with start(max_spend=2, prices=Prices.from_options("3,15", None)) as proxy:
        connections = [begin(proxy, prompt(max_tokens=limit)) for _ in range(calls)]
        assert {finish(connection).status for connection in connections} == {200}
    assert proxy.summary().held == 0


def test_a_held_call_whose_client_left_is_recorded_as_dropped_and_not_sent(start, upstream, store, release):
    upstream.answer = lambda request: release.wait(60) and "late"
    with start(max_spend=1, prices=PRICES) as proxy:
        first = begin(proxy)
        upstream.wait_for(1)
        waiting = begin(proxy)
        eventually(lambda: proxy.in_flight == 2)
        waiting.close()
        send(proxy, b"", "/_memtoll/health", method="GET")
        release.set()
        assert finish(first).status == send(proxy).status == 200
    assert len(upstream.requests) == 2
    assert [call.origin for call in calls_in(store) if call.was_dropped] == ["refused"]
    assert "1 of them dropped" in describe(proxy.summary())


def test_one_prompt_that_cannot_fit_does_not_shut_out_the_rest(start):
    with start(max_spend=1, prices=PRICES) as proxy:
        assert [send(proxy, "word " * 5000).status, send(proxy).status] == [402, 200]


def test_estimated_usage_counts_and_a_refusal_by_the_upstream_does_not(start, upstream):
    upstream.script(Reply(status=429))
    upstream.answer = lambda request: chat_reply("word " * 10, usage=None)
    with start(max_spend=0.55, prices=PRICES) as proxy:
        assert statuses(proxy, 4) == [429, 200, 200, 402]


@pytest.mark.parametrize("again", [{"run": "r", "prices": PRICES}, {"replay": "r", "on_miss": "record"}])
def test_the_cap_holds_across_a_restart_and_a_resume(start, again):
    with start(run="r", prices=PRICES) as proxy:
        statuses(proxy, 2, task="old")
    with start(max_spend=0.7, **again) as second:
        assert statuses(second, 2, task="new") == [200, 402]
    with start(replay="r", on_miss="record", max_spend=0.7) as third:
        assert statuses(third, 3, task="old") == [200, 200, 402]  # copies are free
    assert third.budget.spent_usd == pytest.approx(0.6)


def test_the_cap_holds_across_a_restart_for_a_run_that_the_client_names(start):
    for expected in ([200, 200], [402, 402]):
        with start(max_spend=0.5, prices=PRICES) as proxy:
            assert statuses(proxy, 2, run="named") == expected


def test_one_budget_serves_several_proxies(start, upstream, store):
    budget = Budget(1.1, store)
    with start(budget=budget, prices=PRICES) as one, start(budget=budget, prices=PRICES) as other:
        found = [finish(each).status for each in [begin(proxy, ASKED) for proxy in [one, other] * 8]]
    assert found.count(200) == 5
    assert Budget(None, store, [one.run, other.run]).spent_usd == pytest.approx(budget.spent_usd) == 1.0


def test_a_cap_on_a_model_with_no_price_says_how_to_set_one(start, upstream, store):
    with start(max_spend=5) as proxy:
        answer = send(proxy, prompt(model="our-own-503"))
        assert "--price" in answer.json["error"]["message"] and not upstream.requests
        assert_never_retried(answer)
        assert proxy.halted.is_set() and "our-own-503" in proxy.halt.text
        assert proxy.halt.code == "unpriced_model"
        assert send(proxy, prompt(model="gpt-4o-mini")).status == 200
    with start(budget=Budget(None, store)) as uncapped:
        assert send(uncapped, prompt(model="our-own-503")).status == 200


@pytest.mark.parametrize("name", ["my-mistral-small-2503", "connection-1", "timeout-1"])
def test_a_refusal_neither_alters_a_name_nor_invites_a_retry(start, notices, name):
    with start(max_spend=5) as proxy:
        answers = [send(proxy, prompt(model=name)), send(proxy, prompt(), headers={f"X-Memtoll-{name}": "1"})]
    for answer, notice in zip(answers, notices, strict=True):
        assert_never_retried(answer)
        assert name in notice and name[:7] not in answer.json["error"]["message"].lower()


QUEUED = {"id": "resp_1", "object": "response", "model": "m", "status": "queued", "output": [], "usage": None}
BINARY = {"Content-Type": "application/vnd.amazon.eventstream"}
BILLED = {
    "a reranker": ("/v1/rerank", Reply({"results": [], "usage": {"prompt_tokens": 200}})),
    "Ollama's own API": ("/api/chat", Reply({"done": True, "prompt_eval_count": 100, "eval_count": 10})),
    "a background response": ("/v1/responses", Reply(QUEUED)),
    "a stream that cannot be read": ("/model/m/converse-stream", Reply(b"\0\1\2", headers=BINARY)),
}


@pytest.mark.parametrize(("path", "reply"), BILLED.values(), ids=BILLED)
def test_the_cap_covers_every_call_that_can_be_billed(start, upstream, path, reply):
    upstream.answer = lambda request: reply
    with start(max_spend=1.1, prices=PRICES) as proxy:
        found = [finish(each).status for each in [begin(proxy, ASKED, path) for _ in range(12)]]
    assert set(found) == {200, 402} and len(upstream.requests) * CALL_USD < 1.1 + CALL_USD


def test_an_answer_under_an_unpriced_name_is_charged_as_the_model_asked_for(start, upstream):
    upstream.answer = lambda request: chat_reply(model="our-deployment")
    prices = Prices.from_table({"m": {"input": 1000, "output": 10000}})
    with start(max_spend=0.5, prices=prices) as proxy:
        assert statuses(proxy, 3) == [200, 200, 402]


@pytest.mark.parametrize("path", [CHAT, "/v1/rerank", "/api/chat", "/v1/batches"])
def test_what_cannot_be_priced_is_refused_under_a_cap(start, upstream, path):
    with start(max_spend=5) as proxy:
        assert send(proxy, ASKED, path).code == "unpriced_model"
    assert not upstream.requests


@pytest.mark.parametrize(("table", "fee"), [({"mem0": {"per_call": 0.25}}, 0.25), ({}, 0.001)])
def test_a_memory_services_fees_count_toward_the_cap(start, upstream, notices, table, fee):
    upstream.answer = lambda request: Reply({"results": []})
    settings = {"prices": Prices.from_table(table), "captures": {"api.mem0.ai": upstream.url}}
    for expected in ([200, 200, 402], [402] * 3):  # the second is a restart
        with start(run="r", max_spend=2.5 * fee, **settings) as proxy:
            found = [
                send(proxy, {"query": "tea"}, "/v2/memories/search/", host="https://api.mem0.ai")
                for _ in "abc"
            ]
        assert [answer.status for answer in found] == expected
    assert proxy.budget.spent_usd == pytest.approx(2 * fee)
    assert any("`per_call` price" in notice for notice in notices) == (not table)


@pytest.mark.parametrize("stream", [False, True])
def test_a_control_byte_in_a_response_header_loses_no_call(start, upstream, store, stream):
    def answer(request):
        reply = model_reply(request)
        return replace(reply, headers=reply.headers | {"X-Note": "a\1b"})

    upstream.answer = answer
    with start(run="r", max_spend=0.5, prices=PRICES) as proxy:
        assert statuses(proxy, 3, ASKED | {"stream": stream}) == [200, 200, 402]
    assert [call.origin for call in calls_in(store)] == ["upstream", "upstream", "refused"]
    with start(replay="r") as replay:
        assert statuses(replay, 1, ASKED | {"stream": stream}) == [200]
