import os
import time

import pytest

from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.db.maintenance.forget import forget
from memtoll.analyzer.db.maintenance.merge import merge
from memtoll.proxy.store import Store, clock
from memtoll.proxy.store.records import Call, RunStart, Scoring
from memtoll.proxy.store.writer import Tape, add_to_run
from tests.support.tapes import chat_call, record, score

HOUR = 3600


@pytest.fixture
def set_clock(monkeypatch):
    """Move the system's clock by some seconds, and go on as a new process unless told otherwise."""
    real = time.time
    monkeypatch.setattr(clock, "_epoch", float("-inf"))

    def move(seconds, *, new_process=True):
        monkeypatch.setattr(time, "time", lambda: real() + seconds)
        if new_process:
            monkeypatch.setattr(clock, "_epoch", float("-inf"))

    return move


def calls(store, run):
    return [each for each in store.records(run) if isinstance(each, Call)]


def test_calls_keep_their_order_when_the_clock_steps_back_in_mid_run(store, set_clock):
    with Tape(store, RunStart(run="r")) as tape:
        tape.append(chat_call("r"))
        set_clock(-HOUR, new_process=False)
        tape.append(chat_call("r"))
    first, second = calls(store, "r")
    assert first.at < second.at < first.at + 60


def test_a_name_can_be_used_again_after_forget_with_a_clock_that_is_behind(store, set_clock):
    record(store, "r", [{"task": "old"}])
    forget(store, ["r"])
    set_clock(-HOUR)
    record(store, "r", [{"task": "new"}])
    assert [call.task for call in calls(store, "r")] == ["new"]


def test_a_correction_and_a_resume_count_though_their_clock_is_behind(store, set_clock):
    (paid,) = record(store, "r", [{"task": "a"}], arm="x")
    score(store, "r", "x", {"a": 0})
    set_clock(-HOUR)
    score(store, "r", "x", {"a": 1})
    set_clock(-2 * HOUR)
    record(store, "resumed", [{"task": "a", "origin": "replay", "source": paid.id}], arm="x", replay_of="r")
    with connect(store) as db:
        assert db.sql("SELECT score FROM episodes").fetchall() == [(1,)]
        assert db.sql("SELECT run FROM runs ORDER BY started_at").fetchall() == [("r",), ("resumed",)]


def test_a_record_made_long_before_its_writer_still_comes_last(store, set_clock):
    (call,) = record(store, "r", [{}])
    set_clock(-HOUR)
    add_to_run(store, Scoring(run="r", arm="x", outcomes=(), at=clock.now() - 60))
    assert list(store.records("r"))[-1].at > call.at


def test_writing_goes_on_after_a_long_run_from_a_machine_that_is_ahead(store, tmp_path, set_clock):
    node = Store.at(tmp_path / "node")
    set_clock(HOUR)
    with Tape(node, RunStart(run="long")) as tape:
        tape.begin()
        set_clock(2 * HOUR)
        tape.append(last := chat_call("long"))
    set_clock(0)
    merge(store, [node])
    record(store, "next", [{}])
    assert calls(store, "next")[0].at > last.at


def test_a_file_dated_in_the_future_moves_no_time(store):
    record(store, "unpacked", [{}])
    os.utime(store.segments()[0].path, (time.time() + 9 * HOUR,) * 2)
    assert record(store, "r", [{}]) == calls(store, "r")
