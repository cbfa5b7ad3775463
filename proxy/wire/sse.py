"""Server-sent events, split as they arrive.

Invariants:
- The `raw` bytes of the events, then `pending`, are exactly the bytes that were fed.
- The events' names and data do not depend on where the bytes were split.
- Time is linear in the bytes fed, and no more than `limit` bytes are kept between feeds.
"""

import codecs
import re

from msgspec import Struct

from memtoll.proxy.wire.encodings import TooLarge
from memtoll.proxy.wire.values import as_object, objects, read_json

# The largest real events carry a generated image, of a few MiB.
MAX_EVENT_BYTES = 32 << 20

_BLANK_LINE = re.compile(rb"\n(?:\n|\r\n?)|\r\r\n?")
_LONGEST_BLANK_LINE = 3


class Event(Struct, frozen=True):
    raw: bytes
    """Everything since the last event, up to and including the blank line."""
    name: bytes
    data: bytes
    """Empty for a comment or a keep-alive."""


class EventSplitter:
    def __init__(self, limit: int = MAX_EVENT_BYTES) -> None:
        self._limit = limit
        self._buffer = bytearray()

    @property
    def pending(self) -> bytes:
        """The bytes of the event that has not ended yet."""
        return bytes(self._buffer)

    def feed(self, chunk: bytes) -> list[Event]:
        """The events that this chunk ends. After `TooLarge`, every byte not yet given out is `pending`."""
        buffer, events, start = self._buffer, [], 0
        unsearched = max(len(buffer) - _LONGEST_BLANK_LINE, 0)
        buffer += chunk
        for end in [found.end() for found in _BLANK_LINE.finditer(buffer, unsearched)]:
            if end == len(buffer) and buffer.endswith(b"\r\n\r"):
                break  # the LF of this CRLF is still on its way
            self._require_within_limit(end - start)
            events.append(_event(bytes(buffer[start:end])))
            start = end
        self._require_within_limit(len(buffer) - start)
        del buffer[:start]
        return events

    def finish(self) -> list[Event]:
        """At the stream's end: the last event, if no blank line followed it."""
        rest = self.pending
        self._buffer.clear()
        return [_event(rest)] if rest else []

    def _require_within_limit(self, size: int) -> None:
        if size > self._limit:
            raise TooLarge(f"one event of the stream is over {self._limit:,} bytes")


def split_events(body: bytes) -> list[Event]:
    """The events of a whole stream."""
    splitter = EventSplitter(len(body))
    return splitter.feed(body) + splitter.finish()


def _event(raw: bytes) -> Event:
    name, data = b"", []
    for line in raw.removeprefix(codecs.BOM_UTF8).splitlines():
        if line.startswith(b"data:"):
            data.append(line[5:].removeprefix(b" "))
        elif line.startswith(b"event:"):
            name = line[6:].strip()
    return Event(raw, name, b"\n".join(data))


def is_done(event: Event) -> bool:
    """Whether this is the `[DONE]` with which OpenAI's streams end."""
    return event.data.startswith(b"[DONE]")


def is_usage_only(event: Event) -> bool:
    """Whether this chunk of an OpenAI stream holds usage, and nothing else that a client could miss."""
    if b'"usage"' not in event.data:
        return False
    chunk = as_object(read_json(event.data))
    if not isinstance(chunk.get("usage"), dict) or chunk.get("error"):
        return False
    for choice in objects(chunk.get("choices")):
        parts = as_object(choice.get("delta")), as_object(choice.get("message"))
        said = [value for part in parts for key, value in part.items() if key != "role"]
        if any(said) or any(choice.get(key) for key in ("text", "finish_reason", "logprobs", "error")):
            return False
    return True
