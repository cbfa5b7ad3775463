"""A long-lived worker that takes its work from a queue works for whoever put each item there."""

from __future__ import annotations

import sys
from functools import wraps

from . import Guard
from .stack import CallContext, current, handed_over, in_worker, inherited

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# These queue their own work, whose context is carried in other ways, or what is no work at all.
_OWN_QUEUES = ("concurrent.", "multiprocessing.", "logging.", "urllib3.", "anyio.")
_QUEUE_MODULES = ("queue", "asyncio.queues", __name__)
_MOST_WAITING = 100_000  # bounds what is kept for a queue that is emptied behind its back
# A worker's loop takes its work at the top of its stack. Deeper down, a queue lends out clients or keys.
_DEEPEST_LOOP = 2


def patch_queue(module: Any) -> None:
    for name in ("Queue", "PriorityQueue", "LifoQueue"):
        _follow(getattr(module, name), "_put", "_get")
    if hasattr(module, "SimpleQueue"):  # it is written in C, so only a subclass can be changed
        module.SimpleQueue = type("SimpleQueue", (module.SimpleQueue,), {"__module__": module.__name__})
        _follow(module.SimpleQueue, "put", "get")
        _follow(module.SimpleQueue, "put_nowait", "get_nowait")


def patch_process_queues(module: Any) -> None:
    """Nothing says who sent an item from another process, so the work that follows belongs to no task."""

    def forgetting(get: Any) -> Any:
        @wraps(get)
        def forgetting_get(self: Any, *args: Any, **kwargs: Any) -> Any:
            with Guard("following a queue"):
                if in_worker() and _is_the_runners() and current().depth <= _DEEPEST_LOOP:
                    inherited.set(inherited.get().working_for(CallContext()))
            return get(self, *args, **kwargs)

        return forgetting_get

    module.Queue.get, module.SimpleQueue.get = (
        forgetting(module.Queue.get),
        forgetting(module.SimpleQueue.get),
    )


def _follow(queue_class: Any, put_name: str, get_name: str) -> None:
    put, get = getattr(queue_class, put_name), getattr(queue_class, get_name)
    is_finalizing = sys.is_finalizing  # a destructor may use a queue after this module's names have gone

    @wraps(put)
    def carrying_put(self: Any, item: Any, *args: Any, **kwargs: Any) -> None:
        if not is_finalizing():
            _note_sender(self, item)
        put(self, item, *args, **kwargs)

    @wraps(get)
    def carrying_get(self: Any, *args: Any, **kwargs: Any) -> Any:
        item = get(self, *args, **kwargs)
        if not is_finalizing():
            _take_from_sender(self, item)
        return item

    setattr(queue_class, put_name, carrying_put)
    setattr(queue_class, get_name, carrying_get)


def _note_sender(queue: Any, item: Any) -> None:
    with Guard("following a queue"):
        senders = vars(queue).setdefault("_memtoll_senders", {})
        if len(senders) < _MOST_WAITING and _is_the_runners():
            # The entry holds the item, so that its id stays its own.
            senders.setdefault(id(item), []).append((handed_over(), item))


def _take_from_sender(queue: Any, item: Any) -> None:
    with Guard("following a queue"):
        senders = vars(queue).get("_memtoll_senders", {})
        if waiting := senders.get(id(item)):
            sender, _ = waiting.pop(0)
            if not waiting:
                senders.pop(id(item), None)
            _work_for(sender)


def _is_the_runners() -> bool:
    """Whether the code that uses the queue is anything but the plumbing in `_OWN_QUEUES`."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__") in _QUEUE_MODULES:
        frame = frame.f_back
    return not f"{frame.f_globals.get('__name__')}.".startswith(_OWN_QUEUES)


def _work_for(sender: CallContext) -> None:
    own = inherited.get()
    if not in_worker() or sender.is_below(own):  # a result, on its way back to whoever asked for it
        return
    if current().depth <= _DEEPEST_LOOP or own.ids.get("task") not in (None, sender.ids.get("task")):
        inherited.set(own.working_for(sender))
