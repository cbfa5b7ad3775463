"""One request to the upstream, and its response.

Invariants:
- A stream flows to the client as it arrives, but only `finish` sends its end, once the call is recorded.
- The client's leaving ends only a stream that is still being generated, since that stops the bill.
  Any other call is billed either way, and is read to its end.
- The upstream is read no faster than the client reads, and no more than `limit` bytes of it are kept.
"""

import asyncio
import os
import ssl
import threading
import time
from collections.abc import Awaitable
from contextlib import suppress

import aiohttp
from aiohttp import web
from multidict import CIMultiDict

from memtoll.proxy.server.http.aiohttp_private import read_buffered
from memtoll.proxy.server.http.gate import Gate, event_gate
from memtoll.proxy.server.http.intake import HOP_BY_HOP
from memtoll.proxy.server.http.responses import (
    BufferedResponse,
    StreamingResponse,
    fault_refusal,
    is_event_stream,
    refusal_event,
    refusal_response,
    sendable,
)
from memtoll.proxy.server.refusal import Refusal
from memtoll.proxy.store.records import Fault
from memtoll.proxy.wire.encodings import TooLarge, decode_body
from memtoll.proxy.wire.replies import parse_response
from memtoll.proxy.wire.types import Api

# How long to wait for the body's end after a stream's last event, which the client is waiting for.
_LINGER_S = 2.0
# After a client has left: enough for the events that close a stream and state its usage.
_CHUNKS_AFTER_LEAVING = 8
_OTHER_STREAMS = ("text/event-stream", "application/x-ndjson", "application/vnd.amazon.eventstream")
_BROKEN = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)
_NOTHING_SENT = (aiohttp.ClientConnectorError, aiohttp.ClientHttpProxyError, aiohttp.InvalidURL)


def has_left(request: web.BaseRequest) -> bool:
    return request.transport is None or request.transport.is_closing()


class Exchange:
    def __init__(
        self,
        request: web.BaseRequest,
        api: Api,
        *,
        streams: bool,
        withhold_usage: bool,
        finishes: threading.Event,
        limit: int,
    ) -> None:
        """While `finishes` is set, every stream is read to its end."""
        self._finishes = finishes
        self._unwanted_chunks = 0
        self._request = request
        self._api = api
        self._streams = streams
        self._withhold_usage = withhold_usage
        self._limit = limit
        self._received = bytearray()
        self._gate: Gate | None = None
        self._stream: StreamingResponse | None = None
        self._scope = asyncio.timeout(None)
        self._interruption: Fault | None = None
        self._writing = False
        self._last_activity_at = self._seen_client_at = time.monotonic()

        self.status = 0
        self.headers: CIMultiDict[str] = CIMultiDict()
        self.fault: Fault | None = None
        self.cause = ""
        """What the network said about the fault."""
        self.error: Exception | None = None
        """A fault in memtoll itself, which ended the exchange."""
        self.first_byte_at: float | None = None

    @property
    def body(self) -> bytes:
        return bytes(self._received)

    @property
    def withheld(self) -> tuple[int, int] | None:
        return self._gate.withheld if self._gate else None

    async def run(self, sending: Awaitable[aiohttp.ClientResponse]) -> None:
        """Afterwards the response is whole, or `fault` says why not."""
        fault: Fault | None = None
        try:
            async with self._scope:
                response = await sending
                try:
                    fault = await self._read(response)
                finally:
                    response.release()  # this closes the socket unless the body was read to its end
        except TooLarge:
            fault = "too-large"
        except _NOTHING_SENT as error:
            fault, self.cause = "unreachable", _cause(error)
        except TimeoutError:
            fault = self._interruption or "timeout"
        except _BROKEN:
            fault = "reset"
        except Exception as error:  # the call may have been paid for, so it must still be recorded
            fault, self.error = "reset", error
        self.fault = None if self._gate and self._gate.ended and fault != "too-large" else fault
        if self.fault and not self.status:
            self.status = fault_refusal(self.fault).status

    def watch(self, now: float, timeout_s: float) -> None:
        """Call it now and then during `run`. One watcher for all calls is cheaper than a timer for each."""
        if not has_left(self._request):
            self._seen_client_at = now
        if now - min(self._last_activity_at, self._seen_client_at) <= timeout_s:
            return
        if self._writing and self._request.transport:
            self._last_activity_at = now
            self._request.transport.abort()
        else:
            self.interrupt("timeout")

    def interrupt(self, fault: Fault) -> None:
        self._interruption = self._interruption or fault
        if not self._scope.expired():
            self._scope.reschedule(0)

    @property
    def error_text(self) -> bytes:
        try:
            return decode_body(self.body, self.headers.get("content-encoding"), self._limit)
        except ValueError:
            return b""

    async def _read(self, response: aiohttp.ClientResponse) -> Fault | None:
        self.status = response.status
        dropped = HOP_BY_HOP - {"content-length"} if response.method == "HEAD" else HOP_BY_HOP
        self.headers.extend(
            each for each in sendable(response.headers.items()) if each[0].lower() not in dropped
        )
        self._last_activity_at = time.monotonic()
        content_type = response.headers.get("Content-Type", "")
        if self.status == 200 and response.method != "HEAD" and is_event_stream(content_type, b""):
            await self._open(self._event_gate(response))
        content = response.content
        while not content.at_eof():
            try:
                chunk = await content.readany()
            except _BROKEN:
                await self._receive(response, read_buffered(content))
                raise
            await self._receive(response, chunk)
            if self._is_unwanted(chunk) and not content.is_eof():
                return None
        return "reset" if self._ended_mid_answer() else None

    def _is_unwanted(self, chunk: bytes) -> bool:
        """Whether a model goes on generating for a client that has left."""
        if self._gate is None or self._gate.ended or not has_left(self._request) or self._finishes.is_set():
            return False
        if self._gate.takes_events or self.headers.get("content-type", "").startswith(_OTHER_STREAMS):
            self._unwanted_chunks += bool(chunk.strip()) and not chunk.startswith(b":")  # not a keep-alive
        return self._unwanted_chunks > _CHUNKS_AFTER_LEAVING

    async def _receive(self, response: aiohttp.ClientResponse, chunk: bytes) -> None:
        if not chunk:
            return
        self._last_activity_at = time.monotonic()
        if self.first_byte_at is None:
            self.first_byte_at = self._last_activity_at
            if self._gate is None and (gate := self._choose_gate(response, chunk)):
                await self._open(gate)
        if max(len(self._received) + len(chunk), response.content_length or 0) > self._limit:
            raise TooLarge
        self._received += chunk
        if self._gate is not None:
            had_ended = self._gate.ended
            await self._write(self._gate.feed(chunk))
            # Gemini has no closing event: its last may be followed by more.
            if self._gate.ended and not had_ended and self._api != "gemini" and not self._interruption:
                self._scope.reschedule(asyncio.get_running_loop().time() + _LINGER_S)

    def _event_gate(self, response: aiohttp.ClientResponse) -> Gate:
        encoding = response.headers.get("Content-Encoding")
        return event_gate(self._api, encoding, withhold_usage=self._withhold_usage, limit=self._limit)

    def _choose_gate(self, response: aiohttp.ClientResponse, first: bytes) -> Gate | None:
        """How to stream the response, or None to buffer it, so that a break becomes a proper error."""
        if self.status >= 300:
            return None
        if self._streams and is_event_stream("", first):
            return self._event_gate(response)
        # Blank lines before a JSON body are there to keep the client waiting, so they must reach it.
        is_plain = response.content_type == "application/json" and not self._streams and not first.isspace()
        return None if is_plain or response.content_length is not None else Gate()

    def _ended_mid_answer(self) -> bool:
        """A stream that ends in good order, but mid-answer. SDKs would take it for the whole answer."""
        if self._gate is None or not self._gate.takes_events or self._gate.ended:
            return False
        reply = parse_response(self._api, self.status, self.headers.get("content-type"), self.body)
        # Events that memtoll does not know may well be whole, but a model's answer has at least one.
        never_began = self._api != "other" and b"data:" not in self._received
        return reply.outcome == "truncated" and (reply.shape != "other" or never_began)

    async def _open(self, gate: Gate) -> None:
        self._gate = gate
        self._stream = StreamingResponse(status=self.status, headers=self.headers)
        with suppress(ConnectionError):
            await self._stream.prepare(self._request)

    async def _write(self, data: bytes) -> None:
        if data and self._stream is not None and not has_left(self._request):
            self._writing = True
            try:
                await self._stream.write(data)
            except ConnectionError:
                return
            finally:
                self._writing = False
                self._last_activity_at = time.monotonic()

    async def finish(self, refusal: Refusal | None = None) -> web.StreamResponse:
        """Send the rest of the response; or, given a refusal or a fault, an error in its place."""
        refusal = refusal or (fault_refusal(self.fault) if self.fault else None)
        if self._stream is None or self._gate is None:
            if refusal:
                return refusal_response(self._api, refusal)
            return BufferedResponse(status=self.status, headers=self.headers, body=self.body)
        if refusal and not self._gate.takes_events:
            if self._request.transport:
                self._request.transport.close()  # an unfinished body is the only error left to give
        elif not has_left(self._request):
            held = bytes(self._gate.held) + self._gate.unfinished
            with suppress(ConnectionError):
                await self._stream.write_eof(refusal_event(self._api, refusal) if refusal else held)
        return self._stream


def _cause(error: aiohttp.ClientError) -> str:
    """Why the connection failed. The error's own text is not used, since it may hold a URL with a key."""
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"your HTTPS_PROXY answered {error.status}"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return "its certificate is not trusted; name its authority's file in SSL_CERT_FILE"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return f"the name {error.host} does not resolve"
    if isinstance(error, aiohttp.ClientConnectorError):
        if isinstance(error.os_error, ssl.SSLError):
            return "the TLS handshake failed; does it speak plain http://?"
        said = os.strerror(error.os_error.errno) if error.os_error.errno else "no answer"
        via = "your HTTP proxy: " if isinstance(error, aiohttp.ClientProxyConnectionError) else ""
        return via + said.lower()
    return getattr(error, "description", None) or "its URL is not valid"
