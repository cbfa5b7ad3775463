from memtoll.proxy.store import writer
from memtoll.proxy.store.records import RunStart
from tests.support.proxying import calls_in
from tests.support.tapes import chat_call


def interleave(store, runs, rounds):
    """Return how many segments are open at the end."""
    with writer.Tape(store, RunStart(run="r0")) as tape:
        for number in range(runs * rounds):
            tape.append(chat_call(f"r{number % runs}"))
        return len(list(store.tape.glob("*.open")))


def test_runs_that_take_turns_keep_a_segment_each(store):
    interleave(store, 12, 3)
    assert len(store.segments()) == 12


def test_the_open_segments_are_bounded_in_number(store, monkeypatch):
    monkeypatch.setattr(writer, "MAX_OPEN_SEGMENTS", 10)
    assert (interleave(store, 12, 1), len(calls_in(store))) == (10, 12)


def test_the_open_segments_are_bounded_in_memory(store, monkeypatch):
    monkeypatch.setattr(writer, "WINDOW_BYTES", 100)
    assert (interleave(store, 12, 1), len(calls_in(store))) == (writer.MAX_FULL_WINDOWS, 12)
