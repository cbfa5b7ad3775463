import pytest

from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.server.budget import Budget
from memtoll.proxy.server.coupling import Coupler
from tests.support.proxying import begin, calls_in, eventually, finish, prompt, send
from tests.support.upstream import Reply, model_reply


@pytest.fixture
def cells(start, store):
    coupler = Coupler(store)
    with start(run="a", arm="a", coupler=coupler) as one, start(run="b", arm="b", coupler=coupler) as other:
        yield one, other


def test_cells_share_occurrence_by_occurrence_and_a_cell_never_with_itself(cells, upstream, store):
    a, b = cells
    texts = [send(proxy, task="t").text for proxy in (a, a, b, b, b, a)]
    assert texts == [f"answer {number}" for number in (1, 2, 1, 2, 3, 3)] and len(upstream.requests) == 3
    copy = calls_in(store, "b")[0]
    assert (copy.origin, copy.arm, copy.source) == ("coupled", "b", calls_in(store, "a")[0].id)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({}, {}),
        ({"task": "t"}, {"task": "u"}),
        ({"task": "t", "trial": 1}, {"task": "t", "trial": 2}),
        ({"task": "t"}, {"task": "t", "body": prompt(temperature=0)}),
        ({"task": "t"}, {"task": "t", "headers": {"anthropic-beta": "x"}}),
        ({"task": "t", "path": "/v1/files"}, {"task": "t", "path": "/v1/files"}),
    ],
)
def test_nothing_else_is_shared(cells, upstream, first, second):
    send(cells[0], **first)
    send(cells[1], **second)
    assert len(upstream.requests) == 2


def test_another_upstream_or_another_route_is_another_request(start, store, upstream, other_upstream):
    coupler = Coupler(store)
    for arm, settings in enumerate(
        [{}, {"upstream": other_upstream.base_url}, {"rules": "[[route]]\nmodel = 'n'"}]
    ):
        with start(arm=str(arm), coupler=coupler, **settings) as proxy:
            send(proxy, task="t")
    assert (len(upstream.requests), len(other_upstream.requests)) == (2, 1)


def test_a_failure_is_not_shared_and_the_retry_is(cells, upstream):
    a, b = cells
    upstream.script(Reply(status=500))
    assert [send(a, task="t").status, send(b, task="t").text, send(a, task="t").text] == [
        500,
        *["answer 2"] * 2,
    ]


@pytest.mark.parametrize("fails", [False, True])
def test_a_call_in_flight_is_joined(cells, upstream, release, fails):
    def answer(request):
        release.wait(60)
        return Reply(status=500) if fails and len(upstream.requests) == 1 else model_reply(request)

    upstream.answer = answer
    leading = begin(cells[0], prompt(stream=True), task="t")
    upstream.wait_for(1)
    joining = begin(cells[1], prompt(stream=True), task="t")
    eventually(lambda: cells[1].in_flight)
    release.set()
    led, joined = finish(leading), finish(joining)
    assert (joined.status, len(upstream.requests)) == (200, 1 + fails)
    assert (joined.body == led.body) != fails


def test_coupling_carries_on_in_a_resume_costs_nothing_and_replays(start, store, upstream):
    coupler, prices = Coupler(store), Prices.from_options("1,1", None)
    for run, count in (("a", 2), ("b", 1)):
        with start(run=run, arm=run, coupler=coupler, prices=prices) as proxy:
            for _ in range(count):
                send(proxy, task="t")
    later = {"coupler": Coupler(store, ["a", "b"]), "budget": Budget(0, store)}
    with start(replay="b", on_miss="record", **later) as resume:
        assert [send(resume, task="t").text for _ in range(2)] == ["answer 1", "answer 2"]
    assert [call.origin for call in calls_in(store, resume.run)] == ["replay", "coupled"]
    with start(replay="b") as replay:
        assert [send(replay, task="t").text for _ in range(2)] == ["answer 1", "answer 2"]
    assert [call.source for call in calls_in(store, replay.run)] == [call.id for call in calls_in(store, "a")]
    assert len(upstream.requests) == 2
