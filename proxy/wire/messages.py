"""Building `Message`s, so that the same words are the same message in every API."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import xxhash

from memtoll.proxy.wire.types import Message, Role, ToolCall
from memtoll.proxy.wire.values import Object, as_list, as_object, as_text, canonical, objects, pick, read_json

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "model": "assistant",
    "tool": "tool",
    "function": "tool",
}
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning", "reasoning_text")
_ATTACHMENT_WORDS = ("image", "audio", "video", "file", "document", "screenshot")
# Where the APIs keep an attachment's bytes or address, from the outside in.
_LOCATORS = (
    *("image_url", "video_url", "audio_url", "input_audio", "file", "source", "inlineData", "inline_data"),
    *("fileData", "file_data", "data", "url", "file_url", "fileUri", "file_uri", "file_id"),
)
_STANDARD_BASE64 = bytes.maketrans(b"-_", b"+/")

_encode = msgspec.msgpack.Encoder().encode

OPAQUE = Message(id=0, role="assistant", text="")
"""What a dialect gives for an item that only the provider can read. It is in no request's `messages`."""


def role_of(name: Any) -> Role:
    return _ROLES.get(as_text(name), "user")


def message(
    role: Role, text: str, tool_calls: Sequence[ToolCall] = (), attachments: Sequence[int] = ()
) -> Message:
    """`attachments` are hashes, from `attachment`."""
    identity = xxhash.xxh3_64_intdigest(_encode((role, text, tool_calls, attachments)))
    return Message(
        id=identity, role=role, text=text, tool_calls=tuple(tool_calls), attachments=len(attachments)
    )


def tool_call(identifier: Any, name: Any, arguments: Any) -> ToolCall:
    """`arguments` is a value or its JSON. Text that is not JSON stays as it is."""
    if isinstance(arguments, str):
        parsed = read_json(arguments or "{}")
        text = arguments if parsed is None else canonical(parsed)
    else:
        text = canonical({} if arguments is None else arguments)
    return ToolCall(as_text(identifier), as_text(name), text)


def attachment(part: Object) -> int:
    """A hash of an image's, a sound's or a file's bytes or address, however the API wraps them."""
    inner: Any = part
    while isinstance(inner, dict):
        inner = pick(inner, *_LOCATORS)
    if not isinstance(inner, str):
        return xxhash.xxh3_64_intdigest(canonical(part).encode())
    data = inner.partition(",")[2] if inner.startswith("data:") else inner
    return xxhash.xxh3_64_intdigest(data.encode().translate(_STANDARD_BASE64))


def read_content(content: Any) -> tuple[str, list[int]]:
    """The text and the attachments of a string, or of a list of typed parts. Reasoning is left out."""
    if isinstance(content, str):
        return content, []
    texts, attachments = [], []
    for part in as_list(content):
        fields = as_object(part)
        kind = as_text(fields.get("type"))
        if kind in _THOUGHTS:
            continue
        if isinstance(text := pick(fields, "text", "refusal") if fields else part, str):
            texts.append(text)
        elif any(word in kind for word in _ATTACHMENT_WORDS):
            attachments.append(attachment(fields))
        else:
            texts.append(canonical({k: v for k, v in fields.items() if k != "cache_control"} or part))
    return "\n".join(filter(None, texts)), attachments


def content_message(role: Role, content: Any, tool_calls: Sequence[ToolCall] = ()) -> Message:
    text, attachments = read_content(content)
    return message(role, text, tool_calls, attachments)


def tool_result(result: Message, answers: Any) -> Message:
    """`result`, with the call that it answers. Its id stays that of its content."""
    return msgspec.structs.replace(result, answers=as_text(answers))


def system_prompt(content: Any) -> list[Message]:
    return [content_message("system", content)] if content else []


def tool_definitions(tools: Iterable[Object]) -> list[Message]:
    """One message for all the tools. A function is reduced to its name, description and parameters."""
    definitions = []
    for tool in tools:
        function = as_object(tool.get("function")) or tool
        schema = pick(
            function, "parameters", "input_schema", "parametersJsonSchema", "parameters_json_schema"
        )
        if schema is None and tool.get("type", "function") != "function":
            definitions.append(tool)
        else:
            parts = {"name": function.get("name"), "description": function.get("description")}
            definitions.append({k: v for k, v in (parts | {"parameters": schema}).items() if v} or tool)
    return [message("tools", canonical(definitions))] if definitions else []


def listed_tools(value: Any) -> list[Message]:
    """`tool_definitions`, for an API that gives its tools as a plain list."""
    return tool_definitions(objects(value))


def plain_inputs(value: Any) -> list[Message]:
    """A prompt or an embedding's input: text or token ids, one or several."""
    items = as_list(value)
    if items and isinstance(items[0], int):
        items = [items]
    return [_token_ids(item) if isinstance(item, list) else content_message("user", item) for item in items]


def _token_ids(ids: list[Any]) -> Message:
    return msgspec.structs.replace(message("user", canonical(ids)), token_ids=len(ids))


def with_calls(turn: Message, calls: Sequence[ToolCall]) -> Message:
    """The same message with further tool calls."""
    return message(turn.role, turn.text, (*turn.tool_calls, *calls), [turn.id] * turn.attachments)


def defined_tools(definitions: Message) -> list[tuple[str, str]]:
    """The name and the JSON of each tool in a message from `tool_definitions`."""
    tools = objects(read_json(definitions.text))
    return [(as_text(pick(tool, "name", "server_label", "type")), canonical(tool)) for tool in tools]
