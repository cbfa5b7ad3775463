"""A command run by `keeper.py`, which ends its processes when it ends, when told to, or when we die."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from memtoll.harness.wrap import keeper
from memtoll.proxy.common.errors import InputError


def require_program(command: Sequence[str], cwd: str | Path | None, environment: Mapping[str, str]) -> None:
    """Refuse a command that cannot start, before anything is recorded for it."""
    if not command or not command[0]:
        raise InputError("There is no command to run. Put it after --, as in: -- python agent.py")
    if cwd is not None and not Path(cwd).is_dir():
        raise InputError(f"There is no folder {cwd} to run the command in. Check the path.")
    program = command[0]
    folders = [""] if os.sep in program else os.get_exec_path(environment)
    if any(shutil.which(Path(cwd or "", folder, program).absolute()) for folder in folders):
        return
    if Path(cwd or "", program).is_file():
        advice = "Put its interpreter before it, or make it executable and give its path."
    elif "=" in program or " " in program:
        advice = "No shell reads the command: give each word apart, and set variables before `memtoll`."
    else:
        advice = "Check its name and PATH."
    raise InputError(f"There is no program {program!r} to run. {advice}")


def _inherited_descriptors() -> list[int]:
    """What our own shell opened for us, as for `<(sort ids)`."""
    found = []
    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):
            if descriptor > 2 and os.get_inheritable(descriptor):
                found.append(descriptor)
    return found


class KeptProcess:
    """A foreground command shares our terminal. Any other has its own session, out of Ctrl-C's reach."""

    def __init__(self, command: Sequence[str], scratch: Path, *, foreground: bool, **options: Any) -> None:
        self.interrupted = False
        """Whether we passed on a signal that asks a program to end."""
        reader, writer = os.pipe()
        self._control = os.fdopen(writer, "wb", buffering=0)
        try:
            self._keeper = subprocess.Popen(
                [sys.executable, "-I", "-S", keeper.__file__, str(reader), scratch, *command],
                pass_fds=[reader, *(_inherited_descriptors() if foreground else ())],
                start_new_session=not foreground,
                **options,
            )
        finally:
            os.close(reader)

    def ended_within(self, seconds: float) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self._keeper.wait(seconds)
        return self._keeper.returncode is not None

    def end(self) -> int:
        """Stop whatever still runs, and give the command's exit status."""
        self._control.close()
        status = self._keeper.wait()
        return status if status >= 0 else 128 - status

    @contextmanager
    def relaying_signals(self) -> Iterator[None]:
        """Our signals are the command's to handle. Only the main thread can arrange that."""
        is_main = threading.current_thread() is threading.main_thread()
        earlier = {
            number: signal.signal(number, self._relay) for number in keeper.signals_to_relay() if is_main
        }
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

    def _relay(self, number: int, frame: object) -> None:
        self.interrupted |= number in keeper.ENDING_SIGNALS
        with suppress(OSError, ValueError):  # the keeper has ended, or is ending
            self._control.write(bytes([number]))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.end()
