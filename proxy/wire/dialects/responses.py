"""OpenAI's Responses API."""

import re
from typing import Any

from memtoll.proxy.wire.dialects.dialect import Dialect, ResponseBuilder
from memtoll.proxy.wire.messages import (
    OPAQUE,
    attachment,
    content_message,
    listed_tools,
    message,
    read_content,
    role_of,
    system_prompt,
    tool_call,
    tool_result,
)
from memtoll.proxy.wire.types import Message
from memtoll.proxy.wire.values import Object, as_object, as_text, canonical, objects, pick

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.done")
_OPAQUE_ITEMS = ("item_reference", "compaction")


def _call(item: Object) -> tuple[Any, Any, Any]:
    """The id, name and arguments of a call to a function or to one of the provider's tools."""
    arguments = pick(item, "arguments", "input", "action", "code", "queries", "operation")
    return pick(item, "call_id", "id"), pick(item, "name", "type"), arguments


def _turn(value: Any) -> list[Message]:
    item = value if isinstance(value, dict) else {"content": value}
    kind = as_text(item.get("type")) or ("message" if "content" in item else "item_reference")
    if kind == "message":
        return [content_message(role_of(item.get("role")), item.get("content"))]
    if kind.endswith("_call"):
        return [message("assistant", "", [tool_call(*_call(item))])]
    if kind.endswith("_output"):
        return [tool_result(content_message("tool", item.get("output")), item.get("call_id"))]
    if kind in _OPAQUE_ITEMS:
        return [OPAQUE]
    return [] if kind == "reasoning" else [message("user", canonical(item))]


def _recognises(document: Object) -> bool:
    kinds = as_text(document.get("object")), as_text(document.get("type"))
    return kinds[0].startswith("response") or kinds[1].startswith("response.")


def _gather(builder: ResponseBuilder, document: Object) -> None:
    kind = as_text(document.get("type"))
    if not kind.startswith("response."):
        _gather_response(builder, document)
    elif kind.endswith(".delta"):
        _gather_delta(builder, kind, document.get("delta"))
    elif kind == "response.output_item.added":
        item = as_object(document.get("item"))
        if as_text(item.get("type")).endswith("_call"):
            builder.add_tool_call(*_call(item))
        elif item.get("type") == "message":
            builder.begin_paragraph()
    elif "response" in document:
        _gather_response(builder, as_object(document["response"]))
        if kind in _LAST_EVENTS:
            builder.ended = builder.usage_is_final = True
        if kind == "response.failed":
            builder.fail("the response failed")


def _gather_delta(builder: ResponseBuilder, kind: str, delta: Any) -> None:
    if kind in ("response.output_text.delta", "response.refusal.delta"):
        builder.add_text(delta)
    elif "reasoning" in kind:
        builder.add_reasoning(delta)
    elif builder.calls and "call" in kind:
        builder.calls[-1].arguments.append(as_text(delta))


def _gather_response(builder: ResponseBuilder, response: Object) -> None:
    builder.identify(response.get("id"), response.get("model"))
    builder.set_usage(response.get("usage"))
    builder.service_tier = as_text(response.get("service_tier")) or builder.service_tier
    reason = as_object(response.get("incomplete_details")).get("reason") or response.get("status")
    builder.finish_reason = as_text(reason) or builder.finish_reason
    if response.get("error") or response.get("status") == "failed":
        builder.fail(response.get("error") or "the response failed")
    if output := objects(response.get("output")):  # the whole of it, in place of the deltas
        builder.text, builder.unshown, builder.calls, builder.attachments = [], [], [], []
        for item in output:
            _gather_item(builder, item)


def _gather_item(builder: ResponseBuilder, item: Object) -> None:
    kind = as_text(item.get("type"))
    if kind == "reasoning":
        for part in objects(item.get("content") or item.get("summary")):
            builder.add_reasoning(part.get("text"))
    elif kind.endswith("_call"):
        builder.add_tool_call(*_call(item))
        if kind == "image_generation_call":
            builder.attachments.append(attachment({"data": item.get("result")}))
    elif item.get("role", "assistant") == "assistant" and (text := read_content(item.get("content"))[0]):
        builder.begin_paragraph()
        builder.add_text(text)


DIALECT = Dialect(
    api="responses",
    path=re.compile(r"/responses(/compact)?$"),
    preamble={"tools": listed_tools, "instructions": system_prompt},
    turns={"input": _turn},
    splits_turns=True,
    recognises=_recognises,
    gather=_gather,
)
