"""The calls that the proxy refuses, and its notices to whoever runs it."""

import re
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress

from memtoll.proxy.common.errors import Notice, Spelling, as_flag
from memtoll.proxy.common.text import printable
from memtoll.proxy.wire.cache import Cache

# Some runners retry any error whose text holds one of these, for minutes and without a pause.
_RETRY_WORDS = re.compile(r"503|connection|timeout", re.IGNORECASE)
TAPE_FAILED = "tape_failed"
"""The code of the refusal, and of the halt, when the store cannot be written."""
_REPEAT_AFTER_S = 10.0
_SEE_OUTPUT = "This call is refused. memtoll's own output says why, and what to do."


class Refusal(Exception):
    """A call that the proxy answers itself. Unless the status is 5xx, no client should try it again."""

    def __init__(
        self,
        status: int,
        code: str,
        message: str,
        *settings: str,
        detail: str | None = None,
        halts: bool = False,
    ) -> None:
        """`detail` replaces `message` on the terminal. `halts` means that the run cannot go on as it is."""
        super().__init__(message)
        self.status = status
        self.code = code
        self.halts = halts
        self.notice = Notice(detail or message, settings, code)
        if status < 500 and _RETRY_WORDS.search(message):  # in a name that it quotes
            message = _SEE_OUTPUT
        self._told = Notice(message, settings)
        self.spell_setting: Spelling = as_flag

    @property
    def message(self) -> str:
        """What the client is told."""
        return self._told.worded(self.spell_setting)


def own_fault(error: Exception) -> str:
    """Where memtoll failed. The error's text is left out, since it might hold a key."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"A fault in memtoll itself: {type(error).__name__} in {place.name}, line {place.lineno}."


def print_notice(notice: Notice) -> None:
    print(f"memtoll: {printable(notice.worded(as_flag))}", file=sys.stderr, flush=True)


class Notices:
    """Passes notices on, unless they were just shown, and remembers the first that halts the run."""

    def __init__(self, show: Callable[[Notice], None]) -> None:
        self._show = show
        self._quiet_until: Cache[Notice, float] = Cache(512)
        self.halted = threading.Event()
        self.first_halt: Notice | None = None
        self.halt_codes: set[str | None] = set()

    def __call__(self, message: Notice | str) -> None:
        notice = Notice(message) if isinstance(message, str) else message
        if (now := time.monotonic()) >= (self._quiet_until.get(notice) or 0):
            self._quiet_until.put(notice, now + _REPEAT_AFTER_S)
            with suppress(OSError):  # a closed terminal or a full log must not cost a call
                self._show(notice)

    def halt(self, notice: Notice) -> None:
        """The run cannot go on as it is. Whoever drives the run decides what to do about that."""
        self(notice)
        self.first_halt = self.first_halt or notice
        self.halt_codes.add(notice.code)
        self.halted.set()


def unpriced(model: str | None, *, is_deferred: bool) -> Refusal:
    """For a call whose cost the spend cap cannot know."""
    if is_deferred:
        problem = (
            "A batch or a tuning job is billed later, so the spend cap cannot hold. Send it with no cap."
        )
        return Refusal(402, "unpriced_model", problem, "max_spend", halts=True)
    name = f"The model {model[:100]!r}" if model else "A request that names no model"
    problem = "has no price, so the spend cap cannot hold. Give it one, in USD per million tokens."
    return Refusal(
        402,
        "unpriced_model",
        f"This model {problem}",
        "price",
        "prices",
        detail=f"{name} {problem}",
        halts=True,
    )
