"""Responses as the client gets them."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress

from aiohttp import web
from multidict import CIMultiDict

from memtoll.proxy.accounting.faults import was_cut_by_client
from memtoll.proxy.server.http.aiohttp_private import WithoutDefaultHeaders
from memtoll.proxy.server.http.gate import EventGate
from memtoll.proxy.server.refusal import Refusal
from memtoll.proxy.store.records import Call, Fault
from memtoll.proxy.wire.aws_events import starts_frame, with_error
from memtoll.proxy.wire.encodings import decode_body
from memtoll.proxy.wire.refusals import error_body, error_event
from memtoll.proxy.wire.types import Api

RETRY_AFTER_S = 2

_FAULTS: dict[Fault, tuple[int, str]] = {
    "unreachable": (502, "The upstream cannot be reached. Check its address, and that it is up."),
    "reset": (502, "The upstream broke off before its answer was whole."),
    "timeout": (504, "The upstream was silent for too long. To wait longer, raise the time limit."),
    "too-large": (502, "The upstream's answer, or one event of it, is over the size limit."),
    "shutdown": (503, "The proxy stopped before the upstream's answer was whole."),
}
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_LEFT = "The recording ends here, since its client stopped reading."
_FAULT_SETTINGS = {"timeout": ["upstream_timeout"], "too-large": ["max_body"]}


class BufferedResponse(WithoutDefaultHeaders, web.Response):
    """A response that is sent in one piece."""


class StreamingResponse(WithoutDefaultHeaders):
    """A response that is sent as it arrives."""


def sendable(headers: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Less any header with a control character, which HTTP forbids and aiohttp refuses to send."""
    return [header for header in headers if not _CONTROL_CHARACTER.search(header[0] + header[1])]


def fault_refusal(fault: Fault) -> Refusal:
    status, message = _FAULTS[fault]
    return Refusal(status, f"upstream_{fault.replace('-', '_')}", message, *_FAULT_SETTINGS.get(fault, []))


def refusal_body(api: Api, refusal: Refusal) -> bytes:
    return error_body(api, refusal.status, refusal.code, f"memtoll: {refusal.message}")


def refusal_event(api: Api, refusal: Refusal) -> bytes:
    return error_event(api, refusal.code, f"memtoll: {refusal.message}")


def refusal_response(api: Api, refusal: Refusal) -> BufferedResponse:
    headers = {"Content-Type": "application/json"}
    if refusal.status >= 500:
        headers["Retry-After"] = str(RETRY_AFTER_S)
    if refusal.status < 500 or refusal.code == "upstream_too_large":
        headers["X-Should-Retry"] = "false"
    return BufferedResponse(status=refusal.status, body=refusal_body(api, refusal), headers=headers)


def is_event_stream(content_type: str, body: bytes) -> bool:
    """By its label, or else by its first bytes: some gateways mislabel theirs."""
    return "text/event-stream" in content_type.lower() or body.startswith((b"data:", b"event:"))


def copy_response(call: Call, api: Api, accepted_encodings: str) -> BufferedResponse:
    """What the client of a recorded call got."""
    headers, body = CIMultiDict(sendable(call.response_headers)), call.response
    encoding = headers.get("content-encoding")
    # A client that reads further than the recorded one did must not take a part for the whole.
    is_cut = was_cut_by_client(call)
    # The client of today may lack a decoder that the recorded one had.
    accepted_then = dict(call.request_headers).get("accept-encoding", "")
    if encoding and (
        call.fault or is_cut or (encoding in accepted_then and encoding not in accepted_encodings)
    ):
        with suppress(ValueError):
            body = decode_body(body, encoding)
            del headers["content-encoding"]
    if call.withheld:
        body = body[: call.withheld[0]] + body[call.withheld[1] :]
    if is_cut and "ndjson" in headers.get("content-type", ""):
        body = body[: body.rfind(b"\n") + 1] + json.dumps({"error": f"memtoll: {_LEFT}"}).encode() + b"\n"
    elif is_cut and starts_frame(body):
        body = with_error(body, f"memtoll: {_LEFT}")
    elif call.fault or is_cut:
        refusal = fault_refusal(call.fault) if call.fault else Refusal(502, "client_left", _LEFT)
        if call.status >= 300 or not is_event_stream(headers.get("content-type", ""), body):
            return refusal_response(api, refusal)
        gate = EventGate(api, withhold_usage=False)
        with suppress(ValueError):
            body = gate.feed(body)
        body += refusal_event(api, refusal)
    return BufferedResponse(status=call.status, headers=headers, body=body)
