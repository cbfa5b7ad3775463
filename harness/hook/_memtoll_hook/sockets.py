"""WebSockets cannot be recorded, so the hook tells memtoll of each one that the runner opens."""

from __future__ import annotations

from functools import wraps
from typing import Any

from . import Guard
from .detour import note_socket


def _note(uri: Any) -> None:
    """`uri` is as the `websockets` package parses it."""
    note_socket(f"{'wss' if uri.secure else 'ws'}://{uri.host}:{uri.port}{uri.resource_name}")


def patch_websockets(client: Any) -> None:
    connect = client.ClientProtocol.connect

    @wraps(connect)
    def noting_connect(self: Any) -> Any:
        with Guard("watching websockets"):
            _note(getattr(self, "uri", None) or self.wsuri)
        return connect(self)

    client.ClientProtocol.connect = noting_connect


def patch_legacy_websockets(client: Any) -> None:
    handshake = client.WebSocketClientProtocol.handshake

    @wraps(handshake)
    def noting_handshake(self: Any, wsuri: Any, *args: Any, **kwargs: Any) -> Any:
        with Guard("watching websockets"):
            _note(wsuri)
        return handshake(self, wsuri, *args, **kwargs)

    client.WebSocketClientProtocol.handshake = noting_handshake


def patch_websocket_client(core: Any) -> None:
    connect = core.WebSocket.connect

    @wraps(connect)
    def noting_connect(self: Any, url: str, **options: Any) -> Any:
        with Guard("watching websocket-client"):
            note_socket(url)
        return connect(self, url, **options)

    core.WebSocket.connect = noting_connect
