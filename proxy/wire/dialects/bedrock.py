"""Bedrock's Converse API, whose shapes Amazon's Nova models also use when they are invoked directly."""

from typing import Any

from memtoll.proxy.wire.dialects import generic
from memtoll.proxy.wire.dialects.dialect import KNOWN_BY_RESPONSE, Dialect, ResponseBuilder
from memtoll.proxy.wire.messages import attachment, message, role_of, tool_call, tool_definitions, tool_result
from memtoll.proxy.wire.types import Message, Role
from memtoll.proxy.wire.values import Object, as_list, as_object, as_text, canonical, objects, pick

_MEDIA = ("image", "document", "video", "audio")
_EVENTS = ("messageStart", "contentBlockStart", "contentBlockDelta", "messageStop")


def _tools(config: Any) -> list[Message]:
    specs = [as_object(tool.get("toolSpec")) for tool in objects(as_object(config).get("tools"))]
    return tool_definitions(
        spec | {"parameters": as_object(spec.get("inputSchema")).get("json")} for spec in specs if spec
    )


def _system(blocks: Any) -> list[Message]:
    return _messages("system", blocks) if blocks else []


def _turn(item: Any) -> list[Message]:
    turn = as_object(item)
    return _messages(role_of(turn.get("role")), turn.get("content"))


def _messages(role: Role, blocks: Any) -> list[Message]:
    """Tool results, which this API puts inside a turn, become messages of their own."""
    results, calls, texts, attachments = [], [], [], []
    for given in as_list(blocks):
        block = given if isinstance(given, dict) else {"text": given}
        if use := as_object(block.get("toolUse")):
            calls.append(tool_call(use.get("toolUseId"), use.get("name"), use.get("input")))
        elif result := as_object(block.get("toolResult")):
            results.append(tool_result(_messages("tool", result.get("content"))[-1], result.get("toolUseId")))
        elif pick(block, *_MEDIA):
            attachments.append(attachment(block))
        elif text := _text(block):
            texts.append(text)
    if results and not (calls or texts or attachments):
        return results
    return [*results, message(role, "\n".join(texts), calls, attachments)]


def _text(block: Object) -> str:
    if "json" in block:
        return canonical(block["json"])
    guarded = as_object(as_object(block.get("guardContent")).get("text"))
    return as_text((guarded or block).get("text"))


def _recognises(document: Object) -> bool:
    is_whole = "stopReason" in document and "message" in as_object(document.get("output"))
    return is_whole or any(event in document for event in _EVENTS)


def _gather(builder: ResponseBuilder, document: Object) -> None:
    if start := as_object(document.get("contentBlockStart")):
        _gather_block(builder, as_object(start.get("start")))
    elif delta := as_object(as_object(document.get("contentBlockDelta")).get("delta")):
        builder.add_text(delta.get("text"))
        builder.add_reasoning(as_object(delta.get("reasoningContent")).get("text"))
        if builder.calls:
            builder.calls[-1].arguments.append(as_text(as_object(delta.get("toolUse")).get("input")))
    for block in objects(as_object(as_object(document.get("output")).get("message")).get("content")):
        _gather_block(builder, block)
    if reason := as_text((as_object(document.get("messageStop")) or document).get("stopReason")):
        builder.finish_reason, builder.ended = reason, True
    totals = as_object(document.get("metadata")) or document
    builder.service_tier = as_text(as_object(totals.get("serviceTier")).get("type")) or builder.service_tier
    if usage := generic.stated_usage(totals):
        builder.set_usage(usage)
        builder.usage_is_final = True


def _gather_block(builder: ResponseBuilder, block: Object) -> None:
    if use := as_object(block.get("toolUse")):
        builder.add_tool_call(use.get("toolUseId"), use.get("name"), use.get("input"))
    elif text := as_text(block.get("text")):
        builder.begin_paragraph()
        builder.add_text(text)
    else:
        thought = as_object(as_object(block.get("reasoningContent")).get("reasoningText"))
        builder.add_reasoning(thought.get("text"))


DIALECT = Dialect(
    api="bedrock",
    path=KNOWN_BY_RESPONSE,
    preamble={"toolConfig": _tools, "system": _system},
    turns={"messages": _turn},
    settings=("inferenceConfig",),
    recognises=_recognises,
    gather=_gather,
)
