"""Reading a request.

An agent's request mostly repeats its last one. So the body is only split into its items, and an item is
parsed the first time that its bytes are seen.
"""

import itertools
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Raw
from xxhash import xxh3_64_intdigest

from memtoll.proxy.wire.apis import DIALECTS, model_in_path
from memtoll.proxy.wire.cache import Cache
from memtoll.proxy.wire.dialects.dialect import Reader
from memtoll.proxy.wire.messages import OPAQUE, with_calls
from memtoll.proxy.wire.types import Api, Message, Request
from memtoll.proxy.wire.usage import as_count
from memtoll.proxy.wire.values import Object, as_object, as_text, pick, read_json

_ENTRY_BYTES = 200  # what a cache's entry, a message or a tool call costs beside its text

_HIDDEN_CONTEXT = ("previous_response_id", "conversation", "cachedContent", "cached_content", "prompt")
_NOT_SETTINGS = {
    *_HIDDEN_CONTEXT,
    *(key for dialect in DIALECTS.values() for key in (*dialect.preamble, *dialect.turns)),
    *("prediction", "query", "documents", "model", "stream", "stream_options", "store", "background"),
    *("include", "encoding_format", "anthropic_version", "usage", "timeout", "api_key", "user"),
    *(
        "metadata",
        "labels",
        "prompt_cache_key",
        "safety_identifier",
        "session_id",
        "request_id",
        "keep_alive",
    ),
} - {"toolConfig"}  # Bedrock's tools, but a setting of Gemini's
_OUTPUT_LIMITS = ("max_completion_tokens", "max_output_tokens", "max_tokens", "num_predict")
_STREAMING_PATH = re.compile(r":stream|(converse|response)-stream$")
_SPELLINGS = {
    "maxTokens": "max_tokens",
    "maxOutputTokens": "max_output_tokens",
    "topP": "top_p",
    "topK": "top_k",
    "candidateCount": "n",
    "candidate_count": "n",
    "stopSequences": "stop_sequences",
    "presencePenalty": "presence_penalty",
    "frequencyPenalty": "frequency_penalty",
}

_split = msgspec.json.Decoder(dict[str, list[Raw] | dict[str, Raw] | str | float | int | bool | None]).decode
_encode = msgspec.json.Encoder().encode


def _size_of_messages(key: int, messages: Sequence[Message]) -> int:
    texts = [message.text for message in messages]
    texts += [call.arguments for message in messages for call in message.tool_calls]
    return _ENTRY_BYTES * (len(texts) + 1) + sum(map(sys.getsizeof, texts))


def _size_of_head(key: tuple[str, bytes, Api], head: Request) -> int:
    return 4 * _ENTRY_BYTES + len(key[0]) + 10 * len(key[1])  # parsed JSON is about ten times its text


_messages = Cache(24 << 20, _size_of_messages)
_heads = Cache(1 << 20, _size_of_head)


def parse_request(api: Api, path: str, body: bytes, changes: Mapping[str, Any] | None = None) -> Request:
    """Read a decoded body as it went upstream, with the proxy's `changes`. Do not alter the `params`."""
    dialect = DIALECTS.get(api)
    if dialect is None:
        return Request()
    fields = _fields(body)
    if changes:
        fields.update(changes)
    messages: list[Message] = []
    has_opaque_items = False
    for key, reader in dialect.preamble.items():
        if (value := fields.pop(key, None)) is not None:
            messages += _read([Raw(_encode(value))], reader)
    for key, reader in dialect.turns.items():
        if (value := fields.pop(key, None)) is not None:
            is_split = isinstance(value, list) and not (changes and key in changes)
            turns = _read(value if is_split else _items(value), reader)
            if dialect.splits_turns:
                readable = [turn for turn in turns if turn is not OPAQUE]
                has_opaque_items = len(readable) < len(turns)
                turns = _join_turns(readable)
            messages += turns
    head = _head(api, path, _encode(fields))
    params = head.params
    if api == "generic":  # any text under a key that is not known may be content
        params = {key: value for key, value in params.items() if isinstance(value, int | float)}
    return msgspec.structs.replace(
        head, params=params, messages=tuple(messages), has_opaque_items=has_opaque_items
    )


def _fields(body: bytes) -> Object:
    """The top level, with the items of its lists and objects left as bytes."""
    try:
        return _split(body)
    except (ValueError, msgspec.DecodeError, RecursionError):
        fields = as_object(read_json(body))
        return {key: _items(value) if isinstance(value, list) else value for key, value in fields.items()}


def _items(value: Any) -> list[Raw]:
    return [Raw(_encode(item)) for item in (value if isinstance(value, list) else [value])]


def _read(items: list[Raw], reader: Reader) -> list[Message]:
    seed = id(reader)  # the same bytes mean something else to another reader
    keys = list(map(xxh3_64_intdigest, items, itertools.repeat(seed)))
    found: list[Message] = []
    for item, key, messages in zip(items, keys, _messages.recent(keys), strict=True):
        if messages is None and (messages := _messages.get(key)) is None:
            value = read_json(item)
            messages = _messages.put(key, () if value is None else reader(value))
        found += messages
    return found


def _join_turns(messages: list[Message]) -> list[Message]:
    """Give the assistant's tool calls to its message just before them, as the other APIs do."""
    turns: list[Message] = []
    for are_calls, group in itertools.groupby(messages, lambda message: bool(message.tool_calls)):
        if are_calls:
            first = turns.pop() if turns and turns[-1].role == "assistant" else next(group)
            calls = [call for message in group for call in message.tool_calls]
            turns.append(with_calls(first, calls) if calls else first)
        else:
            turns += group
    return turns


def _head(api: Api, path: str, rest: bytes) -> Request:
    """All of a request but its messages, from what is left of its body without them."""
    if (head := _heads.get((path, rest, api))) is not None:
        return head
    fields = as_object(read_json(rest))
    for key in (*DIALECTS["gemini"].settings, *DIALECTS[api].settings):
        fields |= {_SPELLINGS.get(k, k): v for k, v in as_object(fields.pop(key, None)).items()}
    head = Request(
        model=as_text(fields.get("model")) or model_in_path(path),
        stream=fields.get("stream", api == "ollama") is True or _STREAMING_PATH.search(path) is not None,
        params={
            key: value for key, value in fields.items() if value is not None and key not in _NOT_SETTINGS
        },
        max_output_tokens=as_count(pick(fields, *_OUTPUT_LIMITS)),
        hidden_context=any(fields.get(key) for key in _HIDDEN_CONTEXT),
    )
    return _heads.put((path, rest, api), head)
