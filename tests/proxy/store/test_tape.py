import os
import resource
import shutil
import signal
import stat
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memtoll.proxy.common.errors import InputError, TapeError
from memtoll.proxy.store import Store, segment
from memtoll.proxy.store.folder import SegmentReader
from memtoll.proxy.store.records import Call, RunStart
from memtoll.proxy.store.writer import Tape
from tests.support.proxying import run_starts
from tests.support.tapes import chat_call, record


def read(store):
    (only,) = store.segments()
    reader = SegmentReader(only)
    return [each for each in reader if isinstance(each, Call)], reader.state


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """A closed segment, its calls, and the file's size after each of them."""
    store = Store.at(tmp_path_factory.mktemp("sample"))
    calls = [chat_call("r", prompt=f"question {number} " * 20) for number in range(5)]
    ends = []
    with Tape(store, RunStart(run="r")) as writer:
        for call in calls:
            writer.append(call)
            ends.append(store.segments()[0].size)
    path = store.segments()[0].path
    return store, path, path.read_bytes(), calls, ends


def test_a_cut_at_any_byte_is_noticed_and_keeps_every_earlier_call(sample):
    store, path, whole, calls, ends = sample
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        found, state = read(store)
        assert state == "damaged", size
        assert found == calls[: len(found)]
        assert len(found) >= sum(end <= size for end in ends)


@given(st.data())
def test_a_flipped_byte_is_never_read_as_data(sample, data):
    store, path, whole, calls, ends = sample
    flips = st.tuples(st.integers(0, len(whole) - 1), st.integers(1, 255))
    for place, bits in data.draw(st.lists(flips, min_size=15, max_size=15)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ bits]) + whole[place + 1 :])
        found, state = read(store)
        assert found == calls[: len(found)]
        assert len(found) >= sum(end <= place for end in ends)
        assert state == "damaged" or found == calls  # some bits of a zstd stream mean nothing


def test_bytes_after_the_end_are_damage(sample):
    store, path, whole, calls, _ = sample
    path.write_bytes(whole + b"more")
    assert read(store) == (calls, "damaged")


def test_a_record_is_readable_at_once_and_a_dead_writer_is_told_from_a_live_one(store, tmp_path):
    with Tape(store, RunStart(run="r")) as writer:
        writer.append(call := chat_call("r", request=os.urandom(400_000)))
        assert read(store) == ([call], "recording")
        shutil.copytree(store.root, tmp_path / "copy")
    assert read(store) == ([call], "closed")
    copy = Store.at(tmp_path / "copy")
    assert read(copy) == ([call], "interrupted")
    shutil.copytree(store.root, copy.root, dirs_exist_ok=True)
    assert read(copy) == ([call], "closed")


def test_segments_are_bounded_and_each_holds_one_run_and_opens_with_it(store, monkeypatch):
    monkeypatch.setattr("memtoll.proxy.store.writer.SEGMENT_BYTES", 2000)
    calls = [chat_call(f"run {number % 12}") for number in range(24)] + [chat_call("r") for _ in range(12)]
    with Tape(store, RunStart(run="r", arm="a")) as writer:
        for call in calls:
            writer.append(call)
    contents = [list(SegmentReader(each)) for each in store.segments()]
    written = [each for records in contents for each in records[1:]]
    assert sorted(written, key=lambda call: call.run) == sorted(calls, key=lambda call: call.run)
    assert all(len({each.run for each in records}) == 1 and records[0].arm == "a" for records in contents)
    assert len(store.segments("r")) > 2
    assert len(run_starts(store)) >= 13


def test_a_full_disk_is_loud_and_writing_goes_on_in_a_new_segment(store):
    before, large, after = chat_call("r"), chat_call("r", request=os.urandom(50_000)), chat_call("r")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    with Tape(store, RunStart(run="r")) as writer:
        writer.append(before)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
        try:
            with pytest.raises(TapeError, match="Cannot write the tape"):
                writer.append(large)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            signal.signal(signal.SIGXFSZ, handler)
        writer.append(after)
    assert [each for each in store.records("r") if isinstance(each, Call)] == [before, after]


def test_writing_to_a_deleted_store_is_an_error(store):
    with Tape(store, RunStart(run="r")) as writer:
        writer.begin()
        shutil.rmtree(store.root)
        with pytest.raises(TapeError, match="deleted"):
            writer.append(chat_call("r"))


def test_a_lone_surrogate_in_a_tag_does_not_lose_the_call(store):
    record(store, "r", [{"task": "a\ud83d", "request": b"\xff\x00"}])
    (call,), _ = read(store)
    assert (call.task, call.request) == ("a\\ud83d", b"\xff\x00")


def test_the_store_is_private(store):
    record(store, "r", [{}])
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in [store.root, *store.root.rglob("*")]} == {0}


def test_a_newer_format_asks_for_an_upgrade(store, monkeypatch):
    monkeypatch.setattr("memtoll.proxy.store.writer.FORMAT", segment.FORMAT + 1)
    record(store, "r", [{}])
    with pytest.raises(InputError, match="please upgrade"):
        read(store)
    (store.root / "format").write_text("99\n")
    with pytest.raises(InputError, match="please upgrade"):
        Store.at(store.root)


def left_open(store, calls):
    """A segment as a killed writer leaves it: its path, its bytes, and its size after each call."""
    ends = []
    with Tape(store, RunStart(run="r")) as writer:
        for call in calls:
            writer.append(call)
            ends.append(store.segments()[0].size)
        path = store.segments()[0].path
        whole = path.read_bytes()
    store.segments()[0].path.unlink()
    return path, whole, ends


def test_an_open_segment_that_is_altered_is_damaged_and_not_interrupted(store):
    calls = [chat_call("r", prompt=f"question {n}", id=str(n), at=n, answer={"id": "a"}) for n in range(4)]
    path, whole, ends = left_open(store, calls)
    for place in range(ends[0], ends[2]):
        for bit in (1, 16, 128):
            path.write_bytes(whole[:place] + bytes([whole[place] ^ bit]) + whole[place + 1 :])
            found, state = read(store)
            assert state == "damaged" or found == calls, (place, bit)


def test_an_open_segment_that_stops_anywhere_is_only_interrupted(store):
    long_prompt = " ".join(str(number * number % 9973) for number in range(80_000))
    calls = [chat_call("r"), chat_call("r"), chat_call("r", prompt=long_prompt)]
    path, whole, ends = left_open(store, calls)
    for size in [*range(ends[0], ends[1]), *range(ends[1], len(whole), len(whole) // 12)]:
        path.write_bytes(whole[:size])
        assert read(store) == (calls[: sum(end <= size for end in ends)], "interrupted"), size


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a limit on address space")
def test_a_lack_of_memory_is_not_taken_for_damage(store):
    record(store, "r", [{}])
    program = """
import resource, sys
from memtoll.proxy.store import Store
store = Store.at(sys.argv[1])
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (4 << 20),) * 2)
list(store.records("r"))
"""
    result = subprocess.run([sys.executable, "-c", program, store.root], capture_output=True, text=True)
    assert result.stderr.endswith("MemoryError\n")
