"""Putting calls on the tape, also when the tape fails.

Invariant: a record that could not be written stays in memory until it is. Meanwhile no new call is taken.
"""

import tempfile
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress

from memtoll.proxy.common.errors import MemtollError, TapeError
from memtoll.proxy.common.text import counted
from memtoll.proxy.server.refusal import Notices, Refusal
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import Call
from memtoll.proxy.store.writer import Tape

_LONGEST_PAUSE_S = 30.0


class Recorder:
    def __init__(self, tape: Tape, notify: Notices, on_call: Callable[[Call], None] | None) -> None:
        self.tape = tape
        self.calls_by_run: Counter[str] = Counter()
        self._notify = notify
        self._on_call = on_call
        self._backlog: deque[Call] = deque()
        self._problem = ""
        self._failed_at = 0.0
        self._retry_at = 0.0

    def require_working(self) -> None:
        if self._backlog:
            raise Refusal(
                424,  # clients retry 507, as they do any 5xx
                "tape_failed",
                "The tape cannot be written, so calls are refused. Free some space or repair the folder.",
                detail=f"{self._problem} Until then, new calls are refused and paid ones are kept in memory.",
                halts=True,
            )

    def write(self, call: Call) -> None:
        """Return only once the call is on the tape. Otherwise keep it for later, and refuse."""
        self._backlog.append(call)
        if len(self._backlog) == 1:
            self._flush()
            if self._backlog:
                self._failed_at = time.monotonic()
                self._notify(f"{self._problem} Trying a new segment.")
                self._reopen()
        self.calls_by_run[call.run] += 1
        if self._on_call is not None:
            self._on_call(call)
        self.require_working()

    def retry(self) -> None:
        """Try the backlog again, less often as the fault lasts: each try may leave a stub of a segment."""
        now = time.monotonic()
        if self._backlog and now >= self._retry_at:
            self._retry_at = now + min((now - self._failed_at) / 4, _LONGEST_PAUSE_S)
            self._reopen()

    def _reopen(self) -> None:
        with suppress(MemtollError):
            self.tape.store.create()
        self._flush()
        if not self._backlog:
            self._notify("The tape is being written again.")

    def _flush(self) -> None:
        try:
            while self._backlog:
                self.tape.append(self._backlog[0])
                self._backlog.popleft()
        except TapeError as error:
            self._problem = str(error)

    def finish(self) -> int:
        """Try once more, and then in a temporary store. Return how many calls did not reach this one."""
        if self._backlog:
            self._reopen()
        if self._backlog:
            try:
                rescue = Store.at(tempfile.mkdtemp(prefix="memtoll-rescue-"))
                with Tape(rescue, self.tape.start) as tape:
                    for call in self._backlog:
                        tape.append(call)
                self._notify(f"Calls that the tape did not take are safe. Run: memtoll merge {rescue.root}")
            except (MemtollError, OSError):
                self._notify(
                    f"Lost {counted(len(self._backlog), 'call')} that could not be written anywhere."
                )
        return len(self._backlog)
