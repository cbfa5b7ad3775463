"""A stand-in upstream and a client, on bare sockets, so that what is measured is the proxy between them."""

import asyncio
import random
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from benchmarks import traffic

_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
_OK = b"HTTP/1.1 200 OK\r\nX-Memtoll-Stand-In: 1\r\n"


@dataclass
class Upstream:
    port: int = 0
    deltas: int = 5
    pause_s: float = 0.0
    """Between the events of a stream."""
    rng: random.Random = field(default_factory=lambda: random.Random(2))

    async def handle(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                length = _LENGTH.search(await reader.readuntil(b"\r\n\r\n"))
                body = await reader.readexactly(int(length[1]) if length else 0)
                if b'"stream": true' in body[:100]:
                    await self._stream(writer, len(body))
                else:
                    answer = traffic.answer(self.rng, len(body))
                    head = b"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n" % len(answer)
                    writer.write(_OK + head + answer)
        writer.close()

    async def _stream(self, writer: asyncio.StreamWriter, request_bytes: int) -> None:
        writer.write(_OK + b"Content-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")
        for number, event in enumerate(traffic.events(self.rng, request_bytes, self.deltas)):
            if number and self.pause_s:
                await asyncio.sleep(self.pause_s)
            writer.write(b"%x\r\n%s\r\n" % (len(event), event))
        writer.write(b"0\r\n\r\n")


@asynccontextmanager
async def serve() -> AsyncIterator[Upstream]:
    upstream = Upstream()
    server = await asyncio.start_server(upstream.handle, "127.0.0.1", 0, backlog=2048)
    upstream.port = server.sockets[0].getsockname()[1]
    try:
        yield upstream
    finally:
        server.close()


@dataclass(frozen=True)
class Answer:
    body: bytes
    arrivals_s: list[float]
    """When each piece of the body came, from when the request was sent."""


@dataclass(frozen=True)
class Client:
    port: int
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def send(self, turn: traffic.Turn) -> Answer:
        head = (
            f"POST /v1/chat/completions HTTP/1.1\r\nHost: 127.0.0.1:{self.port}\r\n"
            "Accept: application/json\r\nAccept-Encoding: gzip, deflate\r\nUser-Agent: benchmark\r\n"
            "Authorization: Bearer sk-benchmark-0123456789abcdef\r\nContent-Type: application/json\r\n"
            f"X-Memtoll-Task: {turn.task}\r\nX-Memtoll-Purpose: task\r\n"
            f"Content-Length: {len(turn.request)}\r\n\r\n"
        )
        sent = time.perf_counter()
        self.writer.write(head.encode() + turn.request)
        response = await self.reader.readuntil(b"\r\n\r\n")
        pieces, arrivals = [], []
        if length := _LENGTH.search(response):
            pieces.append(await self.reader.readexactly(int(length[1])))
            arrivals.append(time.perf_counter() - sent)
        else:
            while size := int(await self.reader.readline(), 16):
                pieces.append((await self.reader.readexactly(size + 2))[:-2])
                arrivals.append(time.perf_counter() - sent)
            await self.reader.readline()
        if not response.startswith(b"HTTP/1.1 200"):
            raise RuntimeError(f"port {self.port} answered {response + b''.join(pieces)!r}")
        return Answer(b"".join(pieces), arrivals)


@asynccontextmanager
async def client(port: int) -> AsyncIterator[Client]:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    try:
        yield Client(port, reader, writer)
    finally:
        writer.close()


async def throughput(port: int, requests: int, name: str, connections: int = 32) -> float:
    """Requests a second."""

    async def work(number: int) -> None:
        turns = traffic.worker(f"{name}-{number}")
        async with client(port) as connection:
            for _ in range(requests // connections):
                await connection.send(next(turns))

    began = time.perf_counter()
    async with asyncio.timeout(900):
        await asyncio.gather(*map(work, range(connections)))
    return requests // connections * connections / (time.perf_counter() - began)
