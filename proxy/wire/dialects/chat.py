"""OpenAI's chat completions, and the many servers that copy them."""

import re
from typing import Any

from memtoll.proxy.wire.dialects.dialect import Dialect, ResponseBuilder
from memtoll.proxy.wire.messages import (
    attachment,
    content_message,
    listed_tools,
    role_of,
    tool_call,
    tool_result,
)
from memtoll.proxy.wire.types import Message
from memtoll.proxy.wire.values import Object, as_object, as_text, canonical, objects, pick


def _function(call: Object) -> tuple[Any, Any]:
    """A tool call's name and arguments."""
    function = as_object(pick(call, "function", "custom"))
    return function.get("name"), pick(function, "arguments", "input")


def _tool_calls(turn: Object) -> list[Object]:
    legacy = turn.get("function_call")
    return objects(turn.get("tool_calls")) or ([{"function": legacy}] if legacy else [])


def _turn(item: Any) -> list[Message]:
    turn = item if isinstance(item, dict) else {"content": item}
    calls = [tool_call(call.get("id"), *_function(call)) for call in _tool_calls(turn)]
    said = content_message(role_of(turn.get("role")), pick(turn, "content", "refusal"), calls)
    return [tool_result(said, pick(turn, "tool_call_id", "name")) if said.role == "tool" else said]


def gather(builder: ResponseBuilder, document: Object) -> None:
    builder.identify(document.get("id"), document.get("model"))
    if fingerprint := document.get("system_fingerprint"):
        builder.fingerprint = as_text(fingerprint)
    if isinstance(provider := document.get("provider"), str) and provider:
        builder.provider = provider
    if tier := document.get("service_tier"):
        builder.service_tier = as_text(tier)
    usage = document.get("usage") or ("x_groq" in document and as_object(document["x_groq"]).get("usage"))
    choices = objects(document.get("choices"))
    for position, choice in enumerate(choices):
        usage = usage or choice.get("usage")
        if choice.get("index", position):
            _gather_further_choice(builder, choice)
        else:
            _gather_choice(builder, choice)
    if usage:
        builder.set_usage(usage)
        builder.usage_is_final = builder.ended or not choices


def _gather_choice(builder: ResponseBuilder, choice: Object) -> None:
    whole = choice.get("message")
    if isinstance(whole, dict) and any(value for key, value in whole.items() if key != "role"):
        builder.text, builder.calls = [], []  # Perplexity sends the message so far beside each delta
        _gather_message(builder, whole, is_delta=False)
    elif isinstance(delta := choice.get("delta"), dict):
        _gather_message(builder, delta, is_delta=True)
    else:
        builder.add_text(choice.get("text"))
    if reason := choice.get("finish_reason"):
        builder.finish_reason, builder.ended = as_text(reason), True
    if choice.get("error") or reason == "error":
        builder.fail(choice.get("error") or "the provider ended the response with an error")


def _gather_message(builder: ResponseBuilder, said: Object, is_delta: bool) -> None:
    content = said.get("content")
    if isinstance(content, list):
        _gather_parts(builder, objects(content))
    else:
        builder.add_text(content or said.get("refusal") or as_object(said.get("audio")).get("transcript"))
    if len(said) > 1 or not content:
        builder.add_reasoning(said.get("reasoning_content") or said.get("reasoning"))
        builder.attachments += map(attachment, objects(said.get("images")))
        builder.is_grounded |= any("url_citation" in note for note in objects(said.get("annotations")))
        for call in _tool_calls(said):
            if is_delta:
                _gather_call_delta(builder, call)
            else:
                builder.add_tool_call(call.get("id"), *_function(call))


def _gather_parts(builder: ResponseBuilder, parts: list[Object]) -> None:
    for part in parts:
        builder.add_text(part.get("text"))
        for thought in objects(part.get("thinking")):
            builder.add_reasoning(thought.get("text"))


def _gather_further_choice(builder: ResponseBuilder, choice: Object) -> None:
    said = as_object(choice.get("delta") or choice.get("message"))
    builder.add_reasoning(pick(said, "content", "reasoning_content", "reasoning") or choice.get("text"))
    for call in _tool_calls(said):
        builder.add_reasoning(_function(call)[1])


def _gather_call_delta(builder: ResponseBuilder, delta: Object) -> None:
    """A new id starts a new call, whatever the index says: some servers give none, or always 0."""
    index = delta.get("index") if isinstance(delta.get("index"), int) else None
    identifier = as_text(delta.get("id"))
    name, arguments = _function(delta)
    call = builder.open_calls.get(index)
    if identifier and call and call.id not in ("", identifier):
        call = builder.open_calls.get(identifier)
    elif call and not identifier and name and call.name and call.arguments and name != call.name:
        call = None
    elif call is None and not identifier and not name and builder.calls:
        call = builder.calls[-1]
    call = call or builder.add_tool_call(identifier, name)
    call.id, call.name = call.id or identifier, call.name or as_text(name)
    builder.open_calls[index] = builder.open_calls[call.id] = call
    if arguments:
        call.arguments.append(arguments if isinstance(arguments, str) else canonical(arguments))


DIALECT = Dialect(
    api="chat",
    path=re.compile(r"/chat/completions$"),
    preamble={"tools": listed_tools, "functions": listed_tools},
    turns={"messages": _turn},
    recognises=lambda document: "choices" in document,
    gather=gather,
)
