"""Carry the caller's stack and ids to the threads, asyncio tasks and processes that do its work."""

from __future__ import annotations

import contextvars
import os
from contextlib import suppress
from functools import wraps

from . import VARIABLES, Guard
from .stack import ORIGIN_VARIABLE, Carried, current, handed_over, inherited

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

_HOOK_FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_POOL_METHODS = ("apply_async", "map", "map_async", "starmap", "starmap_async", "imap", "imap_unordered")


def _carry_into_run(worker_class: Any) -> None:
    start = worker_class.start

    @wraps(start)
    def carrying_start(self: Any, *args: Any, **kwargs: Any) -> Any:
        with Guard("following a thread or a process"):
            self.run = Carried(self.run)
        return start(self, *args, **kwargs)

    worker_class.start = carrying_start


def _carry_into_argument(pool_class: Any, name: str) -> None:
    submit = getattr(pool_class, name)

    @wraps(submit)
    def carrying_submit(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if args:
            args = (Carried(args[0]), *args[1:])
        elif "func" in kwargs:
            kwargs["func"] = Carried(kwargs["func"])
        return submit(self, *args, **kwargs)

    setattr(pool_class, name, carrying_submit)


def _carry_into_context(loop_class: Any, name: str) -> None:
    """The loop copies the caller's context for the work that it schedules."""
    schedule = getattr(loop_class, name)

    @wraps(schedule)
    def carrying_schedule(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        caller = handed_over()
        if name == "create_task" and kwargs.get("context") is not None:
            with suppress(RuntimeError):  # it is the running context, which the next line reaches
                kwargs["context"].run(inherited.set, caller)
        token = inherited.set(caller)
        try:
            return schedule(self, *args, **kwargs)
        finally:
            inherited.reset(token)

    setattr(loop_class, name, carrying_schedule)


def patch_threads(threading: Any) -> None:
    _carry_into_run(threading.Thread)
    copy_context = contextvars.copy_context

    # `asyncio.to_thread` and its kin run their work in such a copy, where it would hide what was carried.
    @wraps(copy_context)
    def carrying_copy() -> contextvars.Context:
        context = copy_context()
        context.run(inherited.set, handed_over())
        return context

    contextvars.copy_context = carrying_copy


def patch_processes(process: Any) -> None:
    _carry_into_run(process.BaseProcess)
    start = process.BaseProcess.start

    # A spawned child needs the hook to unpickle its work, even if the runner has changed PYTHONPATH.
    @wraps(start)
    def hooked_start(self: Any) -> None:
        with Guard("following a process"):
            os.environ.update(_hook_variables(os.environ))
        start(self)

    process.BaseProcess.start = hooked_start


def patch_pool(module: Any, class_name: str) -> None:
    for name in ("submit",) if class_name.endswith("Executor") else _POOL_METHODS:
        _carry_into_argument(getattr(module, class_name), name)


def patch_loop(module: Any, class_name: str) -> None:
    for name in ("create_task", "call_soon_threadsafe"):
        _carry_into_context(getattr(module, class_name), name)


def patch_subprocess(subprocess: Any) -> None:
    """A child gets the caller's context, and keeps the hook when its parent gives it another environment."""
    start = subprocess.Popen.__init__
    env_position = 10

    @wraps(start)
    def carrying_start(self: Any, /, *args: Any, **kwargs: Any) -> None:
        with Guard("following a child process"):
            if len(args) <= env_position:
                given = os.environ if kwargs.get("env") is None else kwargs["env"]
                env = {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
                kwargs["env"] = {**env, **_hook_variables(env), ORIGIN_VARIABLE: current().dumps()}
        start(self, *args, **kwargs)

    subprocess.Popen.__init__ = carrying_start


def _hook_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """What starts the hook in a child. One that is given settings of its own keeps them."""
    paths = environment["PYTHONPATH"].split(os.pathsep) if environment.get("PYTHONPATH") else []
    return {
        **{name: environment.get(name, value) for name, value in VARIABLES.items()},
        "PYTHONPATH": os.pathsep.join(dict.fromkeys([_HOOK_FOLDER, *paths])),
    }
