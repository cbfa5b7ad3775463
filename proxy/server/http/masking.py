"""Masking keys in a call before it is recorded. Bytes that hold none are stored exactly."""

import functools
from collections.abc import Iterable

from msgspec.structs import replace

from memtoll.proxy.common.secrets import Secrets, is_credential
from memtoll.proxy.server.http.intake import Header
from memtoll.proxy.store.records import Call
from memtoll.proxy.wire.apis import classify
from memtoll.proxy.wire.encodings import decode_body
from memtoll.proxy.wire.replies import parse_response

_ENCODING = "content-encoding"


def _without_encoding(headers: Iterable[Header]) -> tuple[Header, ...]:
    return tuple(header for header in headers if header[0] != _ENCODING)


def stored_headers(headers: Iterable[Header], secrets: Secrets) -> tuple[Header, ...]:
    kept = tuple([(name.lower(), value) for name, value in headers if not is_credential(name)])
    joined = "\n".join([value for _, value in kept])
    if secrets.scrub_text(joined, error=True) == joined:
        return kept
    return tuple((name, secrets.scrub_text(value, error=True)) for name, value in kept)


stored_request_headers = functools.lru_cache(maxsize=64)(stored_headers)
"""Cached, since a client sends the same headers with every call."""


def with_request(call: Call, sent: bytes, decoded: bytes, secrets: Secrets) -> Call:
    """`call` with its request's body. One that held a key is masked, and stored decoded."""
    clean = secrets.scrub(decoded)
    if clean == decoded:
        return replace(call, request=sent)
    return replace(call, request=clean, request_headers=_without_encoding(call.request_headers))


def without_keys(call: Call, secrets: Secrets, limit: int) -> Call:
    """`call` with any key in its response masked. A body that held one is kept decoded."""
    error = call.status >= 300
    if not secrets:
        return call
    try:
        body = decode_body(call.response, dict(call.response_headers).get(_ENCODING), limit)
    except ValueError:
        if error:  # it might hold a key, and cannot be searched
            return replace(call, response=b"", response_headers=_without_encoding(call.response_headers))
        body = call.response
    if secrets.scrub(body, error=True) == body:
        return call
    # An error may also come with HTTP 200: as the whole body, or as one event of a stream.
    error = (
        error or parse_response(classify(call.method, call.path), call.status, None, body).outcome == "error"
    )
    start, end = call.withheld or (0, 0)
    before, withheld, after = (
        secrets.scrub(part, error=error) for part in (body[:start], body[start:end], body[end:])
    )
    if before + withheld + after == body:
        return call
    return replace(
        call,
        response=before + withheld + after,
        response_headers=_without_encoding(call.response_headers),
        withheld=call.withheld and (len(before), len(before) + len(withheld)),
    )
