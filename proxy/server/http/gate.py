"""Which bytes of a stream may go to the client before the call is on the tape. No I/O.

Invariants:
- Whole events pass at once. The event that a client takes for the end waits, with all that follows it.
- What passed, then `held`, then `unfinished`, is exactly what was fed, less the range `withheld`.
"""

from memtoll.proxy.wire.encodings import Decompressor, Undecodable
from memtoll.proxy.wire.replies import is_terminal
from memtoll.proxy.wire.sse import EventSplitter, is_usage_only
from memtoll.proxy.wire.types import Api


class Gate:
    """For a stream whose events cannot be seen: only HTTP's own framing tells the client of its end."""

    takes_events = False
    """Whether an event of the proxy's own can follow what has passed."""

    def __init__(self) -> None:
        self.ended = False
        self.held = bytearray()
        self.withheld: tuple[int, int] | None = None

    @property
    def unfinished(self) -> bytes:
        return b""

    def feed(self, chunk: bytes) -> bytes:
        """What may pass now. Raises `TooLarge`."""
        return chunk


class EventGate(Gate):
    takes_events = True

    def __init__(self, api: Api, *, withhold_usage: bool) -> None:
        super().__init__()
        self._api = api
        self._withhold_usage = withhold_usage
        self._splitter = EventSplitter()
        self._position = 0

    @property
    def unfinished(self) -> bytes:
        return self._splitter.pending

    def feed(self, chunk: bytes) -> bytes:
        passing = []
        for event in self._splitter.feed(chunk):
            start, self._position = self._position, self._position + len(event.raw)
            first, end = self.withheld or (start, start)
            if self._withhold_usage and end == start and is_usage_only(event):
                self.withheld = first, self._position
            elif self.ended or is_terminal(self._api, event):
                self.ended = True
                self.held += event.raw
            else:
                passing.append(event.raw)
        return b"".join(passing)


class CompressedGate(Gate):
    """Watches a decoded copy, and holds back from the chunk in which the last event may have begun."""

    def __init__(self, api: Api, decompressor: Decompressor) -> None:
        super().__init__()
        self._copy = EventGate(api, withhold_usage=False)
        self._decompressor: Decompressor | None = decompressor

    def feed(self, chunk: bytes) -> bytes:
        self.held += chunk
        try:
            for piece in self._decompressor.feed(chunk) if self._decompressor else ():
                self._copy.feed(piece)
        except Undecodable:
            self._decompressor = None  # its events are hidden from here on
        self.ended = self._copy.ended
        if self.ended or b"[DONE]" in self._copy.unfinished[:32]:
            return b""
        passing, self.held = bytes(self.held), bytearray()
        return passing


def event_gate(api: Api, encoding: str | None, *, withhold_usage: bool, limit: int) -> Gate:
    encoding = (encoding or "identity").strip().lower()
    if encoding == "identity":
        return EventGate(api, withhold_usage=withhold_usage)
    try:
        return CompressedGate(api, Decompressor(encoding, limit))
    except Undecodable:
        return Gate()
