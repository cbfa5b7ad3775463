"""The proxy's own "no", and its messages to whoever runs it."""

import re
import sys
import time
from collections.abc import Callable

from memtoll.proxy.common.text import printable

# Some runners retry any error whose text holds one of these, for minutes and without a pause.
_RETRY_WORDS = re.compile(r"5(?=03)|con(?=nection)|time(?=out)", re.IGNORECASE)
_REPEAT_AFTER_S = 10.0
_REMEMBERED = 256


class Refusal(Exception):
    """A call that the proxy answers itself. Unless the status is 5xx, no client should try it again."""

    def __init__(
        self, status: int, code: str, message: str, *, detail: str | None = None, halts: bool = False
    ) -> None:
        """`detail` replaces `message` on the terminal. `halts` means that the run cannot go on as it is."""
        super().__init__(message)
        self.status = status
        self.code = code
        self.message = message if status >= 500 else _RETRY_WORDS.sub(r"\g<0>-", message)
        self.detail = detail or message
        self.halts = halts


def print_notice(message: str) -> None:
    print(f"memtoll: {printable(message)}", file=sys.stderr, flush=True)


class Notices:
    """Passes messages on, but not one that it passed on a moment ago: faults come in floods."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show
        self._shown: dict[str, float] = {}

    def __call__(self, message: str) -> None:
        now = time.monotonic()
        if message in self._shown and now - self._shown[message] < _REPEAT_AFTER_S:
            return
        if len(self._shown) >= _REMEMBERED:
            self._shown.clear()
        self._shown[message] = now
        try:
            self._show(message)
        except OSError:  # a closed terminal or a full log must not cost a call
            return
