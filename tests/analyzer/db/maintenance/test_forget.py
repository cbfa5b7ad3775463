import errno

import duckdb
import pytest
import zstandard
from click.testing import CliRunner

from memtoll.analyzer.cli import main
from memtoll.analyzer.db.connect import sync
from memtoll.proxy.store.records import RunStart
from memtoll.proxy.store.tombstones import write_tombstone
from memtoll.proxy.store.writer import Tape
from tests.support.proxying import run_starts
from tests.support.tapes import record, score

SECRET = "marmalade"


def forget(store, *arguments, answer=None):
    return CliRunner().invoke(main, ["forget", *arguments, "--store", str(store.root)], input=answer)


def runs(store):
    return {start.run for start in run_starts(store)}


def holders(store):
    """The files in which the secret can be read."""

    def content(path):
        if path.suffix == ".zst":
            return zstandard.ZstdDecompressor().decompressobj().decompress(path.read_bytes())
        return path.read_bytes()

    return {
        path.suffix for path in store.root.rglob("*") if path.is_file() and SECRET.encode() in content(path)
    }


def test_no_file_keeps_a_forgotten_runs_text_even_while_the_database_is_open(store):
    record(store, "kept", [{"prompt": "toast"}], arm="none")
    record(store, SECRET, [{"prompt": SECRET, "reply": SECRET, "task": SECRET}], arm="ace")
    score(store, SECRET, "ace", {SECRET: 1})
    sync(store)
    (folder := store.root / ".scratch-of-a-killed-command").mkdir()
    (folder / "output.log").write_text(SECRET)
    assert holders(store) == {".zst", ".duckdb", ".log"}
    with duckdb.connect(store.database, read_only=True):
        assert forget(store, SECRET, "--yes").exit_code == 0
    assert (holders(store), runs(store)) == (set(), {"kept"})
    sync(store)
    with duckdb.connect(store.database, read_only=True) as db:
        assert db.sql("SELECT text FROM messages ORDER BY 1").fetchall() == [("hi",), ("toast",)]


@pytest.mark.parametrize(("answer", "status"), [("y\n", 0), ("n\n", 1), ("\n", 1), ("", 1)])
def test_it_asks_first(store, answer, status):
    record(store, "r", [{}, {}])
    result = forget(store, "r", answer=answer)
    assert (result.exit_code, runs(store)) == (status, {"r"} if status else set())
    assert "r: calls 2" in result.stderr


def test_a_run_that_is_being_recorded_stays(store):
    with Tape(store, RunStart(run="r")) as tape:
        tape.begin()
        result = forget(store, "r", "--yes")
    assert (result.exit_code, runs(store)) == (1, {"r"})
    assert "is being recorded" in result.stderr


@pytest.mark.parametrize(
    ("start", "what"),
    [({"replay_of": "r"}, "responses of"), ({"uses": ("r",)}, "memory built by"), ({}, "responses of")],
)
def test_a_run_that_another_uses_goes_only_with_that_one(store, start, what):
    (call,) = record(store, "r", [{}])
    record(store, "user", [] if start else [{"origin": "coupled", "source": call.id}], **start)
    result = forget(store, "r", "--yes")
    assert (result.exit_code, runs(store)) == (1, {"r", "user"})
    assert f"'user' uses the {what} 'r'" in result.stderr
    assert (forget(store, "r", "user", "--yes").exit_code, runs(store)) == (0, set())


def test_an_unknown_run_gets_a_suggestion_and_nothing_goes(store):
    record(store, "pilot", [{}])
    result = forget(store, "pilot", "pilto", "--yes")
    assert (result.exit_code, runs(store)) == (2, {"pilot"})
    assert "Did you mean 'pilot'" in result.stderr


def test_forgetting_again_finishes_an_interrupted_removal(store):
    record(store, "r", [{}])
    (segment,) = store.segments()
    content = segment.path.read_bytes()
    forget(store, "r", "--yes")
    segment.path.write_bytes(content)
    assert (forget(store, "r", "--yes").exit_code, segment.path.exists()) == (0, False)
    assert "forgotten already" in forget(store, "r", "--yes").stderr


def test_a_run_can_be_forgotten_on_a_disk_that_it_has_filled(store, monkeypatch):
    record(store, "large", [{}])

    def write_if_there_is_room(*arguments):
        if any(store.tape.iterdir()):
            raise OSError(errno.ENOSPC, "No space left on device")
        write_tombstone(*arguments)

    monkeypatch.setattr("memtoll.analyzer.db.maintenance.forget.write_tombstone", write_if_there_is_room)
    assert forget(store, "large", "--yes").exit_code == 0
    assert (runs(store), len(store.forgotten())) == (set(), 1)
