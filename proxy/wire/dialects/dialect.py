"""What an API must supply to be understood, and the builder that its responses are gathered into."""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from memtoll.proxy.wire.types import Api, Message
from memtoll.proxy.wire.usage import as_count
from memtoll.proxy.wire.values import Object, as_text, canonical

KNOWN_BY_RESPONSE = re.compile(r"(?!)")
"""The `path` of an API whose paths other programs use too."""


@dataclass(slots=True)
class PartialToolCall:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)


class ResponseBuilder:
    """A response so far. A dialect adds each JSON document to it: the whole body, or one event."""

    def __init__(self) -> None:
        self.id = self.model = self.fingerprint = self.service_tier = self.finish_reason = ""
        self.provider = ""
        self.error: str | None = None
        self.text: list[str] = []
        self.unshown: list[str] = []
        self.attachments: list[int] = []
        self.calls: list[PartialToolCall] = []
        self.open_calls: dict[Hashable, PartialToolCall] = {}
        """The tool calls that later events may add to, by the index or the id that the stream gives them."""
        self.is_grounded = False
        """It shows that the provider searched, but not how often that is billed."""
        self.usage: Object = {}
        self.usage_is_final = False
        self.ended = False
        """An event that ends the stream has come."""

    def identify(self, identifier: Any, model: Any) -> None:
        if identifier and isinstance(identifier, str):
            self.id = identifier
        if model and isinstance(model, str):
            self.model = model

    def begin_paragraph(self) -> None:
        if self.text:
            self.text.append("\n")

    def add_text(self, text: Any) -> None:
        if text and isinstance(text, str):
            self.text.append(text)

    def add_reasoning(self, text: Any) -> None:
        if text and isinstance(text, str):
            self.unshown.append(text)

    def add_tool_call(self, identifier: Any, name: Any, arguments: Any = None) -> PartialToolCall:
        call = PartialToolCall(as_text(identifier), as_text(name))
        if arguments:
            call.arguments.append(arguments if isinstance(arguments, str) else canonical(arguments))
        self.calls.append(call)
        return call

    def set_usage(self, usage: Any) -> None:
        """Counts are cumulative: each keeps its last value that is not null. All zeros say nothing."""
        if isinstance(usage, dict) and (not self.usage or any(map(as_count, usage.values()))):
            self.usage.pop("total_tokens", None)  # it was the total of earlier counts
            self.usage.update({key: value for key, value in usage.items() if value is not None})

    def fail(self, error: Any) -> None:
        """Keep the first error: text, or an object with a message."""
        if self.error is None:
            said = error.get("message") if isinstance(error, dict) else error
            self.error = as_text(said) or canonical(error)


Reader = Callable[[Any], Sequence[Message]]


@dataclass(frozen=True, kw_only=True, eq=False)
class Dialect:
    api: Api
    path: re.Pattern[str]
    """Found in the path, less its query, of a POST to this API."""
    preamble: Mapping[str, Reader] = field(default_factory=dict)
    """The request's keys that are read whole, such as its tools, in the order of their messages."""
    turns: Mapping[str, Reader] = field(default_factory=dict)
    """The request's keys that list the conversation. The reader gets one item at a time."""
    settings: tuple[str, ...] = ()
    """The request's keys that hold generation settings of their own."""
    splits_turns: bool = False
    """One turn of the assistant's is spread over several items."""
    recognises: Callable[[Object], bool]
    """Whether a response's document is in this API's shape."""
    gather: Callable[[ResponseBuilder, Object], None]
