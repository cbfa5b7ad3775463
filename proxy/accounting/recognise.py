"""What a call is for, whose it is, and which of it is memory.

The call's own tags come first, then the user's rules, then what is known of the libraries. A library is
recognised by the hook's word, or by its frames, prompts or tools, and stays so for the calls that follow.
"""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any, Literal

from msgspec import Struct

from memtoll.proxy.accounting.call import ParsedCall, request_body, response_body
from memtoll.proxy.rules import Rules
from memtoll.proxy.rules.ids import as_id, id_in_body
from memtoll.proxy.rules.libraries import Library, known_libraries, opening
from memtoll.proxy.rules.model import Purpose
from memtoll.proxy.rules.parts import MemoryFinder, MemoryParts
from memtoll.proxy.rules.purposes import TASK
from memtoll.proxy.rules.sites import is_on_stack
from memtoll.proxy.store.records import Call, Observed
from memtoll.proxy.wire.cache import Cache
from memtoll.proxy.wire.messages import defined_tools
from memtoll.proxy.wire.types import Message, Request, ToolCall
from memtoll.proxy.wire.values import read_json

MemoryUse = Literal["read", "write"]

_NOTHING_OBSERVED = Observed()
_NO_MODEL_REQUEST = Request()
_SHORTEST_MEMORY = 12  # characters; a shorter text could stand in any prompt by chance
_MOST_MEMORIES = 1000
_REMEMBERED = 100_000
_READING_NAME = re.compile(
    r"search|recall|retriev|read|get|list|query|find|view|load|look|fetch", re.IGNORECASE
)
# The ids of calls that the provider runs by itself, within the response that also answers the task.
_PROVIDER_RUN = ("mcp", "srvtoolu")


class Recognised(Struct, frozen=True, kw_only=True):
    """What a request is, which can be known before it is answered."""

    purpose: Purpose
    is_memory: bool
    """It is memory's own call."""
    library: Library | None
    """The one that made it."""
    task: str | None
    owner: str | None
    is_background: bool
    """It comes from a library's own worker."""
    parts: MemoryParts
    are_parts_known: bool
    """Otherwise, that no memory was found does not mean that the prompt holds none."""


class MemoryTurn(Struct, frozen=True):
    """A reply that only calls memory tools."""

    use: MemoryUse
    library: Library | None


class Recogniser:
    """Give it a run's calls in order: each request to `request`, and then its response to `response`."""

    def __init__(self, rules: Rules, corrections: Rules | None = None) -> None:
        """`corrections` are those of `rules` that were given after the recording."""
        self.versions: dict[Library, str | None] = {}
        """The libraries recognised so far."""
        self._rules = rules
        self._marking = [corrections, rules] if corrections else [rules]
        self._finder = self._own_finder = MemoryFinder(self._marking)
        self._reads_fields = any(rule.field for rule in (*rules.task, *rules.owner))
        self._memories: dict[str, None] = {}
        self._memory_calls: dict[str, None] = {}
        self._sessions: Cache[tuple[str, str], frozenset[int]] = Cache(_REMEMBERED)

    def request(self, call: Call, request: Request) -> Recognised:
        observed = call.observed or _NOTHING_OBSERVED
        library, own_purpose = _own_call(call.site, call.path.partition("?")[0], _openings(request))
        self._add_libraries(call, request, library)
        purpose = self._rules.purpose_of(call.site, call.path, request, call.purpose)
        if purpose.source is None and (own_purpose or (self.versions and request != _NO_MODEL_REQUEST)):
            purpose = Purpose(own_purpose or TASK, "library")
        is_memory = self._rules.is_memory(purpose.name)

        body = read_json(request_body(call)) if self._reads_fields else None
        task = call.task or id_in_body(self._rules.task, body)
        owner = call.owner or id_in_body(self._rules.owner, body)
        if is_memory:
            parts = self._own_finder.find(request.messages)
        else:
            recalled = observed.recalled if observed.libraries else self._memories_in(request)
            carried_over = self._carried_over(request.messages, observed.thread, task)
            parts = self._finder.find(request.messages, recalled, self._memory_calls, carried_over)
        return Recognised(
            purpose=purpose,
            is_memory=is_memory,
            library=library if is_memory else None,
            # Where the user's rules name the ids, a library's would not be of the same kind.
            task=task or (None if self._rules.task else as_id(observed.thread)),
            owner=owner or (None if self._rules.owner else as_id(observed.user)),
            is_background=any(is_on_stack(each.background, call.site) for each in self.versions),
            parts=parts,
            are_parts_known=bool(self._finder.has_marks or observed.libraries or parts.spans),
        )

    def response(self, call: Call, reading: ParsedCall, recognised: Recognised) -> MemoryTurn | None:
        reply = reading.response.reply
        if recognised.library and not (call.observed and call.observed.libraries):
            said = read_json(reply.text if reply else response_body(call) if reading.api == "other" else b"")
            _keep_latest(self._memories, _texts(said, recognised.library.text_keys), _MOST_MEMORIES)
        if recognised.is_memory or reply is None:
            return None
        offered = recognised.parts.tools
        calls = [each for each in reply.tool_calls if self._finder.is_memory_tool(each.name, offered)]
        _keep_latest(self._memory_calls, (each.id for each in calls if each.id), _REMEMBERED)
        if not calls or len(calls) < len(reply.tool_calls) or calls[-1].id.startswith(_PROVIDER_RUN):
            return None
        library = self._library_of_tool(calls[0].name, reading.request)
        return MemoryTurn("read" if all(_reads(each, library) for each in calls) else "write", library)

    def _add_libraries(self, call: Call, request: Request, maker: Library | None) -> None:
        imported = call.observed.libraries if call.observed else {}
        found = [*_libraries_on(call.site), *([maker] if maker else ())]
        if request.messages and request.messages[0].role == "tools":
            found += [library for _, library in _libraries_defining(request.messages[0])]
        if imported:
            found += [library for library in known_libraries() if library.name in imported]
        if call.removed:
            found += [library for library in known_libraries() if library.name in call.removed.libraries]
        before = len(self.versions)
        for library in found:
            self.versions[library] = imported.get(library.name) or self.versions.get(library)
        if len(self.versions) > before:
            self._finder = MemoryFinder(self._marking, list(self.versions))

    def _memories_in(self, request: Request) -> list[str]:
        """Without the hook, what a library may have returned is what its own calls were seen to store."""
        prompt = "\n".join(message.text for message in request.messages) if self._memories else ""
        return [text for text in self._memories if text in prompt]

    def _carried_over(self, messages: Sequence[Message], thread: str | None, task: str | None) -> range:
        """The places of the messages that a session held when the task began: with no task, this turn."""
        if thread is None or not any(library.keeps_sessions for library in self.versions):
            return range(0)
        first = sum(message.role in ("tools", "system") for message in messages[:2])
        end = max((place for place, message in enumerate(messages) if message.role == "user"), default=first)
        if task is None:
            return range(first, end)
        held = self._sessions.get((thread, task))
        if held is None:
            held = self._sessions.put((thread, task), frozenset(each.id for each in messages[first:end]))
        return range(
            first, next((place for place in range(first, end) if messages[place].id not in held), end)
        )

    def _library_of_tool(self, name: str, request: Request) -> Library | None:
        definitions = (each for each in request.messages[:1] if each.role == "tools")
        defining = [
            library for each in definitions for tool, library in _libraries_defining(each) if tool == name
        ]
        naming = [library for library in self.versions if _is_among(name, library.tool_names)]
        return next(iter(defining + naming), None)


def _openings(request: Request) -> str:
    said = [message for message in request.messages[:2] if message.role in ("system", "user")][:1]
    return "\n".join(opening(message.text) for message in (*said, *request.messages[-1:]))


@functools.cache
def _any_phrase() -> re.Pattern[str]:
    phrases = (phrase for library in known_libraries() for calls in library.calls for phrase in calls.prompts)
    return re.compile("|".join(map(re.escape, phrases)))


def _own_call(stack: tuple[str, ...], path: str, openings: str) -> tuple[Library | None, str | None]:
    """The library that made a call, and its purpose."""
    return _first_match(stack, path, "\n".join(_any_phrase().findall(openings)))


@functools.lru_cache(maxsize=4096)
def _first_match(stack: tuple[str, ...], path: str, phrases: str) -> tuple[Library | None, str | None]:
    for library in known_libraries():
        for calls in library.calls:
            if calls.matches(stack, path, phrases):
                return library, calls.purpose
    return None, None


@functools.lru_cache(maxsize=4096)
def _libraries_on(stack: tuple[str, ...]) -> list[Library]:
    return [library for library in known_libraries() if library.is_on(stack)]


@functools.lru_cache(maxsize=64)
def _libraries_defining(definitions: Message) -> list[tuple[str, Library]]:
    tools = defined_tools(definitions)
    return [(name, library) for name, text in tools for library in known_libraries() if library.defines(text)]


def _is_among(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _reads(call: ToolCall, library: Library | None) -> bool:
    """A tool that no library lists is judged by its name."""
    if library and library.reading_arguments:
        return re.search(library.reading_arguments, call.arguments) is not None
    if library and _is_among(call.name, library.tool_names):
        return _is_among(call.name, library.reading_tools)
    return _READING_NAME.search(call.name) is not None


def _texts(value: Any, keys: Sequence[str], is_wanted: bool = False) -> Iterator[str]:
    """The strings that stand under any of these keys, alone or in a list."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _texts(item, keys, key in keys)
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, keys, is_wanted)
    elif is_wanted and isinstance(value, str) and len(value.strip()) >= _SHORTEST_MEMORY:
        yield value.strip()


def _keep_latest(kept: dict[str, None], items: Iterable[str], most: int) -> None:
    for item in items:
        kept.pop(item, None)
        kept[item] = None
        if len(kept) > most:
            del kept[next(iter(kept))]
