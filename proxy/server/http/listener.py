"""The listening socket and the event loop's life: serve, then drain within a bound."""

import asyncio
import errno
import logging
import os
import resource
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from aiohttp import web

from memtoll.proxy.common.errors import InputError
from memtoll.proxy.server.http.aiohttp_private import response_has_begun
from memtoll.proxy.server.http.handler import Handler
from memtoll.proxy.server.http.responses import refusal_response
from memtoll.proxy.server.refusal import Refusal, own_fault
from memtoll.proxy.wire.apis import classify

_BACKLOG = 4096
_OPEN_FILES = 65536  # each stream takes two, and a shell usually allows 1,024
_MAX_HEADER_BYTES = 1 << 20  # one of the hook's headers quotes the memories that a prompt holds
_TICK_S = 0.25
_SYNC_EVERY_S = 5.0
_LAST_BYTES_S = 2.0

# aiohttp logs a request that it cannot parse byte for byte, keys included.
_SILENT = logging.Logger("memtoll.proxy", logging.CRITICAL + 1)


PORT_IN_USE = "port_in_use"


def listen(host: str, port: int) -> socket.socket:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        wanted = _OPEN_FILES if hard < 0 else min(hard, _OPEN_FILES)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host.strip("[]"), port), family=family, backlog=_BACKLOG)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise InputError(
                f"Port {port} is already in use. Choose another, or 0 for any free one.",
                settings=("port",),
                code=PORT_IN_USE,
            ) from error
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise InputError(f"Cannot listen on {host}:{port}: {reason}.", settings=("host", "port")) from error


class Server:
    """Make and use it on the proxy's event loop."""

    def __init__(self, handler: Handler) -> None:
        self._handler = handler
        self.requests: set[asyncio.Task[Any]] = set()
        self._stop = asyncio.Event()
        self._deadline = float("inf")

    def finish_streams(self) -> None:
        self._handler.forwarder.finishes_streams.set()

    def stop(self, within_s: float) -> None:
        self._deadline = min(self._deadline, time.monotonic() + within_s)
        self._stop.set()

    async def serve(self, listener: socket.socket, ready: Callable[[], None]) -> None:
        http = web.Server(
            self._handle,
            auto_decompress=False,
            access_log=None,
            logger=_SILENT,
            max_line_size=_MAX_HEADER_BYTES,
            max_field_size=_MAX_HEADER_BYTES,
        )
        accepting = await asyncio.get_running_loop().create_server(http, sock=listener, backlog=_BACKLOG)
        background = [asyncio.create_task(self._watch()), asyncio.create_task(self._sync())]
        ready()
        try:
            await self._stop.wait()
            accepting.close()
            await self._drain()
            await http.shutdown(_TICK_S)
        finally:
            for task in background:
                task.cancel()
            await self._handler.forwarder.client.session.close()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        # The task also sends the response. It is held here, as aiohttp lets go of it when the client leaves.
        if task := asyncio.current_task():
            self.requests.add(task)
            task.add_done_callback(self.requests.discard)
        try:
            return await self._handler.handle(request)
        except ConnectionError:  # the client left before anything was sent upstream
            return web.Response(status=400)
        except Exception as error:
            message = own_fault(error)
            self._handler.notify(f"{message} Please report it.")
            if response_has_begun(request):
                raise
            return refusal_response(classify(request.method, request.path), Refusal(500, "internal", message))

    async def _watch(self) -> None:
        timeout_s = self._handler.config.timeout_s
        while True:
            await asyncio.sleep(_TICK_S)
            now = time.monotonic()
            for exchange in self._handler.forwarder.exchanges:
                exchange.watch(now, timeout_s)
            self._handler.recorder.retry()

    async def _sync(self) -> None:
        while True:
            await asyncio.sleep(_SYNC_EVERY_S)
            await asyncio.to_thread(self._handler.recorder.tape.sync)

    async def _drain(self) -> None:
        self._handler.stopping = True
        while self.requests and (left := self._deadline - time.monotonic()) > 0:
            await asyncio.wait(self.requests, timeout=min(left, _TICK_S))
        for exchange in self._handler.forwarder.exchanges:
            exchange.interrupt("shutdown")
        if self.requests:
            await asyncio.wait(self.requests, timeout=_LAST_BYTES_S)
        for task in self.requests:
            task.cancel()
