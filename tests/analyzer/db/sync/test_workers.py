import random
import subprocess
import sys

import duckdb
import pytest

from memtoll.analyzer.db.connect import sync
from memtoll.analyzer.db.sync import workers
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.store import Store
from tests.support.tapes import record, score

PRICES = Prices.from_options("1,2", None).dumps()
MEMORY = "The user takes their tea without sugar."
EXTRACTION = {"site": ("mem0.memory.main:Memory.add",), "reply": f'{{"facts": ["{MEMORY}"]}}'}


def calls(count, seed):
    """Each prompt holds the memory, which only an earlier extraction can show. Some messages recur."""
    rng = random.Random(seed)
    return [{"prompt": f"{MEMORY} {rng.randbytes(20).hex()}", "reply": str(n % 7)} for n in range(count)]


def tables(store):
    with duckdb.connect(store.database, read_only=True) as db:
        names = db.sql("SELECT table_name FROM duckdb_tables() WHERE table_name NOT LIKE 'step%'").fetchall()
        return {name: db.sql(f"FROM {name}").fetchall() for (name,) in names}


@pytest.fixture(scope="module")
def serial(tmp_path_factory):
    """A store, and its tables as one process makes them."""
    store = Store.at(tmp_path_factory.mktemp("workers"))
    record(store, "plain", calls(500, 1), prices=PRICES)
    record(store, "early", [EXTRACTION, *calls(500, 1)], prices=PRICES)
    record(store, "late", [*calls(210, 2), EXTRACTION, *calls(290, 3)], prices=PRICES)
    record(store, "damaged", calls(500, 4), prices=PRICES)
    (segment,) = store.segments("damaged")
    segment.path.write_bytes(segment.path.read_bytes()[: segment.size * 3 // 4])
    score(store, "plain", "none", {"a": 1})
    sync(store)
    with duckdb.connect(store.database, read_only=True) as db:
        injected = db.sql("SELECT run, count(*) FROM calls WHERE injected_tokens > 0 GROUP BY 1").fetchall()
    assert dict(injected) == {"early": 500, "late": 290}
    return store, tables(store)


@pytest.fixture
def started(monkeypatch):
    """Has even a small store read by two workers, and lists their processes."""
    processes, popen = [], subprocess.Popen

    def start(*arguments, **options):
        processes.append(popen(*arguments, **options))
        return processes[-1]

    monkeypatch.setattr(workers, "_BYTES_PER_WORKER", 1)
    monkeypatch.setattr(workers, "_cores", lambda: 2)
    monkeypatch.setattr(subprocess, "Popen", start)
    return processes


def test_segments_that_are_cut_into_parts_give_the_same_tables(serial, monkeypatch):
    store, expected = serial
    asked, checks, are_whole = [], [], workers.are_whole

    def in_this_process(reader, parts, count):
        asked.extend(parts)
        yield from map(reader.read, parts)

    monkeypatch.setattr(workers, "_BYTES_PER_WORKER", 1)
    monkeypatch.setattr(workers, "_cores", lambda: 7)
    monkeypatch.setattr(workers, "_read_in_workers", in_this_process)
    monkeypatch.setattr(workers, "are_whole", lambda parts: checks.append(are_whole(parts)) or checks[-1])
    sync(store, rebuild=True)
    assert tables(store) == expected
    assert sum(part.after_byte > 0 for part in asked) == 4
    assert checks.count(False) == 1  # only the run whose library shows late is read again


SCRIPT = """
import sys, threading
from memtoll.analyzer.db.connect import sync
from memtoll.analyzer.db.sync import parts, workers
from memtoll.proxy.store import Store
print("ran")
workers._BYTES_PER_WORKER, workers._cores = 1, lambda: 2
del parts.PartReader.read  # so that only workers can read
threading.Thread(target=sync, args=[Store.at(sys.argv[1])], kwargs={"rebuild": True}).start()
for thread in threading.enumerate()[1:]:
    thread.join()
"""


def test_workers_give_the_same_tables_to_a_thread_of_a_script_with_no_main_guard(serial, tmp_path):
    store, expected = serial
    (tmp_path / "script.py").write_text(SCRIPT)
    ran = subprocess.run([sys.executable, tmp_path / "script.py", store.root], capture_output=True, text=True)
    assert (ran.stdout, ran.stderr) == ("ran\n", "")
    assert tables(store) == expected


def test_a_dead_workers_segments_are_read_by_this_process(serial, started, monkeypatch):
    store, expected = serial
    send = workers.Connection.send

    def send_and_kill(connection, message):
        send(connection, message)
        if isinstance(message, workers.SegmentPart):
            started[0].kill()

    monkeypatch.setattr(workers.Connection, "send", send_and_kill)
    sync(store, rebuild=True)
    assert tables(store) == expected
    assert [process.returncode for process in started] == [-9, -9]


def test_ctrl_c_ends_the_workers(serial, started, monkeypatch):
    def interrupt(future):
        raise KeyboardInterrupt

    monkeypatch.setattr(workers.Future, "result", interrupt)
    with pytest.raises(KeyboardInterrupt):
        sync(serial[0], rebuild=True)
    assert [process.returncode for process in started] == [-9, -9]


def test_a_worker_ends_by_itself_when_its_parent_has_gone(started):
    with workers.ExitStack() as stack, workers._start_worker(stack):
        started[0].stdin.close()
        assert started[0].wait(60) == 0


def test_a_small_sync_starts_no_worker(store, monkeypatch):
    record(store, "r", calls(5, 1))
    monkeypatch.setattr(workers, "_start_worker", lambda workers: pytest.fail("a worker was started"))
    assert sync(store)
