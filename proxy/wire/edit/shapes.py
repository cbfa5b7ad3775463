"""What an editor must know of each API, beyond what its dialect reads."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from memtoll.proxy.wire.types import Api
from memtoll.proxy.wire.values import Object, as_object, as_text, pick

_THOUGHTS = ("thinking", "redacted_thinking", "reasoning")


@dataclass(frozen=True)
class Shape:
    api: Api
    turns: str = "messages"
    """The request's key that lists the conversation."""
    content: str = "content"
    """A turn's key that holds its text or its blocks."""
    text_type: Mapping[str, str] = field(default_factory=dict)
    """What a block of text has beside its text."""
    takes_strings: bool = True
    """A turn's content may be a string."""
    alternates: bool = False
    """The conversation must begin with the user, and the two sides must take turns."""

    def text_block(self, text: str) -> Object:
        return {**self.text_type, "text": text}

    def user_turn(self, text: str) -> Object:
        return {"role": "user", self.content: text if self.takes_strings else [self.text_block(text)]}


SHAPES: dict[Api, Shape] = {
    shape.api: shape
    for shape in (
        Shape("chat", text_type={"type": "text"}),
        Shape("completions"),
        Shape("responses", turns="input", text_type={"type": "input_text"}),
        Shape("anthropic", text_type={"type": "text"}, alternates=True),
        Shape("gemini", turns="contents", content="parts", takes_strings=False, alternates=True),
        Shape("bedrock", takes_strings=False, alternates=True),
        Shape("ollama"),
    )
}


def is_call(block: Any) -> bool:
    fields = as_object(block)
    named = pick(fields, "functionCall", "function_call", "toolUse")
    return bool(named) or as_text(fields.get("type")).endswith("tool_use")


def is_result(block: Any) -> bool:
    fields = as_object(block)
    named = pick(fields, "functionResponse", "function_response", "toolResult")
    return bool(named) or as_text(fields.get("type")).endswith("tool_result")


def is_thought(block: Any) -> bool:
    fields = as_object(block)
    return fields.get("type") in _THOUGHTS or bool(pick(fields, "thought", "reasoningContent"))


def is_cache_point(block: Any) -> bool:
    """Bedrock's mark for the end of a cached prefix, which is a block of its own."""
    return "cachePoint" in as_object(block)
