"""The time on a tape, which orders its records and so must never go back, whatever the system's clock does.

Invariants:
- Within a process, `now` never decreases.
- A writer's times come after all that its store held when it began: if the clock is behind, it adds
  the difference to each.
- A segment's file is never older than its records, so only files from the future need be read for that.
"""

import threading
import time

FILE_TIME_ERROR_S = 0.02
"""A file's time comes from a coarser clock than ours."""

_lock = threading.Lock()
_epoch = float("-inf")  # the time at which the monotonic clock read 0


def now() -> float:
    """The system's time; but after that has been set back, the time as if it had not."""
    global _epoch
    with _lock:
        wall, elapsed = time.time(), time.monotonic()
        _epoch = max(_epoch, wall - elapsed)
        return _epoch + elapsed
