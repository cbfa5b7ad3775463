"""Ollama's own `/api/chat` and `/api/generate`. A stream is one JSON document to a line."""

from typing import Any

from memtoll.proxy.wire.dialects import generic
from memtoll.proxy.wire.dialects.dialect import KNOWN_BY_RESPONSE, Dialect, ResponseBuilder
from memtoll.proxy.wire.messages import (
    attachment,
    listed_tools,
    message,
    plain_inputs,
    role_of,
    system_prompt,
    tool_call,
    tool_result,
)
from memtoll.proxy.wire.types import Message
from memtoll.proxy.wire.values import Object, as_list, as_object, as_text, objects, pick


def _images(value: Any) -> list[Message]:
    return _turn({"images": value}) if value else []


def _calls(turn: Object) -> list[tuple[Any, Any, Any]]:
    """The id, name and arguments of each."""
    calls = [(call.get("id"), as_object(call.get("function"))) for call in objects(turn.get("tool_calls"))]
    return [(identifier, function.get("name"), function.get("arguments")) for identifier, function in calls]


def _turn(item: Any) -> list[Message]:
    turn = as_object(item)
    calls = [tool_call(*call) for call in _calls(turn)]
    images = [attachment({"data": image}) for image in as_list(turn.get("images"))]
    said = message(role_of(turn.get("role")), as_text(turn.get("content")), calls, images)
    return [tool_result(said, pick(turn, "tool_call_id", "tool_name")) if said.role == "tool" else said]


def _recognises(document: Object) -> bool:
    has_answer = "message" in document or "response" in document
    return has_answer and "model" in document and isinstance(document.get("done"), bool)


def _gather(builder: ResponseBuilder, document: Object) -> None:
    builder.identify(None, document.get("model"))
    said = as_object(document.get("message")) or document
    builder.add_text(pick(said, "content", "response"))
    builder.add_reasoning(said.get("thinking"))
    for call in _calls(said):
        builder.add_tool_call(*call)
    if document.get("done"):
        builder.finish_reason = as_text(document.get("done_reason"))
        builder.set_usage(generic.stated_usage(document))
        builder.ended = builder.usage_is_final = True


DIALECT = Dialect(
    api="ollama",
    path=KNOWN_BY_RESPONSE,
    preamble={
        "tools": listed_tools,
        "system": system_prompt,
        "context": plain_inputs,
        "images": _images,
        "prompt": plain_inputs,
        "suffix": plain_inputs,
    },
    turns={"messages": _turn},
    settings=("options",),
    recognises=_recognises,
    gather=_gather,
)
