"""Where a call comes from: the frames that led to it, and the ids that they hold."""

from __future__ import annotations

import os
import sys
from contextvars import ContextVar
from itertools import count

from . import Guard
from .settings import settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, FrameType
    from typing import Any

ORIGIN_VARIABLE = "MEMTOLL_HOOK_ORIGIN"
_MAX_FRAMES = 120  # more than the site header holds; it bounds a chain of tasks that each start the next
_MAX_DESCRIBED = 10_000  # agents compile code as they go
_CONTROLS = dict.fromkeys([*range(32), 127, *range(0xD800, 0xE000)], " ")
# These lie between the runner's code and the socket, and say nothing about why a call was made.
_PLUMBING = tuple(
    f"{package}."
    for packages in (
        (__package__, "runpy", "importlib", "_frozen_importlib", "_frozen_importlib_external", "contextlib"),
        ("threading", "queue", "concurrent", "multiprocessing", "subprocess", "asyncio", "anyio", "uvloop"),
        ("httpx", "httpx2", "httpx_aiohttp", "requests", "aiohttp", "urllib", "tenacity", "backoff"),
        ("openai", "anthropic", "google.genai", "volcenginesdkarkruntime"),
    )
    for package in packages
)
_ID_KINDS = ("task", "owner", "thread", "user")
# Whoever hands work over through one of these waits for it.
_WAITING = frozenset(
    ("to_thread", "gather", "wait_for", "run", "run_until_complete", "map", "starmap", "apply")
)
_UNNAMED_WORKER = "?"
_MAX_HANDOVERS = 30


class CallContext:
    """Do not change one that has been shared."""

    def __init__(self, frames: tuple[str, ...] = (), ids: dict[str, str] | None = None) -> None:
        self.frames = frames
        """`module:qualified.name`, innermost first."""
        self.ids = ids or {}
        """By kind: the task and the owner that rules name, and the thread and the user that a library has."""
        self.depth = 0
        """How many of the frames are this thread's or asyncio task's own."""
        self.handovers: tuple[int, ...] = ()
        """A number for each thread, asyncio task and pool that the work has passed to."""
        self.worker: str | None = None
        """The frame at which work began that the runner handed over and did not wait for."""
        self.is_queued = False
        """The work came through a queue."""

    def working_for(self, sender: CallContext) -> CallContext:
        """This worker's context once it has taken an item that `sender` put in a queue."""
        taken = CallContext(sender.frames, sender.ids)
        taken.handovers, taken.worker, taken.is_queued = self.handovers, sender.worker, True
        return taken

    def is_below(self, other: CallContext) -> bool:
        """For work that is being handed over: whether it comes from work that `other` started."""
        return bool(other.handovers) and other.handovers[-1] in self.handovers[:-2]

    def dumps(self) -> str:
        return "\n".join([" ".join(self.frames), *(self.ids.get(kind, "") for kind in _ID_KINDS)])

    @classmethod
    def loads(cls, text: str) -> CallContext:
        frames, *ids = text.split("\n")
        return cls(tuple(frames.split()), {kind: value for kind, value in zip(_ID_KINDS, ids) if value})


_PARENT_PROCESS = CallContext.loads(os.environ.get(ORIGIN_VARIABLE, ""))
inherited: ContextVar[CallContext] = ContextVar("memtoll_origin", default=_PARENT_PROCESS)
"""The context of whatever handed this thread, asyncio task or process its work."""
_handover_numbers = count()


class Carried:
    """A function that runs elsewhere, with the context of the code that sent it. It can be pickled."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._caller = handed_over()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        token = inherited.set(self._caller)
        try:
            return self._function(*args, **kwargs)
        finally:
            inherited.reset(token)


def in_worker() -> bool:
    return inherited.get() is not _PARENT_PROCESS


def current() -> CallContext:
    """The caller's stack and ids. A fault here costs a tag, never the call."""
    outer = inherited.get()
    frames: list[str] = []
    ids: dict[str, str] = {}
    with Guard("reading the stack"):
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and not _is_handover(frame, outer):
            name, id_locals, _ = _describe(frame)
            if name:
                frames.append(name)
            for kind, local in id_locals:
                if kind not in ids and (value := _id_in(frame, kind, local)):
                    ids[kind] = value
            frame = frame.f_back
    context = CallContext(tuple(dict.fromkeys([*frames, *outer.frames]))[:_MAX_FRAMES], {**outer.ids, **ids})
    context.depth, context.handovers, context.is_queued = len(frames), outer.handovers, outer.is_queued
    context.worker = (frames[-1] if frames else None) if outer.worker == _UNNAMED_WORKER else outer.worker
    return context


def handed_over() -> CallContext:
    """The context for work that the caller is giving to another thread, asyncio task or process."""
    context = current()
    context.handovers = (*context.handovers[-_MAX_HANDOVERS:], next(_handover_numbers))
    with Guard("reading the stack"):
        if context.depth and _leaves_work_behind():
            context.worker = _UNNAMED_WORKER  # its first frame will name it
    return context


def _leaves_work_behind() -> bool:
    """Whether the runner's own code hands this work over, and may go on. Libraries wait for theirs."""
    frame = sys._getframe(1)
    while frame.f_back and _describe(frame)[0] is None:
        if frame.f_code.co_name in _WAITING:
            return False
        frame = frame.f_back
    return "-packages" not in frame.f_code.co_filename


def _is_handover(frame: FrameType, outer: CallContext) -> bool:
    """Frames beyond this one belong to whoever started the worker or the event loop, not to this work."""
    return frame.f_code is Carried.__call__.__code__ or (
        outer is not _PARENT_PROCESS and frame.f_globals.get("__name__") == "asyncio.events"
    )


# By the code's id, since hashing a code object is slow. Each entry holds its code, so the id stays its own.
_described: dict[tuple[int, str], tuple[str | None, list[tuple[str, str]], CodeType]] = {}


def _describe(frame: FrameType) -> tuple[str | None, list[tuple[str, str]], CodeType]:
    """The frame's name unless it is plumbing, and each kind of id that it may hold, with its local."""
    module = str(frame.f_globals.get("__name__")).replace("__mp_main__", "__main__")
    key = (id(frame.f_code), module)
    if known := _described.get(key):
        return known
    if len(_described) >= _MAX_DESCRIBED:
        _described.clear()
    function = _qualified_name(frame)
    name = None if f"{module}.".startswith(_PLUMBING) else f"{module}:{function}"
    id_locals = [(kind, local) for kind, site, local in settings().ids if _matches(site, module, function)]
    return _described.setdefault(key, (name, id_locals, frame.f_code))


def _matches(site: str, module: str, function: str) -> bool:
    """The same test as `memtoll.proxy.rules` applies to a purpose's site."""
    from fnmatch import fnmatchcase

    wanted_module, _, wanted = site.rpartition(":")
    return fnmatchcase(module, wanted_module or "*") and (
        fnmatchcase(function, wanted) or fnmatchcase(function.rpartition(".")[2], wanted)
    )


def _qualified_name(frame: FrameType) -> str:
    code = frame.f_code
    if hasattr(code, "co_qualname"):
        return code.co_qualname
    # Before Python 3.11, a method's class can only be found through its first argument.
    owner = frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None
    for kind in (owner if isinstance(owner, type) else type(owner)).__mro__:
        method = vars(kind).get(code.co_name)
        for wrapper in ("__func__", "__wrapped__"):
            method = getattr(method, wrapper, method)
        if getattr(method, "__code__", None) is code:
            return f"{kind.__qualname__}.{code.co_name}"
    return code.co_name


def _id_in(frame: FrameType, kind: str, local: str) -> str | None:
    """Follow `entry.id` through keys, positions and attributes. An id is a scalar, not a container."""
    with Guard(f"reading the {kind}'s id from {local}"):
        name, *steps = local.lstrip("?").split(".")
        value = frame.f_locals.get(name)
        for step in steps:
            value = _step(value, step)
        if value is None or (hasattr(value, "__len__") and not isinstance(value, str)):
            return None
        if local.startswith("?"):
            return _question_id(str(value))
        # The proxy refuses a tag that is very long or holds control characters.
        letters = str(value).strip()[: settings().max_id_length]
        return letters.translate(_CONTROLS).strip()
    return None


def _question_id(text: str) -> str:
    """As `proxy/common/questions.py`, which the hook cannot import."""
    import hashlib
    import re
    import unicodedata

    words = re.findall(r"\w+|[-+*/=<>^%](?=\s*\d)", unicodedata.normalize("NFKC", text).casefold())
    return "q-" + hashlib.sha256(" ".join(words).encode()).hexdigest()[:16]


def _step(value: Any, step: str) -> Any:
    if hasattr(value, "keys"):
        # Asking first keeps a defaultdict from growing.
        return value[step] if step in value else None  # noqa: SIM401
    if step.isdigit() and isinstance(value, (list, tuple)):
        return value[int(step)] if int(step) < len(value) else None
    return getattr(value, step, None)
