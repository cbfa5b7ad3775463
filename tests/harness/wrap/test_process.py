"""A wrapped command's processes: what passes through to them, and that none is left behind."""

import os
import pty
import select
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from memtoll.harness.wrap import run_wrapped
from memtoll.harness.wrap.process import require_program
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.server.config import ProxyConfig
from memtoll.proxy.server.start import start_proxy
from memtoll.proxy.store.records import Call, RunEnd
from tests.support.upstream import Upstream

# As much of memtoll as handles the command, so that it can be signalled and killed at little cost.
WRAPPER = """
import sys
from pathlib import Path
from memtoll.harness.wrap.process import KeptProcess
with KeptProcess(sys.argv[2:], Path(sys.argv[1]), foreground=True) as process, process.relaying_signals():
    print("wrapped", flush=True)
    while not process.ended_within(1):
        pass
sys.exit(process.end())
"""
# It leaves a grandchild in another session. Every process inherits stdout, so it ends when all are gone.
FAMILY = """
import os, time
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        print("started", flush=True)
        time.sleep(600)
    os._exit(0)
os.wait()
input()
"""
COUNTS_INTERRUPTS = """
import os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGUSR1])
print("started", os.isatty(0), flush=True)
print("read", input(), flush=True)
while signal.sigwait([signal.SIGINT, signal.SIGUSR1]) == signal.SIGINT:
    print("interrupt", flush=True)
sys.exit(7)
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a process adopt orphans")


def python(code):
    return [sys.executable, "-c", code]


def wrapped_command(scratch, command):
    scratch.mkdir(exist_ok=True)
    return [*python(WRAPPER), str(scratch), *command]


def start(tmp_path, command):
    """Returns once the wrapper is relaying and the command has printed its first line."""
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    process = subprocess.Popen(wrapped_command(tmp_path / "scratch", command), text=True, **pipes)
    assert {process.stdout.readline().split()[0] for _ in range(2)} == {"wrapped", "started"}
    return process


@pytest.fixture
def proxy(store):
    with Upstream() as upstream, start_proxy(ProxyConfig(store, upstream=upstream.base_url)) as running:
        yield running


@on_linux
@pytest.mark.parametrize(
    ("ending", "status"), [(None, 0), (signal.SIGTERM, 143), (signal.SIGHUP, 129), (signal.SIGKILL, -9)]
)
def test_no_descendant_outlives_the_command_or_memtoll(tmp_path, ending, status):
    if ending == signal.SIGHUP and signal.getsignal(ending) == signal.SIG_IGN:
        pytest.skip("running under nohup")
    with start(tmp_path, python(FAMILY)) as process:
        if ending:
            process.send_signal(ending)
        else:
            print(file=process.stdin, flush=True)
        assert process.stdout.read() == ""
        assert process.wait() == status
    assert (tmp_path / "scratch").exists() == (ending != signal.SIGKILL)


def test_an_interrupt_sent_to_memtoll_alone_reaches_the_command_behind_a_shell(tmp_path):
    with start(
        tmp_path, ["sh", "-c", '"$@"; echo went on', "sh", *python("print('started', flush=True); input()")]
    ) as process:
        process.send_signal(signal.SIGINT)
        assert (process.stdout.read(), process.wait()) == ("", 130)


def test_the_command_reads_the_terminal_and_gets_ctrl_c_once(tmp_path):
    terminal, inside = pty.openpty()
    command = wrapped_command(tmp_path, python(COUNTS_INTERRUPTS))
    login = "import os, sys; os.login_tty(int(sys.argv[1])); os.execv(sys.argv[2], sys.argv[2:])"
    process = subprocess.Popen([*python(login), str(inside), *command], pass_fds=[inside])
    seen = b""

    def expect(text):
        nonlocal seen
        while text not in seen:
            seen += os.read(terminal, 1024)

    expect(b"wrapped")
    expect(b"started True")
    os.write(terminal, b"typed\n")
    expect(b"read typed")
    os.write(terminal, b"\x03")
    expect(b"interrupt")
    process.send_signal(signal.SIGUSR1)  # relayed after any second interrupt would have been

    assert process.wait() == 7
    while select.select([terminal], [], [], 0)[0]:
        seen += os.read(terminal, 1024)
    assert seen.count(b"interrupt") == 1
    os.close(terminal)
    os.close(inside)


def test_a_descriptor_from_the_users_shell_stays_open(tmp_path):
    reader, writer = os.pipe()
    os.write(writer, b"ids")
    os.close(writer)
    command = wrapped_command(tmp_path, ["cat", f"/dev/fd/{reader}"])
    assert "ids" in subprocess.check_output(command, pass_fds=[reader], text=True)
    os.close(reader)


def test_files_stand_for_the_streams_and_tags_go_on_every_call(proxy, store, tmp_path):
    (tmp_path / "in").write_text("question")
    code = """
import os, sys, urllib.request
urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", b"{}")
print(input(), os.environ["EXTRA"], os.path.basename(os.getcwd()))
sys.exit("complaint")
"""
    files = {"stdin": tmp_path / "in", "stdout": tmp_path / "out", "log": tmp_path / "logs/log"}
    done = run_wrapped(python(code), proxy, cwd=tmp_path, env={"EXTRA": "x"}, tags={"task": "a/b,c"}, **files)

    assert (done.exit_status, done.journal.hooked, done.stopped, done.timed_out) == (1, True, False, False)
    assert (files["stdout"].read_text(), files["log"].read_text()) == (
        f"question x {tmp_path.name}\n",
        "complaint\n",
    )
    records = {type(record): record for record in store.records(proxy.run)}
    assert (records[Call].task, records[Call].site) == ("a/b,c", ("__main__:<module>",))
    assert records[RunEnd].exit_status == 1


def test_a_timeout_ends_the_command(proxy, tmp_path):
    done = run_wrapped(["sleep", "600"], proxy, log=tmp_path / "log", timeout=0.1)
    assert (done.exit_status, done.timed_out, done.stopped) == (143, True, False)


def test_a_command_that_ignores_the_request_to_stop_is_killed(proxy, tmp_path):
    stop, log = threading.Event(), tmp_path / "log"

    def stop_once_started():
        while not (log.exists() and log.read_text()):
            time.sleep(0.01)
        stop.set()

    threading.Thread(target=stop_once_started, daemon=True).start()
    done = run_wrapped(["sh", "-c", "trap '' TERM; echo started; sleep 600"], proxy, log=log, stop=stop)
    assert (done.exit_status, done.stopped) == (137, True)


def test_a_program_that_the_system_cannot_start_is_named(proxy, tmp_path):
    (tmp_path / "script").write_text("#!/no/such/interpreter\n")
    (tmp_path / "script").chmod(0o700)
    assert run_wrapped(["./script"], proxy, cwd=tmp_path, log=tmp_path / "log").exit_status == 126
    assert "Cannot run './script'" in (tmp_path / "log").read_text()


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ([], "after --"),
        (["no-such"], "PATH"),
        (["A=1", "sh"], "No shell"),
        ([Path(__file__).name], "interpreter"),
    ],
)
def test_a_command_that_cannot_start_is_refused_with_advice(command, advice):
    with pytest.raises(InputError, match=advice):
        require_program(command, Path(__file__).parent, os.environ)
