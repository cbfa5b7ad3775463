"""The request as the upstream gets it: unchanged, unless a route or the need for usage says otherwise."""

import json
import re
from typing import Any

import msgspec
from msgspec import Raw
from multidict import CIMultiDict

from memtoll.proxy.rules.model import Route
from memtoll.proxy.server.http.exchange import Exchange
from memtoll.proxy.server.http.intake import Headers
from memtoll.proxy.server.http.router import Destination
from memtoll.proxy.wire.cache import Cache
from memtoll.proxy.wire.types import Api
from memtoll.proxy.wire.values import as_object, read_json

USAGE_OPTION = "stream_options"

_NULL, _TRUE = Raw(b"null"), Raw(b"true")
_KEY_HEADERS: dict[Api, str] = {"anthropic": "x-api-key", "gemini": "x-goog-api-key"}
_OTHER_CAUSE = re.compile(rb'"param"\s*:\s*"\w|context_length_exceeded|model_not_found|content_filter')


def wants_stream(fields: dict[str, Raw] | None, path: str) -> bool:
    return (fields is not None and fields.get("stream") == _TRUE) or ":stream" in path


def route_changes(route: Route | None, api: Api, fields: dict[str, Raw] | None) -> dict[str, Any]:
    """The top-level keys that a route sets, or with None drops."""
    if route is None or fields is None:
        return {}
    changes: dict[str, Any] = {
        key: None for key, value in fields.items() if route.drop_nulls and value == _NULL
    }
    wanted: dict[str, Any] = {"model": route.model} if route.model and "model" in fields else {}
    # A gateway rejects a temperature on an embedding, so only a route for that very path pins one there.
    if api not in ("embeddings", "other") or route.path != "*":
        wanted |= route.pin
    for key, value in wanted.items():
        sent = read_json(fields[key]) if key in fields else None
        if isinstance(value, dict):
            value = as_object(sent) | value
        if value != sent:
            changes[key] = value
    return changes


class UsageAsker:
    """Asks for a stream's usage where the client did not, and learns which gateways reject that."""

    def __init__(self) -> None:
        self.accepts: Cache[tuple[str, bytes], bool] = Cache(2048)

    @staticmethod
    def gateway(destination: Destination, fields: dict[str, Raw]) -> tuple[str, bytes]:
        """One address may front several providers, so the model is part of it."""
        return destination.public_url, bytes(fields.get("model", _NULL))[:200]

    def change(
        self, gateway: tuple[str, bytes], fields: dict[str, Raw], changes: dict[str, Any]
    ) -> dict[str, Any]:
        sent = read_json(fields.get(USAGE_OPTION, _NULL))
        options = changes.get(USAGE_OPTION, sent) or {}
        refused = self.accepts.get(gateway) is False
        if refused or not isinstance(options, dict) or options.get("include_usage"):
            return {}
        return {USAGE_OPTION: options | {"include_usage": True}}

    def may_be_rejection(self, gateway: tuple[str, bytes], exchange: Exchange) -> bool:
        """Some gateways name the option. Others only say that the request is bad."""
        if self.accepts.get(gateway):
            return False
        status, body = exchange.status, exchange.error_text
        if b"stream_options" in body or b"include_usage" in body:
            return status >= 400 and status != 429
        return status in (400, 422) and not _OTHER_CAUSE.search(body)


def rewrite(fields: dict[str, Raw], changes: dict[str, Any]) -> bytes:
    """Every value that is not changed keeps its bytes."""
    items = (
        json.dumps(key).encode() + b":" + msgspec.json.encode(value)
        for key, value in (fields | changes).items()
        if value is not None
    )
    return b"{" + b",".join(items) + b"}"


def outgoing_headers(headers: Headers, destination: Destination, api: Api) -> CIMultiDict[str]:
    outgoing = CIMultiDict(headers.passed)
    if destination.forwards_key:
        outgoing.extend(headers.credentials)
    if destination.key is not None:
        used = {name.lower() for name, _ in headers.credentials}
        name = next(
            (name for name in ("x-api-key", "x-goog-api-key", "api-key", "authorization") if name in used),
            _KEY_HEADERS.get(api, "authorization"),
        )
        outgoing[name] = f"Bearer {destination.key}" if name == "authorization" else destination.key
    if destination.basic_authorization is not None:
        outgoing["Authorization"] = destination.basic_authorization
    return outgoing
