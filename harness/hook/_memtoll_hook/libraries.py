"""Memory libraries in the runner: which it has imported, and the text that they have returned to it."""

from __future__ import annotations

import sys
from functools import cache, wraps

from . import Guard, recalling_methods
from .settings import settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_MOST_TEXTS = 2000  # each request is searched for every one
_DEEPEST = 8

_recalled: dict[str, None] = {}
"""Oldest first. Threads share it, and each step that they take on it is atomic."""


def imported_libraries() -> dict[str, str | None]:
    """Each one's name and version."""
    known = settings().libraries
    return {each["name"]: _version(each["package"]) for each in known if each["module"] in sys.modules}


@cache
def _version(package: str) -> str | None:
    from importlib import metadata

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:  # a copy of its source in the runner's own folder
        return None


def recalled_in(body: object) -> list[str]:
    """The texts that a library has returned and that this JSON holds."""
    import json

    if not _recalled or not isinstance(body, (bytes, str)):
        return []
    try:
        sent = "\n".join(_strings(json.loads(body), (), is_wanted=True))
    except ValueError:
        return []
    found = [text for text in list(_recalled) if text in sent]
    for text in found:  # what is still being injected is the last to be forgotten
        _keep(text)
    return found


def patch_recalls(module: Any) -> None:
    for path in recalling_methods()[module.__name__]:
        class_name, name = path.split(".")
        owner = getattr(module, class_name, object)
        if name in vars(owner):  # versions differ in their methods
            setattr(owner, name, _noting(getattr(owner, name), f"{module.__name__}:{path}"))


def _noting(method: Any, site: str) -> Any:
    import inspect

    async def note_when_ready(pending: Any) -> Any:
        return _note(await pending, site)

    @wraps(method)
    async def noting_async(*args: Any, **kwargs: Any) -> Any:
        return await note_when_ready(method(*args, **kwargs))

    @wraps(method)
    def noting(*args: Any, **kwargs: Any) -> Any:
        result = method(*args, **kwargs)
        return note_when_ready(result) if inspect.iscoroutine(result) else _note(result, site)

    return noting_async if inspect.iscoroutinefunction(method) else noting


def _note(result: Any, site: str) -> Any:
    import json

    with Guard(f"reading what {site} returned"):
        keys = next(each["text_keys"] for each in settings().libraries if site in each["recalls"])
        for text in filter(_is_distinctive, map(str.strip, _strings(result, keys))):
            # An agent may print the result as Python or as JSON, which escapes its text.
            for spelling in (text, repr(text), json.dumps(text), json.dumps(text, ensure_ascii=False)):
                _keep(spelling if spelling is text else spelling[1:-1])
    return result


def _is_distinctive(text: str) -> bool:
    """One short word could stand in any prompt by chance."""
    return len(text) >= 12 or (len(text) >= 4 and (" " in text or not text.isascii()))


def _keep(text: str) -> None:
    _recalled.pop(text, None)
    _recalled[text] = None
    if len(_recalled) > _MOST_TEXTS:
        for oldest in list(_recalled)[: _MOST_TEXTS // 10]:
            _recalled.pop(oldest, None)


def _strings(value: Any, keys: Any, is_wanted: bool = False, depth: int = 0) -> Iterator[str]:
    """The strings that stand anywhere below one of these keys or attributes."""
    if isinstance(value, str):
        if is_wanted:
            yield value
    elif isinstance(value, (list, tuple)):
        for item in value if depth < _DEEPEST else ():
            yield from _strings(item, keys, is_wanted, depth + 1)
    elif depth < _DEEPEST:
        fields = value if isinstance(value, dict) else getattr(value, "__dict__", {})
        if not isinstance(value, dict):  # it may keep them in slots
            fields = {**{key: getattr(value, key, None) for key in keys if hasattr(value, key)}, **fields}
        for key, item in fields.items():
            yield from _strings(item, keys, is_wanted or key in keys, depth + 1)
