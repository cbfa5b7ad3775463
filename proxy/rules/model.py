"""Rules files: what memtoll needs to know about a runner that sets no tags. `docs/rules.md` has the format.

Several files combine in order, and the first rule that matches wins.
"""

import fnmatch
import re
import tomllib
from collections.abc import Iterator, Sequence
from typing import Any, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.settings import StrictTable, convert
from memtoll.proxy.rules.ids import IdRule
from memtoll.proxy.rules.purposes import MEMORY_PURPOSES, UNTAGGED
from memtoll.proxy.rules.sites import Sites, is_on_stack
from memtoll.proxy.rules.spans import Span
from memtoll.proxy.wire.types import Request


def _require_regex(pattern: str | None) -> None:
    try:
        re.compile(pattern or "")
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression ({error})") from error


class PurposeRule(StrictTable, frozen=True, kw_only=True):
    """Calls that meet every condition given have this purpose. With no condition, all calls do."""

    name: str
    site: Sites = ()
    """Any of these frames is on the stack."""
    prompt: str | None = None
    """A system or user message contains this text."""
    prompt_regex: str | None = None
    path: str | None = None
    model: str | None = None
    tools: bool | None = None
    """Whether the request offers tools."""

    def __post_init__(self) -> None:
        if not self.name.strip():
            raise ValueError("a purpose needs a name")
        _require_regex(self.prompt_regex)

    def matches(self, site: tuple[str, ...], path: str, request: Request) -> bool:
        return (
            (not self.site or is_on_stack(self.site, site))
            and (self.path is None or fnmatch.fnmatchcase(path.partition("?")[0], self.path))
            and (self.model is None or fnmatch.fnmatchcase(request.model or "", self.model))
            and (self.tools is None or self.tools == any(part.role == "tools" for part in request.messages))
            and (self.prompt is None or self.prompt in request.prompt())
            and (self.prompt_regex is None or re.search(self.prompt_regex, request.prompt()) is not None)
        )


class Purpose(Struct, frozen=True):
    """A call's purpose, and what decided it."""

    name: str
    source: Literal["tag", "rule", "library"] | None = None


class MemoryToolRule(StrictTable, frozen=True, kw_only=True):
    """Tools with this name, which takes wildcards, read or write memory."""

    name: str

    def __post_init__(self) -> None:
        if not self.name.strip():
            raise ValueError("a memory tool needs a name")


class InjectedRule(StrictTable, frozen=True, kw_only=True):
    """Injected memory runs from `start` through `end`, or to the end of its message."""

    start: str
    end: str | None = None

    def __post_init__(self) -> None:
        if not self.start or self.end == "":
            raise ValueError("a marker cannot be empty")

    def find(self, text: str) -> Iterator[tuple[Span, bool]]:
        """Each range that the markers enclose, and whether it holds anything besides them."""
        start = text.find(self.start)
        while start >= 0:
            close = text.find(self.end, start + len(self.start)) if self.end else -1
            end = close + len(self.end) if self.end and close >= 0 else len(text)
            yield (start, end), bool(text[start + len(self.start) : close if close >= 0 else end].strip())
            start = text.find(self.start, end)


class VolatileRule(StrictTable, frozen=True, kw_only=True):
    """A part of a request that may differ between a recording and its replay."""

    regex: str | None = None
    """Text within any string of the body."""
    field: str | None = None
    """A key of the body, with dots for nesting: `metadata.user_id`."""

    def __post_init__(self) -> None:
        if (self.regex is None) == (self.field is None):
            raise ValueError("give either `regex` or `field`")
        _require_regex(self.regex)


class Route(StrictTable, frozen=True, kw_only=True):
    """Where calls for a host and path go, and what is changed on the way."""

    host: str | None = None
    """A host to capture. Without one, the route is for calls that address the proxy itself."""
    path: str = "*"
    to: str | None = None
    """The gateway's base URL. Without one: the upstream, else the host itself."""
    to_path: str | None = None
    """The path to use below that base URL, such as `/chat/completions`."""
    drop_nulls: bool = False
    model: str | None = None
    pin: dict[str, Any] = msgspec.field(default_factory=dict)
    key_env: str | None = None
    """The environment variable that holds the gateway's key."""
    forward_key: bool = False
    """Whether the key meant for `host` may go to another host."""

    def __post_init__(self) -> None:
        if self.to is not None and urlsplit(self.to).scheme not in ("http", "https"):
            raise ValueError(f"`to` must begin with http:// or https://, and is {self.to!r}")


class _File(StrictTable, frozen=True, kw_only=True):
    purpose: tuple[PurposeRule, ...] = ()
    task: tuple[IdRule, ...] = ()
    owner: tuple[IdRule, ...] = ()
    memory_tool: tuple[MemoryToolRule, ...] = ()
    injected: tuple[InjectedRule, ...] = ()
    volatile: tuple[VolatileRule, ...] = ()
    route: tuple[Route, ...] = ()
    memory_purposes: tuple[str, ...] = ()
    """The user's own purposes that count as memory."""
    truncation_markers: tuple[str, ...] = ()
    base_url_variables: tuple[str, ...] = ()
    """More environment variables that `memtoll run` points at the proxy."""
    capture_variables: tuple[str, ...] = ()
    """Variables that name other services, whose calls `memtoll run` records on their way there."""

    def __post_init__(self) -> None:
        if "" in self.truncation_markers:
            raise ValueError("a truncation marker cannot be empty")
        for name in (*self.base_url_variables, *self.capture_variables):
            if not re.fullmatch(r"\w+", name):
                raise ValueError(f"{name!r} is not the name of an environment variable")


class Rules(_File, frozen=True, kw_only=True):
    texts: tuple[str, ...] = ()
    """The files that these came from, which is how they are kept on the tape."""

    def purpose_of(
        self, site: tuple[str, ...], path: str, request: Request, tag: str | None = None
    ) -> Purpose:
        """The call's own tag, else the first matching rule's purpose."""
        if tag:
            return Purpose(tag, "tag")
        rule = next((rule for rule in self.purpose if rule.matches(site, path, request)), None)
        return Purpose(rule.name, "rule") if rule else Purpose(UNTAGGED)

    def is_memory(self, purpose: str) -> bool:
        return purpose in MEMORY_PURPOSES or purpose in self.memory_purposes


def parse_rules(texts: Sequence[str], names: Sequence[str] | None = None) -> Rules:
    """Combine rules files, strongest first. `names` says where each came from, for errors."""
    files = []
    for text, name in zip(texts, names or ["the rules"] * len(texts), strict=True):
        try:
            files.append(convert(tomllib.loads(text), _File, name))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{name} is not valid TOML: {error}. Fix that line.") from error
    parts: dict[str, Any] = {
        part: tuple(item for file in files for item in getattr(file, part))
        for part in _File.__struct_fields__
    }
    return Rules(texts=tuple(texts), **parts)
