"""What memtoll knows of memory libraries. Each has one file in this folder, with the keys of `Library`."""

import functools
import re
import tomllib
from fnmatch import fnmatchcase
from importlib import resources

import msgspec

from memtoll.proxy.common.settings import StrictTable
from memtoll.proxy.rules.ids import IdRule
from memtoll.proxy.rules.model import InjectedRule
from memtoll.proxy.rules.sites import is_on_stack

# A library's prompt begins with its phrase, or nearly. Further on, a prompt may only be quoting it.
_OPENING_CHARACTERS = 200


class OwnCalls(StrictTable, frozen=True, kw_only=True):
    """Calls that the library makes for one purpose. Any one sign is enough."""

    purpose: str
    sites: tuple[str, ...] = ()
    prompts: tuple[str, ...] = ()
    """Phrases that open the first or the last message."""
    paths: tuple[str, ...] = ()

    def matches(self, stack: tuple[str, ...], path: str, openings: str) -> bool:
        return (
            is_on_stack(self.sites, stack)
            or any(phrase in openings for phrase in self.prompts)
            or any(fnmatchcase(path, pattern) for pattern in self.paths)
        )


class Volatile(StrictTable, frozen=True, kw_only=True):
    """Text that differs between a recording and its replay, in requests whose body holds any of `near`."""

    regex: str
    near: tuple[str, ...]


class Library(StrictTable, frozen=True, kw_only=True):
    name: str
    package: str | None = None
    """The Python distribution, whose version the hook reads."""
    module: str | None = None
    """Importing this module, or having it or one below it on the stack, shows that the library is in use."""
    tested: tuple[str, ...] = ()
    """The versions that memtoll's tests have run."""
    hosts: tuple[str, ...] = ()
    """Its hosted service, which `memtoll run` captures."""
    clients: tuple[str, ...] = ()
    """How the names of the modules that call that service begin. A call to another host is then reported."""
    calls: tuple[OwnCalls, ...] = ()
    """The first that matches gives a call its purpose."""
    background: tuple[str, ...] = ()
    """The sites of its own workers, which nobody waits for."""
    thread: tuple[IdRule, ...] = ()
    user: tuple[IdRule, ...] = ()
    """Where it is handed the id of a conversation, and that of the memory's owner."""
    keeps_sessions: bool = False
    """Its memory is the messages from a thread's earlier tasks, which it sends again."""
    injected: tuple[InjectedRule, ...] = ()
    injected_regex: tuple[str, ...] = ()
    recalls: tuple[str, ...] = ()
    """The methods, as `module:Class.method`, that return text for the agent to inject."""
    text_keys: tuple[str, ...] = ()
    """The keys and attributes that hold such text, in those results and in its own calls' responses."""
    tool_definitions: tuple[str, ...] = ()
    """A tool is the library's if one of these regular expressions is found in its JSON."""
    reading_tools: tuple[str, ...] = ()
    writing_tools: tuple[str, ...] = ()
    """Names, with wildcards, of tools that are memory's once the library has been recognised."""
    reading_arguments: str | None = None
    """For a tool that does both: a regular expression that is found in the arguments of a read."""
    volatile: tuple[Volatile, ...] = ()

    @property
    def tool_names(self) -> tuple[str, ...]:
        return self.reading_tools + self.writing_tools

    def is_on(self, stack: tuple[str, ...]) -> bool:
        return self.module is not None and is_on_stack((f"{self.module}:*", f"{self.module}.*:*"), stack)

    def defines(self, definition: str) -> bool:
        return any(re.search(pattern, definition) for pattern in self.tool_definitions)


@functools.cache
def known_libraries() -> tuple[Library, ...]:
    """In the order of their files' names, last first, which puts LangMem before the store that it calls."""
    files = [file for file in resources.files(__package__).iterdir() if file.name.endswith(".toml")]
    texts = (file.read_text(encoding="utf-8") for file in sorted(files, key=lambda f: f.name, reverse=True))
    return tuple(msgspec.convert(tomllib.loads(text), Library) for text in texts)


def opening(text: str) -> str:
    return text[:_OPENING_CHARACTERS]
