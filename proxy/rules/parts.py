"""Which parts of a request are memory: ranges of its messages, and tools.

This is pure, and needs nothing from the response. So it serves a call in flight as well as one on the tape.
"""

import functools
import re
from collections.abc import Collection, Container, Iterable, Sequence
from fnmatch import fnmatchcase

from msgspec import Struct

from memtoll.proxy.rules.libraries import Library
from memtoll.proxy.rules.model import InjectedRule, Rules
from memtoll.proxy.rules.spans import Span, merged, overlaps, recalled_spans
from memtoll.proxy.wire.cache import Cache
from memtoll.proxy.wire.edit import Edits, Replacement
from memtoll.proxy.wire.messages import defined_tools
from memtoll.proxy.wire.types import Message

# Conversations in progress repeat their messages; those of finished ones can go.
_REMEMBERED_MESSAGES = 200_000


class MemoryParts(Struct, frozen=True):
    spans: dict[int, list[Span]] = {}
    """By a message's place in the request: the ranges of its text that memory put there, in order."""
    tools: frozenset[str] = frozenset()
    """The names of the memory tools that the request offers."""
    whole: frozenset[int] = frozenset()
    """The places of messages that are there only for memory: its tools' results, and a session's past."""

    def removal(self) -> Edits:
        """The edits that leave the request with none of this."""
        texts = {place: [Replacement(*span) for span in spans] for place, spans in self.spans.items()}
        return Edits(texts=texts, messages=self.whole, tools=self.tools)


class MemoryFinder:
    """Finds memory by the user's rules, strongest first, and then by what is known of the libraries."""

    def __init__(self, rules: Sequence[Rules], libraries: Sequence[Library] = ()) -> None:
        self._libraries = libraries
        self._markers = [each.injected for each in rules if each.injected]
        self._tool_names = [rule.name for each in rules for rule in each.memory_tool]
        self._tool_names += [name for library in libraries for name in library.tool_names]
        self._marked: Cache[int, tuple[list[Span], list[Span]]] = Cache(_REMEMBERED_MESSAGES)
        self._offered = functools.lru_cache(maxsize=64)(self._offered_tools)
        self.has_marks = bool(self._markers or self._tool_names) or any(
            library.injected or library.injected_regex or library.tool_definitions for library in libraries
        )
        """Whether it can find memory from a request alone."""

    def find(
        self,
        messages: Sequence[Message],
        recalled: Sequence[str] = (),
        memory_calls: Collection[str] = (),
        carried_over: Container[int] = (),
    ) -> MemoryParts:
        """The rest is what the request does not show.

        `recalled` are texts that a library returned. `memory_calls` are the ids of earlier calls to memory
        tools. `carried_over` are the places of messages that a session kept from earlier tasks.
        """
        if not (self.has_marks or self._libraries):
            return MemoryParts()
        tools = frozenset(
            name for each in messages[:2] if each.role == "tools" for name in self._offered(each)
        )
        # A text that the instructions hold is injected there. Elsewhere, it is what somebody said.
        instructions = "\n".join(each.text for each in messages if each.role == "system") if recalled else ""
        elsewhere = [text for text in recalled if text not in instructions]
        called: dict[str, str] = {}
        spans = {}
        whole = set()
        may_hold_results = bool(memory_calls or tools or self._tool_names)
        marks = self._marked.recent([message.id for message in messages])
        for place, message in enumerate(messages):
            is_result = False
            if may_hold_results:
                for call in message.tool_calls:
                    called[call.id] = call.name
                is_result = message.role == "tool" and (
                    message.answers in memory_calls
                    or self.is_memory_tool(called.get(message.answers, message.answers), tools)
                )
            if is_result or place in carried_over:
                spans[place] = [(0, len(message.text))]
                whole.add(place)
            # What the model wrote, or a tool's description, may quote memory without being it.
            elif message.role not in ("assistant", "tools"):
                found, claimed = marks[place] or self._marks_in(message)
                if texts := recalled if message.role == "system" else elsewhere:
                    found = _with_recalled(message, texts, found, claimed)
                if found:
                    spans[place] = found
        return MemoryParts(spans, tools, frozenset(whole))

    def is_memory_tool(self, name: str, offered: Container[str] = ()) -> bool:
        """`offered` are the request's memory tools, some of which may be known only by their description."""
        return name in offered or bool(name and any(fnmatchcase(name, each) for each in self._tool_names))

    def _offered_tools(self, definitions: Message) -> list[str]:
        return [
            name
            for name, definition in defined_tools(definitions)
            if self.is_memory_tool(name) or any(library.defines(definition) for library in self._libraries)
        ]

    def _marks_in(self, message: Message) -> tuple[list[Span], list[Span]]:
        return self._marked.get(message.id) or self._marked.put(message.id, self._mark(message.text))

    def _mark(self, text: str) -> tuple[list[Span], list[Span]]:
        """The ranges that hold memory, and all that the user's markers enclose.

        Where markers overlap, the stronger rules win. Markers with nothing between them are no memory.
        """
        marked: list[Span] = []
        claimed: list[Span] = []
        for markers in self._markers:
            found = _unclaimed(markers, text, claimed)
            marked += [span for span, is_filled in found if is_filled]
            claimed += [span for span, _ in found]
        for library in self._libraries:
            marked += [span for span, is_filled in _unclaimed(library.injected, text, claimed) if is_filled]
            matches = (match for pattern in library.injected_regex for match in re.finditer(pattern, text))
            marked += [match.span() for match in matches if not overlaps(match.span(), claimed)]
        return merged(marked), claimed


def _with_recalled(
    message: Message, recalled: Sequence[str], marked: list[Span], claimed: list[Span]
) -> list[Span]:
    # A library may keep a user's words as they were said, and the message that said them is not memory.
    if message.role == "user" and message.text.strip() in recalled:
        return marked
    found = recalled_spans(message.text, recalled)
    return merged([*marked, *(span for span in found if not overlaps(span, claimed))])


def _unclaimed(markers: Iterable[InjectedRule], text: str, claimed: list[Span]) -> list[tuple[Span, bool]]:
    return [found for marker in markers for found in marker.find(text) if not overlaps(found[0], claimed)]
