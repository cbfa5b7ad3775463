"""Tag your own model calls. This module needs only the standard library.

    from memtoll.proxy import tags

    client = tags.attach(OpenAI())
    with tags.tagged(task="t1", purpose="task"):
        client.chat.completions.create(...)
        with tags.tagged(purpose="reflection"):
            client.chat.completions.create(...)

For any other way of calling, send `tags.headers()` with the request.
"""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any, TypeVar
from urllib.parse import quote

__all__ = ["attach", "headers", "tagged"]

Client = TypeVar("Client")

_FACTOR_HEADER = "X-Memtoll-Factor"
_current: ContextVar[Mapping[str, Any]] = ContextVar("memtoll_tags", default=MappingProxyType({}))


@contextmanager
def tagged(
    *,
    purpose: str | None = None,
    task: object = None,
    arm: str | None = None,
    trial: int | None = None,
    run: str | None = None,
    factors: Mapping[str, object] | None = None,
    owner: object = None,
) -> Iterator[None]:
    """Put these tags in force for a block, on top of those already in force.

    `owner` says whose memory the calls use, such as a user's id.
    Each thread and each asyncio task has its own. A task starts with the tags of the code that created it.
    """
    current = _current.get()
    given = {"Purpose": purpose, "Task": task, "Arm": arm, "Trial": trial, "Run": run, "Owner": owner}
    merged = {**current, **{f"X-Memtoll-{name}": value for name, value in given.items() if value is not None}}
    if factors:
        merged[_FACTOR_HEADER] = {**current.get(_FACTOR_HEADER, {}), **factors}
    token = _current.set(merged)
    try:
        yield
    finally:
        _current.reset(token)


def headers(
    *,
    purpose: str | None = None,
    task: object = None,
    arm: str | None = None,
    trial: int | None = None,
    run: str | None = None,
    factors: Mapping[str, object] | None = None,
    owner: object = None,
) -> dict[str, str]:
    """The HTTP headers for the tags in force, with any given here on top."""
    with tagged(purpose=purpose, task=task, arm=arm, trial=trial, run=run, factors=factors, owner=owner):
        return {name: _encode(value) for name, value in _current.get().items()}


def _encode(value: object) -> str:
    if isinstance(value, dict):
        return ",".join(f"{_encode(name)}={_encode(level)}" for name, level in value.items())
    return quote(str(value), safe="", errors="backslashreplace")


def attach(client: Client) -> Client:
    """Make `client` send the tags in force with each request, and return it.

    It takes an `openai`, `anthropic` or Ark client, or an `httpx` one, sync or async.
    A header that a call sets itself wins.
    """
    http: Any = client if hasattr(client, "event_hooks") else getattr(client, "_client", None)
    if not hasattr(http, "event_hooks"):
        raise TypeError(
            f"{type(client).__name__} is not built on httpx, so tags cannot be attached to it. "
            "Send tags.headers() with each request."
        )
    hook = _add_tags_async if inspect.iscoroutinefunction(http.send) else _add_tags
    if hook not in http.event_hooks["request"]:
        http.event_hooks["request"].append(hook)
    return client


def _add_tags(request: Any) -> None:
    for name, value in headers().items():
        request.headers.setdefault(name, value)


async def _add_tags_async(request: Any) -> None:
    _add_tags(request)
