import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.server.summary import describe
from tests.support.proxying import (
    CHAT,
    assert_never_retried,
    begin,
    calls_in,
    eventually,
    prompt,
    run_starts,
    send,
)
from tests.support.upstream import Reply, chat_events, chat_reply, stream_reply

STREAM = prompt(stream=True)


def test_identical_requests_replay_in_order_and_nothing_goes_upstream(start, upstream, store):
    with start(run="r", arm="a", factors={"k": "3"}, trial=2) as proxy:
        recorded = [send(proxy).body for _ in range(5)]
    with start(replay="r", upstream=upstream.base_url) as replay:
        assert [send(replay).body for _ in range(5)] == recorded
        assert send(replay).code == "replay_miss"
    assert len(upstream.requests) == 5
    *copies, miss = calls_in(store, replay.run)
    assert [copy.source for copy in copies] == [call.id for call in calls_in(store, "r")]
    assert {(copy.origin, copy.arm, copy.factors["k"], copy.trial) for copy in copies} == {
        ("replay", "a", "3", 2)
    }
    assert miss.origin == "miss" and replay.summary().misses[0].reason == "used up"
    assert "5 hits, 1 miss, 0 unused recordings" in describe(replay.summary())


def test_tasks_cells_and_trials_replay_in_any_order(start):
    asks = [{"task": task, "trial": trial, "arm": arm} for task in "ab" for trial in (1, 2) for arm in "xy"]
    asks += [{"task": "a"}, {"task": "a", "factor": "k=2"}]
    with start(run="r", arm="z") as proxy:
        recorded = [send(proxy, **ask).text for ask in asks]
    with start(replay="r") as replay, ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda ask: send(replay, **ask).text, reversed(asks))) == recorded[::-1]


def test_a_restarted_run_replays_in_order_or_by_its_flags(start):
    for trial in (1, 2):
        with start(run="r", trial=trial) as proxy:
            send(proxy)
    with start(replay="r") as whole, start(replay="r", trial=2) as second:
        assert [send(whole).text, send(whole).text] == ["answer 1", "answer 2"]
        assert [send(second).text, send(second).status] == ["answer 2", 404]


@pytest.mark.parametrize(
    ("reply", "asked"),
    [
        (Reply({"error": "slow down"}, 429, {"Retry-After": "1"}), prompt()),
        (Reply(reset=True), prompt()),
        (Reply(b'{"id"', cut=True), prompt()),
        (stream_reply(chat_events()), STREAM),
        (stream_reply([chat_events()[0], b"data: {"], cut=True), STREAM),
    ],
    ids=["error", "reset", "half a body", "withheld usage", "half a stream"],
)
def test_errors_and_streams_replay_as_the_client_saw_them(start, upstream, reply, asked):
    upstream.script(reply)
    with start(run="r") as proxy:
        live = send(proxy, asked)
    with start(replay="r") as replay:
        again = send(replay, asked)
    assert (again.status, again.body) == (live.status, live.body)
    assert all(again.headers[name] == live.headers[name] for name in ("Content-Type", "Retry-After"))


def test_a_compressed_recording_is_decoded_only_for_a_client_that_cannot(start, upstream):
    plain = json.dumps(chat_reply().body).encode()
    upstream.answer = lambda request: Reply(
        gzip.compress(plain, mtime=0), headers={"Content-Encoding": "gzip"}
    )
    with start(run="r") as proxy:
        recorded = [send(proxy, headers={"Accept-Encoding": "gzip"}).body for _ in range(2)]
    with start(replay="r") as replay:
        assert send(replay, headers={"Accept-Encoding": "gzip"}).body == recorded[0]
        assert send(replay).body == plain


def test_a_client_that_gave_up_and_asked_again_gets_the_answer_it_used(start, upstream, store, release):
    upstream.answer = lambda request: release.wait(60) and f"answer {len(upstream.requests)}"
    with start(run="r") as proxy:
        impatient = begin(proxy)
        upstream.wait_for(1)
        impatient.close()
        send(proxy, b"", "/_memtoll/health", method="GET")
        release.set()
        eventually(lambda: calls_in(store))
        used = send(proxy).text
    with start(replay="r") as replay:
        assert send(replay).text == used == "answer 2"
    assert replay.summary().unused == 0


def test_a_model_list_may_be_asked_for_more_often_than_recorded(start):
    with start(run="r") as proxy:
        send(proxy, b"", "/v1/models", method="GET")
    with start(replay="r") as replay:
        assert [send(replay, b"", "/v1/models", method="GET").status for _ in range(3)] == [200] * 3


def test_a_miss_shows_the_nearest_recording_and_is_never_retried(start, store, notices):
    with start(run="connection-503") as proxy:
        for text in ("Something else", "On 2026-01-02 the connection had a timeout", "Another thing"):
            send(proxy, text, task="timeout-503")
    with start(replay="connection-503") as replay:
        answer = send(
            replay, prompt("On 2027-03-04 the connection had a timeout", seed=1), task="timeout-503"
        )
    assert_never_retried(answer)
    [miss] = replay.summary().misses
    assert (miss.reason, miss.task, replay.summary().unused) == ("never recorded", "timeout-503", 3)
    assert calls_in(store)[1].id in miss.difference and notices == [str(miss)]
    assert all(
        part in miss.difference for part in ("messages[0].content", "2026-01-02", "2027-03-04", "at seed")
    )


def test_a_miss_says_when_tags_differ_or_order_matters(start):
    with start(run="r") as proxy:
        send(proxy, task="a")
    with start(replay="r") as replay:
        send(replay)
    [miss] = replay.summary().misses
    assert (
        "recorded order" in miss.explanation and "other tags" in miss.difference and "'a'" in miss.difference
    )


def test_volatile_rules_may_be_given_after_the_recording(start):
    with start(run="r") as proxy:
        send(proxy, prompt("It is 2026-01-02.", metadata={"user_id": "a"}))
    rules = "[[volatile]]\nregex = '\\d{4}-\\d\\d-\\d\\d'\n[[volatile]]\nfield = 'metadata.user_id'"
    with start(replay="r", rules=rules) as replay:
        assert send(replay, prompt("It is 2027-03-04.", metadata={"user_id": "b"})).text == "answer 1"


def test_a_resume_needs_no_flags_and_pays_only_for_new_calls(start, upstream, store):
    settings = {"arm": "a", "trial": 3, "labels": {"study": "s"}, "uses": ("built",)}
    prices, rules = Prices.from_options("1,2", None), "[[route]]\npin = {seed = 1}"
    with start(run="r", prices=prices, rules=rules, **settings) as proxy:
        send(proxy, "one")
    with start(replay="r", on_miss="record", run="r") as resume:
        assert [send(resume, text).text for text in ("one", "two", "one")] == [
            "answer 1",
            "answer 2",
            "answer 3",
        ]
    assert [request.json["seed"] for request in upstream.requests] == [1, 1, 1]
    first, second = run_starts(store)
    assert (second.run, second.replay_of, second.resumes) == (resume.run, "r", True) and resume.run != "r"
    assert all(
        getattr(first, name) == getattr(second, name) for name in (*settings, "prices", "rules", "upstream")
    )
    assert "1 hit, 2 new calls" in describe(resume.summary())
    with start(replay=resume.run) as replay:
        assert [send(replay, text).text for text in ("one", "one", "two")] == [
            "answer 1",
            "answer 3",
            "answer 2",
        ]
    assert run_starts(store)[-1].replay_of == "r"


def test_a_resume_tries_failures_again_and_a_later_replay_leaves_those_out(start, upstream):
    error_event = stream_reply([b'data: {"error": {"message": "overloaded"}}\n\n'])
    upstream.script(Reply(status=500), Reply(status=500), "second try", error_event, Reply(status=400))
    with start(run="r") as proxy:
        for text in (
            "failed",
            "retried by the client",
            "retried by the client",
            "error event",
            "not reached",
        ):
            send(proxy, text)
    upstream.script(Reply(status=502), "mended", "mended too")
    with start(replay="r", on_miss="record") as resume:
        asks = ["failed", "failed", "retried by the client", "error event"]
        seen = [send(resume, text) for text in asks]
    assert [seen[0].status, *(answer.text for answer in seen[1:])] == [
        502,
        "mended",
        "second try",
        "mended too",
    ]
    with start(replay="r") as replay:
        assert [send(replay, text).body for text in asks] == [answer.body for answer in seen]
        assert send(replay, "not reached").status == 400
    assert (replay.summary().misses, replay.summary().unused) == ((), 0)


def test_a_client_that_names_the_recorded_run_does_not_write_into_it(start, store):
    with start() as proxy:
        send(proxy, path=f"/t/run=named{CHAT}")
    with start(replay="named") as replay:
        assert send(replay, path=f"/t/run=named{CHAT}").status == 200
    assert len(calls_in(store, "named")) == len(calls_in(store, replay.run)) == 1


def test_damage_and_another_cell_are_pointed_out(start, store, notices):
    with start(run="r", arm="a") as proxy:
        send(proxy)
    [segment] = store.segments()
    segment.path.write_bytes(segment.path.read_bytes()[:-5])
    with start(replay="r", arm="b") as replay:
        assert send(replay).status == 200
    assert "another cell" in notices[0] and "damaged" in notices[1]
    assert calls_in(store, replay.run)[0].arm == "a"


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"replay": "frist"}, "Did you mean 'first'"),
        ({"replay": "empty"}, "no recorded calls"),
        ({"replay": "first", "run": "empty"}, "another name"),
        ({"run": "again"}, "is a replay of 'first'"),
        ({"on_miss": "record"}, "Name the run to resume"),
    ],
)
def test_a_wrong_run_is_named_and_nothing_is_written(start, store, settings, said):
    with start(run="first") as proxy, start(run="empty"):
        send(proxy)
    with start(replay="first", run="again"):
        pass
    with pytest.raises(InputError, match=said), start(**settings):
        pass
    assert len(store.segments()) == 3


def test_a_queued_call_finds_the_recording_that_release_1_gave_to_its_workers_first_task(start):
    queued = '{"is_queued": true}'
    with start(run="r") as proxy:
        old = send(proxy, task="first").text
        send(proxy, STREAM, task="first", observed=queued)
    with start(replay="r") as replay:
        assert send(replay, task="second").code == "replay_miss"
        assert send(replay, task="second", observed=queued).text == old
        assert send(replay, STREAM, task="second", observed=queued).code == "replay_miss"
