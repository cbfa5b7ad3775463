"""Where in a parsed body each of a request's messages stands.

The dialect's own readers say which messages an item holds and what text a block adds, so the two agree.
"""

from dataclasses import dataclass, field
from typing import Any

from memtoll.proxy.wire.apis import DIALECTS
from memtoll.proxy.wire.dialects.dialect import Reader
from memtoll.proxy.wire.edit.shapes import Shape, is_call, is_result
from memtoll.proxy.wire.messages import OPAQUE, with_calls
from memtoll.proxy.wire.types import Message
from memtoll.proxy.wire.values import Object, as_list, as_object, canonical, objects, pick, read_json


class Uneditable(ValueError):
    """The message says why, with "it" for the request."""


@dataclass
class Located:
    message: Message
    holder: Any = None
    key: str | int = ""
    """`holder[key]` is its content: a string, blocks, or the object that Gemini takes as a result."""
    nodes: list[Object] = field(default_factory=list)
    """The objects that go if it goes whole. None, where it is only a string."""
    calls: list[Object] = field(default_factory=list)
    """One for each of the message's `tool_calls`."""


def locate(shape: Shape, fields: Object) -> list[Located]:
    """One for each of `parse_request`'s messages, in its order."""
    dialect = DIALECTS[shape.api]
    found: list[Located] = []
    for key, reader in dialect.preamble.items():
        if fields.get(key) is not None:
            found += _in_preamble(shape, fields, key, read(reader, fields[key]))
    for key, reader in dialect.turns.items():
        if isinstance(fields.get(key), str):
            found += [Located(each, fields, key) for each in read(reader, fields[key])]
        elif fields.get(key) is not None:
            items = [item for item in as_list(fields[key]) if item is not None]
            fields[key] = [shape.user_turn(item) if isinstance(item, str) else item for item in items]
            turns = [each for item in fields[key] for each in _in_turn(shape, item, read(reader, item))]
            found += _joined(turns) if dialect.splits_turns else turns
    return found


def read(reader: Reader, value: Any) -> list[Message]:
    """As for the tape, where lone surrogates are spelled out."""
    return [each for each in reader(read_json(canonical(value))) if each is not OPAQUE]


def _in_preamble(shape: Shape, fields: Object, key: str, messages: list[Message]) -> list[Located]:
    value = fields[key]
    if len(messages) != 1:  # several prompts
        return [Located(each, value, index) for index, each in enumerate(messages)]
    if messages[0].role == "tools":
        return [Located(messages[0])]
    if shape.content in as_object(value):
        return [Located(messages[0], value, shape.content)]
    return [Located(messages[0], fields, key)]


def _in_turn(shape: Shape, item: Any, messages: list[Message]) -> list[Located]:
    turn = as_object(item)
    if not shape.alternates:
        legacy = objects(turn.get("function_call"))
        calls = [turn] if shape.api == "responses" else objects(turn.get("tool_calls")) or legacy
        key = next((key for key in ("content", "output", "refusal") if turn.get(key) is not None), "content")
        return [Located(each, turn, key, [turn], calls[: len(each.tool_calls)]) for each in messages]
    blocks = objects(turn.get(shape.content))
    results = [block for block in blocks if is_result(block)]
    own = [block for block in blocks if not is_result(block)] if results else [turn]
    return [
        _in_result(each, results.pop(0))
        if each.role == "tool" and results
        else Located(each, turn, shape.content, own, [block for block in blocks if is_call(block)])
        for each in messages
    ]


def _in_result(message: Message, block: Object) -> Located:
    if response := as_object(pick(block, "functionResponse", "function_response")):
        return Located(message, response, "response", [block])
    return Located(message, as_object(block.get("toolResult")) or block, "content", [block])


def _joined(items: list[Located]) -> list[Located]:
    """The assistant's calls belong to its message just before them, as in `parse_request`."""
    joined: list[Located] = []
    for each in items:
        if each.calls and joined and joined[-1].message.role == "assistant":
            joined[-1].message = with_calls(joined[-1].message, each.message.tool_calls)
            joined[-1].calls += each.calls
        else:
            joined.append(each)
    return joined
