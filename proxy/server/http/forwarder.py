"""Sending a call upstream, and making its record."""

import threading
import time
from dataclasses import dataclass
from typing import Any

from aiohttp import web
from msgspec import Raw
from msgspec.structs import replace

from memtoll.proxy.accounting.faults import OUT_OF_CREDIT
from memtoll.proxy.common.errors import Notice
from memtoll.proxy.common.secrets import Secrets
from memtoll.proxy.server.config import ProxyConfig
from memtoll.proxy.server.http.exchange import Exchange, has_left
from memtoll.proxy.server.http.intake import Headers
from memtoll.proxy.server.http.masking import without_keys
from memtoll.proxy.server.http.outgoing import UsageAsker, outgoing_headers, rewrite, wants_stream
from memtoll.proxy.server.http.responses import fault_refusal, refusal_body
from memtoll.proxy.server.http.router import Destination
from memtoll.proxy.server.http.upstream_client import UpstreamClient
from memtoll.proxy.server.refusal import Notices, own_fault
from memtoll.proxy.store.records import Call
from memtoll.proxy.wire.types import Api


@dataclass(slots=True)
class IncomingCall:
    """A request on its way through the proxy."""

    request: web.BaseRequest
    api: Api
    headers: Headers
    secrets: Secrets
    arrived_at: float
    """On the monotonic clock."""
    call: Call
    """Its record, as far as it is known."""
    body: bytes = b""
    size: int = 0
    """Of the decoded body."""
    fields: dict[str, Raw] | None = None
    """The body's top level, where it is a JSON object and is needed."""


def is_signed(incoming: IncomingCall) -> bool:
    """With AWS's Signature Version 4, which covers the host, the path and the body."""
    return incoming.request.headers.get("Authorization", "").startswith("AWS4")


class Forwarder:
    def __init__(self, config: ProxyConfig, notify: Notices) -> None:
        self._config = config
        self._notify = notify
        self._asker = UsageAsker()
        self.client = UpstreamClient()
        self.exchanges: set[Exchange] = set()
        """Those in flight."""
        self.finishes_streams = threading.Event()

    async def forward(self, incoming: IncomingCall, destination: Destination) -> tuple[Exchange, Call]:
        """Return when the response is whole or has failed. The client has not had its end yet."""
        exchange, changes = await self._send_asking_for_usage(incoming, destination)
        try:
            call = self._record(incoming, exchange, changes)
        except Exception as error:  # the call is kept without its response, which may still hold a key
            exchange.fault, exchange.error = "reset", error
            call = replace(incoming.call, changes=changes, status=502, fault="reset")
        if exchange.error:
            self._notify(f"{own_fault(exchange.error)} The call is recorded as broken off. Please report it.")
        elif exchange.fault or exchange.status >= 300:
            self._report_failure(exchange, destination, incoming)
        return exchange, call

    async def _send_asking_for_usage(
        self, incoming: IncomingCall, destination: Destination
    ) -> tuple[Exchange, dict[str, Any]]:
        changes, fields = incoming.call.changes, incoming.fields
        if fields is None or not self._may_ask(incoming):
            return await self._exchange(incoming, destination, changes), changes
        gateway = self._asker.gateway(destination, fields)
        asking = self._asker.change(gateway, fields, changes)
        exchange = await self._exchange(incoming, destination, changes | asking, asks=bool(asking))
        if asking and exchange.status < 300:
            self._asker.accepts.put(gateway, True)
        elif asking and not exchange.fault and self._asker.may_be_rejection(gateway, exchange):
            exchange, asking = await self._exchange(incoming, destination, changes), {}
            if exchange.status < 300:
                self._asker.accepts.put(gateway, False)
                self._notify(f"{gateway[0]} rejects stream_options, so streams' usage may be estimated.")
        return exchange, changes | asking

    def _may_ask(self, incoming: IncomingCall) -> bool:
        return (
            self._config.ask_usage
            and incoming.api in ("chat", "completions")
            and wants_stream(incoming.fields, "")
            # A signature covers the body.
            and not is_signed(incoming)
        )

    async def _exchange(
        self, incoming: IncomingCall, destination: Destination, changes: dict[str, Any], *, asks: bool = False
    ) -> Exchange:
        headers, body = outgoing_headers(incoming.headers, destination, incoming.api), incoming.body
        if changes and incoming.fields is not None:
            body = rewrite(incoming.fields, changes)
            headers.popall("Content-Encoding", None)
        if asks:
            headers["Accept-Encoding"] = "identity"  # a chunk cannot be cut out of a compressed stream
        exchange = Exchange(
            incoming.request,
            incoming.api,
            streams=wants_stream(incoming.fields, incoming.call.path),
            withhold_usage=asks,
            finishes=self.finishes_streams,
            limit=self._config.max_body_bytes,
        )
        self.exchanges.add(exchange)
        try:
            await exchange.run(self.client.send(incoming.call.method, destination.url, headers, body))
        finally:
            self.exchanges.discard(exchange)
        return exchange

    def _record(self, incoming: IncomingCall, exchange: Exchange, changes: dict[str, Any]) -> Call:
        body, first_byte_at = exchange.body, exchange.first_byte_at
        if exchange.fault and not exchange.headers and not body:
            body = refusal_body(incoming.api, fault_refusal(exchange.fault))
        call = replace(
            incoming.call,
            changes=changes,
            status=exchange.status,
            response_headers=tuple(exchange.headers.items()),
            response=body,
            withheld=exchange.withheld,
            fault=exchange.fault,
            client_left=has_left(incoming.request),
            first_byte_s=None if first_byte_at is None else first_byte_at - incoming.arrived_at,
            latency_s=time.monotonic() - incoming.arrived_at,
        )
        return without_keys(call, incoming.secrets, self._config.max_body_bytes)

    def _report_failure(self, exchange: Exchange, destination: Destination, incoming: IncomingCall) -> None:
        """Runners swallow errors, so say on the terminal what only the proxy knows."""
        url, status = incoming.call.upstream, exchange.status
        if exchange.fault == "unreachable":
            self._notify(f"Cannot reach {url} ({exchange.cause}). Check the address, and that it is up.")
        elif exchange.fault:
            notice = fault_refusal(exchange.fault).notice
            self._notify(Notice(f"{url}: {notice.text}", notice.settings, notice.code))
        elif status == 402 or OUT_OF_CREDIT.search(exchange.error_text):
            text = f"{url} says that the quota or credit is used up. Top it up, then resume the run."
            self._notify.halt(Notice(text, code="quota"))
        elif status < 400 and incoming.api != "other":
            self._notify(f"{url} redirects, and a client that follows goes unrecorded. Give the final URL.")
        elif status == 403 and is_signed(incoming) and incoming.call.host != destination.url.raw_authority:
            self._notify(
                f"{url} answered 403. The request was signed for another host (SigV4). Leave the client's "
                "endpoint as it was and start it with `memtoll run`, or use a Bedrock API key."
            )
        elif status in (401, 403) and not (destination.forwards_key or destination.key):
            self._notify(
                f"{url} answered {status}. The client's key was meant for another host, so it was not sent. "
                "Give the route `forward_key = true`, or `key_env` for the gateway's own key."
            )
        elif status == 404 and incoming.api != "other" and "/v1" not in destination.url.raw_path:
            self._notify(f"{url} answered 404. If the gateway's paths begin with /v1, end its URL with /v1.")
