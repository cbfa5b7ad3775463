"""`memtoll view` as a process of its own, beside other users of the store."""

import os
import signal
import socket
import subprocess
import sys

import duckdb
from click.testing import CliRunner

from memtoll.analyzer.cli import main
from memtoll.analyzer.db.connect import sync
from memtoll.analyzer.db.maintenance.forget import forget
from tests.support.tapes import record
from tests.support.viewer import fetch, viewing


def files_of(store):
    return {path: path.stat().st_mtime_ns for path in store.root.rglob("*")}


def test_it_starts_beside_a_writer_holds_nothing_up_and_ends_on_ctrl_c(store, tmp_path):
    record(store, "first", [{"prompt": "a secret"}])
    sync(store)
    (scratch := tmp_path / "scratch").mkdir()
    command = [sys.executable, "-m", "memtoll.harness", "view", "--no-open", "--store", store.root]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with store.lock("sync"), duckdb.connect(store.database):
        before = files_of(store)
        viewer = subprocess.Popen(command, env=os.environ | {"TMPDIR": str(scratch)}, **pipes)
        url = viewer.stdout.readline().strip()
        after = files_of(store)
    with viewer:
        try:
            assert url.startswith("http://127.0.0.1:") and before == after
            assert "a secret" in fetch(url, "/calls")[1]
            assert not [path for path in scratch.rglob("*") if path.is_file()]

            record(store, "second", [{"prompt": "later"}])
            assert sync(store)  # false if anything holds the database
            forget(store, ["first"])
            for _ in range(10):  # a page waits only a few seconds for what is new
                if "later" in (page := fetch(url, "/calls")[1]):
                    break
            assert "later" in page and "a secret" not in page
        finally:
            viewer.send_signal(signal.SIGINT)
            out, errors = viewer.communicate(timeout=30)
    assert (viewer.returncode, out) == (0, "") and "Traceback" not in errors
    assert not list(scratch.iterdir())


def test_an_empty_store_with_a_damaged_database_has_every_page(store):
    store.create()
    store.database.write_bytes(b"not a database" * 1000)
    with viewing(store) as url:
        pages = [fetch(url, path) for path in ("/", "/calls", "/owners", "/report", "/entries")]
    assert [(status, 'class="empty"' in text) for status, text, _ in pages] == [(200, True)] * 5


def test_a_missing_store_and_a_busy_port_are_named(tmp_path, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    missing = CliRunner().invoke(main, ["view", "--store", str(tmp_path / "none")])
    assert missing.exit_code == 2 and "There is no store at" in missing.output
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        busy = CliRunner().invoke(main, ["view", "--store", str(tmp_path), "--port", port])
    assert busy.exit_code == 1 and f"Port {port} is in use" in busy.output
