"""Gemini's `generateContent`, on Google's own host and on Vertex AI. Requests may spell keys either way."""

import re
from typing import Any

from memtoll.proxy.wire.dialects.dialect import Dialect, ResponseBuilder
from memtoll.proxy.wire.messages import attachment, message, role_of, tool_call, tool_definitions, tool_result
from memtoll.proxy.wire.types import Message, Role
from memtoll.proxy.wire.values import Object, as_list, as_object, as_text, canonical, objects, pick

_MEDIA = ("inlineData", "inline_data", "fileData", "file_data")
_CODE = ("executableCode", "executable_code", "codeExecutionResult", "code_execution_result")

RESULT_KEYS = ("result", "output", "content")
"""A tool's response must be an object, so clients wrap a plain result under one of these."""


def _tools(value: Any) -> list[Message]:
    groups = [
        objects(pick(t, "functionDeclarations", "function_declarations")) or [t] for t in objects(value)
    ]
    return tool_definitions(tool for group in groups for tool in group)


def _system(value: Any) -> list[Message]:
    return turn(value, "system") if value else []


def turn(item: Any, role: Role | None = None) -> list[Message]:
    """Function responses, which this API puts inside a turn, become messages of their own."""
    content = item if isinstance(item, dict) else {"parts": item}
    results, calls, texts, attachments = [], [], [], []
    for given in as_list(content.get("parts")):
        part = given if isinstance(given, dict) else {"text": given}
        if call := as_object(pick(part, "functionCall", "function_call")):
            calls.append(tool_call(call.get("id"), call.get("name"), call.get("args")))
        elif result := as_object(pick(part, "functionResponse", "function_response")):
            media = [attachment(inner) for inner in objects(result.get("parts"))]
            said = message("tool", _result_text(result.get("response")), (), media)
            results.append(tool_result(said, result.get("name")))
        elif pick(part, *_MEDIA):
            attachments.append(attachment(part))
        elif not part.get("thought") and (text := _text(part)):
            texts.append(text)
    if results and not (calls or texts or attachments):
        return results
    return [*results, message(role or role_of(content.get("role")), "\n".join(texts), calls, attachments)]


def _text(part: Object) -> str:
    if "text" in part:
        return as_text(part["text"])
    code = pick(part, *_CODE)
    return canonical(code) if code else ""


def _result_text(response: Any) -> str:
    """The API takes only an object, so callers wrap a plain result under one of these keys."""
    wrapped = pick(as_object(response), *RESULT_KEYS)
    return wrapped if isinstance(wrapped, str) and len(response) == 1 else canonical(response)


def _recognises(document: Object) -> bool:
    return "candidates" in document or "promptFeedback" in document or "usageMetadata" in document


def _gather(builder: ResponseBuilder, document: Object) -> None:
    builder.identify(document.get("responseId"), pick(document, "modelVersion", "model"))
    reason = as_object(document.get("promptFeedback")).get("blockReason")
    for position, candidate in enumerate(objects(document.get("candidates"))):
        is_first = not candidate.get("index", position)
        for part in objects(as_object(candidate.get("content")).get("parts")):
            if part.get("thought") or not is_first:
                builder.add_reasoning(part.get("text"))
            elif call := as_object(part.get("functionCall")):
                builder.add_tool_call(call.get("id"), call.get("name"), call.get("args"))
            elif pick(part, *_MEDIA):
                builder.attachments.append(attachment(part))
            else:
                builder.add_text(_text(part))
        builder.is_grounded |= bool(as_object(candidate.get("groundingMetadata")).get("webSearchQueries"))
        if is_first:
            reason = candidate.get("finishReason") or reason
    if reason:
        builder.finish_reason, builder.ended = as_text(reason), True
    usage = as_object(document.get("usageMetadata"))
    if "promptTokenCount" in usage or "totalTokenCount" in usage:
        builder.usage, builder.usage_is_final = (
            usage,
            builder.ended,
        )  # each report stands alone, and omits zeros


DIALECT = Dialect(
    api="gemini",
    path=re.compile(r":(generateContent|streamGenerateContent)$"),
    preamble={"tools": _tools, "systemInstruction": _system, "system_instruction": _system},
    turns={"contents": turn},
    settings=("generationConfig", "generation_config"),
    recognises=_recognises,
    gather=_gather,
)
