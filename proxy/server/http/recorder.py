"""Putting calls on the tape, also when the tape fails.

Invariant: a record that could not be written is kept, in memory and in a temporary store, until it is.
Meanwhile no new call is taken.
"""

import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress

from memtoll.proxy.common.errors import MemtollError, TapeError
from memtoll.proxy.common.text import counted
from memtoll.proxy.server.refusal import TAPE_FAILED, Notices, Refusal
from memtoll.proxy.store.records import Call
from memtoll.proxy.store.rescue import discard_rescue, open_rescue
from memtoll.proxy.store.writer import Tape

_LONGEST_PAUSE_S = 30.0


class Recorder:
    def __init__(self, tape: Tape, notify: Notices, on_call: Callable[[Call], None] | None) -> None:
        self.tape = tape
        self.calls_by_run: Counter[str] = Counter()
        self.held = self.dropped = 0
        """Calls that the spend cap held, and those of them whose client gave up."""
        self.removals = 0
        """Calls that memory was taken out of."""
        self._notify = notify
        self._on_call = on_call
        self._backlog: deque[Call] = deque()
        self._rescue: Tape | None = None
        self._rescued: set[str] = set()
        self._problem = ""
        self._failed_at = 0.0
        self._retry_at = 0.0

    def require_working(self) -> None:
        if self._backlog:
            raise Refusal(
                424,  # clients retry 507, as they do any 5xx
                TAPE_FAILED,
                "The tape cannot be written, so calls are refused. Free some space or repair the folder.",
                detail=f"{self._problem} Until then, new calls are refused and paid ones are kept aside.",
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
        if self._backlog:
            self._rescue_backlog()
        self.calls_by_run[call.run] += 1
        self.removals += call.removed is not None
        if call.held_s:
            self.held += 1
            self.dropped += call.was_dropped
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
            if self._rescue:
                discard_rescue(self._rescue)
                self._rescue, self._rescued = None, set()

    def _rescue_backlog(self) -> None:
        with suppress(MemtollError, OSError):
            self._rescue = self._rescue or open_rescue(self.tape)
            for call in self._backlog:
                if call.id not in self._rescued:
                    self._rescue.append(call)
                    self._rescued.add(call.id)

    def _flush(self) -> None:
        try:
            while self._backlog:
                self.tape.append(self._backlog[0])
                self._backlog.popleft()
        except TapeError as error:
            self._problem = str(error)

    def finish(self) -> int:
        """Try once more. Return how many calls did not reach the store."""
        if self._backlog:
            self._reopen()
        if self._backlog:
            self._rescue_backlog()
        if self._rescue:
            self._rescue.close()
        lost = sum(call.id not in self._rescued for call in self._backlog)
        if lost:
            self._notify(f"Lost {counted(lost, 'call')} that could not be written anywhere.")
        if self._rescue and lost < len(self._backlog):
            self._notify(
                "Calls that the tape did not take are safe, and the store's next recording takes them back. "
                f"To do it sooner, run: memtoll merge {self._rescue.store.root}"
            )
        return len(self._backlog)
