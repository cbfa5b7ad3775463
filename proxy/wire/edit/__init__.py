"""Editing a request's body in its API's own shape, so that it stays valid.

Edits name messages by their place in `Request.messages`, as `parse_request` gives them. What is to go is
first marked (`nodes.py`), so that no place shifts, and then swept away while the rest is mended.
"""

import json
from collections.abc import Mapping, Sequence

from msgspec import Struct

from memtoll.proxy.wire.edit.locate import Located, Uneditable, locate
from memtoll.proxy.wire.edit.mend import mend
from memtoll.proxy.wire.edit.nodes import discard
from memtoll.proxy.wire.edit.shapes import SHAPES, Shape
from memtoll.proxy.wire.edit.text import Replacement, replace_text
from memtoll.proxy.wire.edit.tools import drop_tools
from memtoll.proxy.wire.types import Api, ToolCall
from memtoll.proxy.wire.values import Object, as_text, parse_json

__all__ = ["Edits", "Replacement", "Uneditable", "edit_request"]


class Edits(Struct, frozen=True, kw_only=True):
    texts: Mapping[int, Sequence[Replacement]] = {}
    """By a message's place: ranges of its text that do not overlap, each with what takes its place."""
    messages: frozenset[int] = frozenset()
    """The places of messages that go whole. A tool's call and its result go together."""
    tools: frozenset[str] = frozenset()
    """The names of tools that go, with the earlier calls to them."""

    def __bool__(self) -> bool:
        return bool(self.texts or self.messages or self.tools)


def edit_request(api: Api, body: bytes, edits: Edits) -> bytes:
    """Edit a decoded body. Raises `Uneditable`, and never makes only some of the edits."""
    if not edits:
        return body
    shape = SHAPES.get(api)
    if shape is None:
        raise Uneditable("it is not in an API whose prompts memtoll can rewrite")
    try:
        fields = parse_json(body)
    except ValueError as error:
        raise Uneditable(f"its body is not JSON ({error})") from error
    if not isinstance(fields, dict):
        raise Uneditable("its body is not a JSON object")
    located = locate(shape, fields)
    if any(not 0 <= place < len(located) for place in (*edits.texts, *edits.messages)):
        raise Uneditable("an edit names a message that it does not have")
    for place, replacements in edits.texts.items():
        if place not in edits.messages:
            replace_text(shape, located[place], replacements)
    _drop_messages(shape, located, edits)
    drop_tools(fields, edits.tools)
    mend(shape, fields)
    # A lone surrogate goes back to being the escape that it came as.
    return json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode("utf-8", "backslashreplace")


def _drop_messages(shape: Shape, located: Sequence[Located], edits: Edits) -> None:
    unanswered: list[tuple[ToolCall, Object, bool]] = []
    for place, each in enumerate(located):
        is_dropped = place in edits.messages
        if each.message.role != "tool":
            if is_dropped or any(_is_of_server(node, edits) for node in each.nodes):
                _drop(shape, each)
            if each.calls:
                unanswered = []
            for call, node in zip(each.message.tool_calls, each.calls, strict=True):
                goes = is_dropped or call.name in edits.tools or _is_of_server(node, edits)
                unanswered.append((call, node, goes))
                if goes:
                    discard(node)
        elif (found := _answered(each.message.answers, [call for call, _, _ in unanswered])) is not None:
            _, node, goes = unanswered.pop(found)
            if goes or is_dropped:
                discard(node)
                _drop(shape, each)
        elif is_dropped:  # the provider holds the call, and waits for a result
            replace_text(shape, each, [Replacement(0, len(each.message.text))])


def _is_of_server(item: Object, edits: Edits) -> bool:
    """In the Responses API, an MCP server is offered as one tool, and its items bear that name."""
    return as_text(item.get("server_label")) in edits.tools


def _drop(shape: Shape, located: Located) -> None:
    if not located.nodes:
        replace_text(shape, located, [Replacement(0, len(located.message.text))])
    for node in located.nodes:
        discard(node)


def _answered(answers: str, calls: Sequence[ToolCall]) -> int | None:
    """Which of the calls a result answers: by id, by the tool's name, or else by their order."""
    matching = (index for index, call in enumerate(calls) if answers in (call.id, call.name, ""))
    return next(matching, None)
