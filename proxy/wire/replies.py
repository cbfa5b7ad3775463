"""Reading a response: plain or streamed, whole or broken off. Its bytes decide how, not its headers."""

import codecs
import itertools
import re
from typing import Any

from msgspec import Struct

from memtoll.proxy.wire.apis import DIALECTS
from memtoll.proxy.wire.aws_events import read_events, starts_frame
from memtoll.proxy.wire.dialects.dialect import Dialect, ResponseBuilder
from memtoll.proxy.wire.dialects.generic import BEDROCK_METRICS, stated_usage
from memtoll.proxy.wire.messages import message, tool_call
from memtoll.proxy.wire.paid_tools import paid_tools
from memtoll.proxy.wire.sse import Event, is_done, split_events
from memtoll.proxy.wire.types import Api, Message, Response, ResponseOutcome
from memtoll.proxy.wire.usage import read_usage, service_tier
from memtoll.proxy.wire.values import (
    Object,
    as_object,
    leading_values,
    objects,
    pick,
    read_json,
    read_json_lines,
)

# The longest answers have about 130,000 tokens. Each event costs time and memory however small it is.
_MAX_EVENTS = 500_000
_MAX_LINES = 3 * _MAX_EVENTS
_MAX_ERROR_CHARACTERS = 2000
_MAX_NAME_CHARACTERS = 500
_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:([{\[])|(?:data|event|id|retry)?:)")
_LAST_EVENT_WORDS = re.compile(
    rb'message_stop|response\.(?:completed|incomplete|failed|done)|Reason"|"error"'
)
_SECOND_HALF = re.compile(r"\\ud[c-f][0-9a-f]{2}")
_SPELLED_PAIR = re.compile(r"\\ud[89ab][0-9a-f]{2}" + _SECOND_HALF.pattern)


class _Body(Struct):
    documents: list[Object]
    streamed: bool = False
    done: bool = False
    """The stream said `[DONE]`."""
    cut: bool = False
    """The bytes stop inside a document."""


_TOO_LONG = _Body([{"error": f"The response cannot be read: it has over {_MAX_EVENTS:,} events."}])


def parse_response(
    api: Api, status: int, content_type: str | None, body: bytes, fault: str | None = None
) -> Response:
    """Read a decoded body. `api` is what the path suggested; the result's `shape` is what the body is."""
    found = _split(body, content_type or "")
    if len(found.documents) > _MAX_EVENTS:
        found = _TOO_LONG
    dialect, builder = _read(api, found.documents)
    outcome = _outcome(api, status, found, builder, dialect, fault)
    if outcome == "error" and builder.error is None:
        said = pick(found.documents[0], "message", "detail") if found.documents and status >= 300 else None
        text = body[:_MAX_ERROR_CHARACTERS].decode("utf-8", "backslashreplace").strip()
        builder.fail(said or text or f"HTTP {status} with an empty body")
    return Response(
        outcome=outcome,
        shape=dialect.api if dialect else "other",
        id=builder.id[:_MAX_NAME_CHARACTERS] or None,
        model=builder.model[:_MAX_NAME_CHARACTERS] or None,
        fingerprint=builder.fingerprint[:_MAX_NAME_CHARACTERS] or None,
        provider=builder.provider[:_MAX_NAME_CHARACTERS] or None,
        service_tier=(builder.service_tier or service_tier(builder.usage))[:_MAX_NAME_CHARACTERS] or None,
        usage=read_usage(builder.usage) if builder.usage else None,
        usage_is_final=builder.usage_is_final or outcome == "ok" or not found.streamed,
        reply=_reply(builder),
        unshown="".join(builder.unshown),
        paid_tools=paid_tools(builder),
        finish_reason=builder.finish_reason[:_MAX_NAME_CHARACTERS] or None,
        error=builder.error and builder.error[:_MAX_ERROR_CHARACTERS],
    )


def is_terminal(api: Api, event: Event) -> bool:
    """Whether a client may take this event for the stream's end, and hang up."""
    if is_done(event) or event.name == b"error":
        return True
    if not _LAST_EVENT_WORDS.search(event.data):
        return False
    documents = objects(read_json(event.data))
    dialect = _dialect(documents) or DIALECTS.get(api)
    if dialect is None:
        return False  # it may go on after an error, as a managed agent's does
    builder = _gather(dialect, documents)
    # In a chat stream, usage and `[DONE]` follow the last choice.
    return builder.error is not None or (builder.ended and not any("choices" in each for each in documents))


def _split(body: bytes, content_type: str) -> _Body:
    if starts_frame(body):
        return _Body(list(itertools.islice(read_events(body), _MAX_EVENTS + 1)), streamed=True)
    opening = _OPENING.match(body)
    if opening is None:
        return _split_stream(body) if "event-stream" in content_type else _Body([])
    if opening[1] is None:
        return _split_stream(body)
    if (value := read_json(body)) is not None:
        return _Body(objects(value), done=True)
    documents = objects(list(itertools.islice(leading_values(body), _MAX_EVENTS + 1)))
    return _Body(documents, streamed=True, cut=not documents)


def _split_stream(body: bytes) -> _Body:
    """A well-formed stream has one document on each `data:` line, and is several times quicker to read."""
    if len(body) > _MAX_LINES and max(body.count(b"\n"), body.count(b"\r")) > _MAX_LINES:
        return _TOO_LONG
    lines = body.removeprefix(codecs.BOM_UTF8).splitlines()
    data = [line[5:] for line in lines if line.startswith(b"data:")]
    done = bool(data) and data[-1].strip() == b"[DONE]"
    values = read_json_lines(data[:-1] if done else data)
    if values is None or any(b"error" in line for line in lines if line and not line.startswith(b"data:")):
        return _split_irregular_stream(body)
    return _Body(objects(values), streamed=True, done=done)


def _split_irregular_stream(body: bytes) -> _Body:
    found = _Body([], streamed=True)
    for event in split_events(body):
        if not event.data:
            found.documents += objects(read_json(event.raw)) if b"{" in event.raw else []  # a bare error
            continue
        value = read_json(event.data)
        if event.name == b"error":
            said: Any = event.data.decode("utf-8", "backslashreplace") if value is None else value
            value = said if as_object(said).get("error") else {"error": said}
        if value is None:  # `[DONE]`, a broken event, or several with no blank line between them
            lines = [line.strip() for line in event.data.split(b"\n")]
            value = [read_json(line) for line in lines if line != b"[DONE]"]
            found.done = found.done or b"[DONE]" in lines
            found.cut = None in value[-1:]
        else:
            found.cut = False
        found.documents += objects(value)
    return found


def _dialect(documents: list[Object]) -> Dialect | None:
    for document in documents:
        for dialect in DIALECTS.values():
            if dialect.recognises(document):
                return dialect
    return None


def _read(api: Api, documents: list[Object]) -> tuple[Dialect | None, ResponseBuilder]:
    """By the body's shape. Simple servers leave out the keys that name it, and then the path decides."""
    dialect, expected = _dialect(documents), DIALECTS.get(api)
    if expected and (dialect is None or dialect.api == "generic"):
        builder = _gather(expected, documents)
        if (builder.text or builder.calls) and (builder.usage or dialect is None):
            return expected, builder
        if dialect is None:
            return None, builder
    return dialect, _gather(dialect, documents)


def _gather(dialect: Dialect | None, documents: list[Object]) -> ResponseBuilder:
    builder = ResponseBuilder()
    for document in documents:
        if error := document.get("error"):
            builder.fail(error)
        elif "error" in (document.get("type"), document.get("object")):
            builder.fail(document)
        if dialect:
            dialect.gather(builder, document)
    if documents and BEDROCK_METRICS in documents[-1]:
        builder.usage = builder.usage or stated_usage({"usage": documents[-1][BEDROCK_METRICS]})
        builder.ended = builder.usage_is_final = True
    return builder


def _outcome(
    api: Api, status: int, found: _Body, builder: ResponseBuilder, dialect: Dialect | None, fault: str | None
) -> ResponseOutcome:
    if not 200 <= status < (400 if api == "other" else 300) or builder.error is not None:
        return "error"
    if found.done and (found.streamed or not fault or dialect):
        is_answer = dialect or builder.usage or api == "other" or (found.streamed and found.documents)
        return "ok" if is_answer else "error"
    if api == "other" and not dialect:
        return "truncated" if fault else "ok"
    if not found.streamed:
        return "truncated" if fault else "error"
    # Some servers send no `[DONE]`, so a finish reason will do if the stream then closed in good order.
    is_whole = builder.ended and (builder.usage_is_final or not (fault or found.cut))
    return "ok" if is_whole else "truncated"


def _reply(builder: ResponseBuilder) -> Message | None:
    if not (builder.text or builder.calls or builder.attachments):
        return None
    calls = [tool_call(call.id, call.name, "".join(call.arguments)) for call in builder.calls]
    return message("assistant", _joined(builder.text), calls, builder.attachments)


def _joined(pieces: list[str]) -> str:
    """A server that counts in UTF-16 may split a character between events. Each half was spelled out."""
    text = "".join(pieces)
    if "\\ud" not in text or not any(_SECOND_HALF.match(piece) for piece in pieces):
        return text
    return _SPELLED_PAIR.sub(lambda pair: read_json(f'"{pair[0]}"'), text)
