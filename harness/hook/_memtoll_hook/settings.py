"""What memtoll tells the hook. `harness/wrap/hook_env.py` writes it."""

from __future__ import annotations

from functools import cache

from . import SETTINGS_VARIABLE, VARIABLES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class HookSettings:
    def __init__(self, text: str) -> None:
        import json  # not before it is needed: the runner may have a module of that name

        given = json.loads(text)
        self.proxy: str = given["proxy"]
        """The proxy's origin."""
        self.prefix: str = given["prefix"]
        """Tags for captured calls, as a path such as `/t/task=7`; or nothing."""
        self.hosts: list[str] = given["hosts"]
        """Each captured `host`, on any port, or `host:port`."""
        self.key: str | None = given["key"]
        """With it, the proxy takes calls for Ollama and Bedrock at any host."""
        self.ids: list[list[str]] = given["ids"]
        """Where to read an id: its kind (`task`, `owner`, `thread` or `user`), a site and a local.

        A `?` before the local says that it holds a question.
        """
        self.libraries: list[dict[str, Any]] = given["libraries"]
        """What the hook needs of each memory library's file."""
        self.max_id_length: int = given["max_id_length"]


@cache
def settings() -> HookSettings:
    return HookSettings(VARIABLES[SETTINGS_VARIABLE])
