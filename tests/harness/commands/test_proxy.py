import http.client
import itertools
import json
import os
import pty
import random
import re
import select
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import duckdb
import pytest
from click.testing import CliRunner

from memtoll.harness.cli import main
from tests.conftest import SCRIPTS
from tests.support.proxying import KEY, begin, calls_in, everything_in, finish, prompt, send
from tests.support.upstream import Reply, Upstream, model_reply

# Twenty starts of Python would be most of the test's time, so each proxy is a fork of one that has imported.
FORKING = """
import os, sys
import memtoll.harness.commands.proxy
from memtoll.harness.cli import main
for _ in sys.stdin:
    if (child := os.fork()) == 0:
        print(os.getpid(), flush=True)
        main(sys.argv[1:])
    os.waitpid(child, 0)
"""


@pytest.fixture
def upstream():
    with Upstream() as server:
        yield server


def read_port(process):
    line = process.stdout.readline()
    process.port = int(re.fullmatch(r"export OPENAI_BASE_URL=http://127\.0\.0\.1:(\d+)/v1\n", line)[1])


@contextmanager
def running(store, *arguments, stderr=subprocess.PIPE):
    command = [SCRIPTS / "memtoll", "proxy", "--store", store.root, "--port", "0", *arguments]
    env = {**os.environ, "TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True, env=env) as process:
        try:
            read_port(process)
            yield process
        finally:
            process.kill()


def test_a_signal_drains_then_syncs_and_prints_a_summary(store, upstream):
    release = threading.Event()
    upstream.answer = lambda request: release.wait(60) and "late"
    with running(store, "--upstream", upstream.base_url, "--run", "r", "--price", "1000,1000") as proxy:
        connection = begin(proxy, purpose="reflection")
        upstream.wait_for(1)
        proxy.send_signal(signal.SIGTERM)
        assert any("1 call in flight" in line for line in proxy.stderr)
        release.set()
        assert finish(connection).text == "late"
        assert proxy.wait() == 0
        assert re.search(
            r"Recorded 1 call in run r\..*reflection +1 +0 +100 +10 +\$0.1100", proxy.stdout.read(), re.S
        )
    with duckdb.connect(store.database, read_only=True) as db:
        assert db.sql("SELECT run, purpose FROM calls").fetchall() == [("r", "reflection")]


def test_a_terminal_shows_live_totals_and_a_second_ctrl_c_stops_at_once(store, upstream):
    release, (terminal, inside), screen = threading.Event(), pty.openpty(), bytearray()

    def wait_for(pattern):
        while not re.search(pattern, screen):
            assert select.select([terminal], [], [], 60)[0]
            screen.extend(os.read(terminal, 4096))

    with running(store, "--upstream", upstream.base_url, "--drain", "600", stderr=inside) as proxy:
        send(proxy, purpose="[bold]curation")
        wait_for(rb"\[bold\]curation +1 +0 +100 +10 +unknown")
        upstream.answer = lambda request: release.wait(60) and "late"
        connection = begin(proxy)
        upstream.wait_for(2)
        proxy.send_signal(signal.SIGINT)
        wait_for(b"again to stop now")
        proxy.send_signal(signal.SIGINT)
        assert finish(connection).status == 503
    release.set()
    os.close(terminal)
    os.close(inside)
    assert calls_in(store)[1].fault == "shutdown"


def test_twenty_kills_under_load_lose_no_completed_call_and_leak_no_key(store, upstream, tmp_path, memtoll):
    refusal = Reply({"error": {"message": f"Incorrect key {KEY}"}}, 401)
    upstream.answer = lambda request: refusal if b"wrong" in request.body else model_reply(request)
    numbers, completed, draw = itertools.count(), set(), random.Random(0)

    def load(proxy, progress):
        with suppress(OSError, http.client.HTTPException):
            for number in numbers:
                asked = prompt("wrong" if number % 7 == 0 else "hello " * 500, stream=number % 2 == 0)
                connection = begin(proxy, asked, headers={"Authorization": f"Bearer {KEY}"}, task=number)
                response = connection.getresponse()
                if response.headers["Content-Type"] == "text/event-stream":  # an SDK stops at this line
                    whole = any(line.startswith(b"data: [DONE]") for line in response)
                else:
                    whole = bool(response.read())
                connection.close()
                if whole:
                    completed.add(str(number))
                    progress.release()

    arguments = ["proxy", "--store", store.root, "--port", "0", "--run", "r", "--upstream", upstream.base_url]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        (tmp_path / "log").open("w") as log,
        subprocess.Popen([sys.executable, "-c", FORKING, *arguments], stderr=log, **pipes) as parent,
        ThreadPoolExecutor(8) as pool,
    ):
        for _ in range(20):
            print(file=parent.stdin, flush=True)
            child, progress = int(parent.stdout.readline()), threading.Semaphore(0)
            try:
                read_port(parent)
                clients = [pool.submit(load, parent, progress) for _ in range(8)]
                assert all(progress.acquire(timeout=60) for _ in range(draw.randint(10, 30)))
            finally:
                os.kill(child, signal.SIGKILL)
            for client in clients:
                client.result()
    rows = json.loads(memtoll("sql", "SELECT task FROM calls", "--format", "json").stdout)
    assert len(completed) >= 200 and completed <= {row["task"] for row in rows}
    assert KEY.encode() not in everything_in(store) + (tmp_path / "log").read_bytes()
    assert b"Incorrect key [redacted]" in everything_in(store)
    with duckdb.connect(store.database, read_only=True) as db:
        for (table,) in db.sql("SELECT table_name FROM duckdb_tables()").fetchall():
            assert KEY not in repr(db.sql(f"SELECT t::VARCHAR FROM {table} AS t").fetchall())


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("", "See --upstream, --replay"),
        ("--upstream localhost:{port}/v1", "http:// or https://"),
        ("--upstream http://127.0.0.1:99999", "http:// or https://"),
        ("--upstream {url} --port {port}", "already in use"),
        ("--upstream {url} --rules missing.toml", "missing.toml"),
        ("--upstream {url} --factor budget", "NAME=VALUE"),
        ("--upstream {url} --trial 0", "count from 1"),
        ("--upstream {url} --max-spend nan", "--max-spend"),
        ("--upstream {url} --capture =x", "host to capture"),
        ("--upstream {url} --host 0.0.0.0", "MEMTOLL_TOKEN"),
        ("--replay nothing", "holds no runs"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(store, upstream, arguments, said):
    words = arguments.format(url=upstream.base_url, port=upstream.port).split()
    result = CliRunner().invoke(main, ["proxy", "--store", str(store.root), "--port", "0", *words])
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert said in result.stderr and not store.root.exists()


def test_an_upstream_that_is_the_proxy_itself_is_refused(store):
    with socket.socket() as held:
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind(("127.0.0.1", 0))  # bound but not listening, so the port is kept for the proxy
        port = str(held.getsockname()[1])
        arguments = [
            "proxy",
            "--store",
            str(store.root),
            "--port",
            port,
            "--upstream",
            f"http://127.0.0.1:{port}/v1",
        ]
        result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 2 and "this proxy itself" in result.stderr
