"""The program that stands between memtoll and a command, and leaves none of the command's processes behind.

    python keeper.py DESCRIPTOR SCRATCH COMMAND...

Each byte read from DESCRIPTOR is a signal that memtoll received. Its end means "stop", so the command also
stops when memtoll is killed. It exits as a shell would: with the command's status, or 128 + its signal.
It uses only the standard library, to start quickly.
"""

import ctypes
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
GRACE_S = 5.0
"""How long a process has between SIGTERM and SIGKILL."""
_POLL_S = 0.02
_PR_SET_CHILD_SUBREAPER = 36
_CANNOT_EXECUTE = 126


def signals_to_relay() -> list[signal.Signals]:
    """`nohup` asks that a hang-up be ignored, by the command too."""
    relayed = [*ENDING_SIGNALS, signal.SIGUSR1, signal.SIGUSR2]
    return [each for each in relayed if each != signal.SIGHUP or signal.getsignal(each) != signal.SIG_IGN]


def _adopt_orphans() -> bool:
    """On Linux, a descendant whose parent ends becomes our child, even one that left the session."""
    return sys.platform == "linux" and not ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _parents() -> dict[int, int]:
    """Every living process and its parent."""
    rows: list[list[bytes]] = []
    if sys.platform == "linux":
        for pid in filter(bytes.isdigit, os.listdir(b"/proc")):
            with suppress(OSError), open(b"/proc/%s/stat" % pid, "rb") as stat:
                rows.append([pid, *stat.read().rpartition(b")")[2].split()[:2]])
    else:
        with subprocess.Popen(["ps", "-A", "-o", "pid=,state=,ppid="], stdout=subprocess.PIPE) as listing:
            rows = [line.split() for line in listing.communicate()[0].splitlines()]
        rows = [row for row in rows if int(row[0]) != listing.pid]
    return {int(row[0]): int(row[2]) for row in rows if len(row) == 3 and not row[1].startswith(b"Z")}


def _send(pids: Iterable[int], number: int) -> set[int]:
    """The processes that could be signalled."""
    reached = set()
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)
            reached.add(pid)
    return reached


class _Keeper:
    def __init__(self, command: list[str]) -> None:
        self._adopts = _adopt_orphans()
        self._known: set[int] = set()
        self._received: Counter[int] = Counter()
        self._status: int | None = None
        self._wake, wake_writer = os.pipe()
        os.set_blocking(wake_writer, False)
        signal.set_wakeup_fd(wake_writer)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for relayed in signals_to_relay():
            signal.signal(relayed, lambda number, _: self._received.update([number]))
        self._command = subprocess.Popen(command, close_fds=False)

    def watch(self, control: int) -> None:
        """Return when the command ends, or when memtoll wants it ended."""
        while self._status is None:
            ready, _, _ = select.select([control, self._wake], [], [], None if self._adopts else 1.0)
            if self._wake in ready:
                os.read(self._wake, 4096)
            if control in ready:
                if not (signal_byte := os.read(control, 1)):
                    return
                self._relay(signal_byte[0])
            if not self._adopts:
                self._descendants()  # note them while their parents live
            self._reap()

    def _relay(self, number: int) -> None:
        """A terminal signals the whole process group. If we got the signal too, so did the command."""
        time.sleep(_POLL_S)
        if self._received[number]:
            self._received[number] -= 1
        elif number == signal.SIGINT:  # a shell that runs a script waits for its children to get this one
            _send(self._descendants(), number)
        else:
            _send([self._command.pid], number)

    def end_all(self) -> int:
        deadline = time.monotonic() + GRACE_S
        asked: set[int] = set()
        while alive := _send(self._descendants(), 0):
            if time.monotonic() > deadline:
                _send(alive, signal.SIGKILL)
            _send(_send(alive - asked, signal.SIGTERM), signal.SIGCONT)
            asked |= alive
            time.sleep(_POLL_S)
        self._reap()
        status = self._command.wait() if self._status is None else self._status
        return status if status >= 0 else 128 - status

    def _descendants(self) -> set[int]:
        parents = _parents()
        family = (self._known & parents.keys()) | {os.getpid()}
        while children := {pid for pid, parent in parents.items() if parent in family} - family:
            family |= children
        self._known = family - {os.getpid()}
        return self._known

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._command.pid:
                    self._status = os.waitstatus_to_exitcode(ended[1])


def main(control: int, scratch: str, command: list[str]) -> int:
    """`scratch` is a folder to remove if memtoll is no longer there to do so."""
    memtoll = os.getppid()
    os.set_inheritable(control, False)
    try:
        keeper = _Keeper(command)
    except OSError as error:
        print(f"Error: Cannot run {command[0]!r}: {error.strerror}. Check its first line.", file=sys.stderr)
        return _CANNOT_EXECUTE
    try:
        keeper.watch(control)
    finally:
        status = keeper.end_all()
    if os.getppid() != memtoll:
        shutil.rmtree(scratch, ignore_errors=True)
    return status


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2], sys.argv[3:]))
