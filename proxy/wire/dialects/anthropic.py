"""Anthropic's Messages API."""

import re
from typing import Any

from memtoll.proxy.wire.dialects.dialect import Dialect, ResponseBuilder
from memtoll.proxy.wire.messages import (
    content_message,
    listed_tools,
    role_of,
    system_prompt,
    tool_call,
    tool_result,
)
from memtoll.proxy.wire.types import Message
from memtoll.proxy.wire.values import Object, as_list, as_object, as_text, objects, pick

_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


def _turn(item: Any) -> list[Message]:
    """Tool results, which this API puts inside a turn, become messages of their own."""
    turn = item if isinstance(item, dict) else {"content": item}
    results, calls, rest = [], [], []
    for block in as_list(turn.get("content")):
        kind = as_text(as_object(block).get("type"))
        if kind.endswith("tool_result"):
            results.append(
                tool_result(content_message("tool", block.get("content")), block.get("tool_use_id"))
            )
        elif kind.endswith("tool_use"):
            calls.append(tool_call(block.get("id"), block.get("name"), block.get("input")))
        else:
            rest.append(block)
    if results and not calls and not rest:
        return results
    said = content_message(role_of(turn.get("role")), rest, calls)
    return [said, *results] if calls else [*results, said]


def _recognises(document: Object) -> bool:
    return document.get("type") in ("message", "message_start", "message_delta", "content_block_delta")


def _gather(builder: ResponseBuilder, document: Object) -> None:
    kind = document.get("type")
    if kind == "content_block_delta":
        delta = as_object(document.get("delta"))
        builder.add_text(delta.get("text"))
        builder.add_reasoning(pick(delta, "thinking", "content"))
        if (piece := as_text(delta.get("partial_json"))) and builder.calls:
            builder.open_calls.get(_index(document), builder.calls[-1]).arguments.append(piece)
    elif kind == "content_block_start":
        _gather_block(builder, as_object(document.get("content_block")), _index(document))
    elif kind == "message_delta":
        builder.finish_reason = (
            as_text(as_object(document.get("delta")).get("stop_reason")) or builder.finish_reason
        )
        usage = as_object(document.get("usage"))
        if not any(usage.get(key) for key in _INPUT_COUNTS):  # zeros that a gateway filled in
            usage = {key: value for key, value in usage.items() if key not in _INPUT_COUNTS}
        builder.set_usage(usage)
        builder.usage_is_final = "output_tokens" in usage
    elif kind == "message_stop":
        builder.ended = True
    else:
        whole = as_object(document.get("message")) if kind == "message_start" else document
        builder.identify(whole.get("id"), whole.get("model"))
        builder.set_usage(whole.get("usage"))
        builder.finish_reason = as_text(whole.get("stop_reason")) or builder.finish_reason
        for block in objects(whole.get("content")):
            _gather_block(builder, block, None)


def _index(event: Object) -> int | None:
    index = event.get("index")
    return index if isinstance(index, int) else None


def _gather_block(builder: ResponseBuilder, block: Object, index: int | None) -> None:
    kind = as_text(block.get("type"))
    if kind.endswith("tool_use"):
        builder.open_calls[index] = builder.add_tool_call(
            block.get("id"), block.get("name"), block.get("input")
        )
    elif kind == "text":
        builder.begin_paragraph()
        builder.add_text(block.get("text"))
    else:
        builder.add_reasoning(pick(block, "thinking", "content"))


DIALECT = Dialect(
    api="anthropic",
    path=re.compile(r"/messages$|/anthropic/models/[^/]+:(rawPredict|streamRawPredict)$"),
    preamble={"tools": listed_tools, "system": system_prompt},
    turns={"messages": _turn},
    recognises=_recognises,
    gather=_gather,
)
