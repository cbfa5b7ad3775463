"""Stopping in good order on a signal, for every command that has calls in flight."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class StopRequest:
    signal: int = 0
    """The first that came, if any has."""


@contextmanager
def stop_signals(first: Callable[[], object], again: Callable[[], object]) -> Iterator[StopRequest]:
    """Call `first` on Ctrl-C, SIGTERM or a hang-up, and `again` on each later Ctrl-C or SIGTERM.

    Only the main thread can arrange that. A signal that reaches another thread is handled when the main
    thread next runs, so it must not block for long.
    """
    request = StopRequest()

    def handle(number: int, frame: object) -> None:
        if not request.signal:
            request.signal = number
            first()
        elif number != signal.SIGHUP:  # a terminal that closes sends several
            again()

    wanted = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
    is_main = threading.current_thread() is threading.main_thread()
    earlier = {
        number: signal.signal(number, handle)
        for number in wanted
        if is_main and signal.getsignal(number) != signal.SIG_IGN  # as `nohup` asks
    }
    try:
        yield request
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
