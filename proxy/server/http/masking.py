"""Masking keys in a call before it is recorded. Bytes that hold none are stored exactly."""

import functools
import re
from collections.abc import Iterable

from msgspec import Raw
from msgspec.structs import replace

from memtoll.proxy.common.secret_fields import mask_body, mask_fields
from memtoll.proxy.common.secrets import Secrets, is_credential, relayed_secrets, split_credentials
from memtoll.proxy.server.http.intake import Header
from memtoll.proxy.store.records import Call
from memtoll.proxy.wire.apis import classify
from memtoll.proxy.wire.encodings import decode_body
from memtoll.proxy.wire.replies import parse_response

_ENCODING = "content-encoding"
# What a client acts on in a replay, what accounting reads, and what a provider's support asks for.
# Any other header may name an account, as `openai-organization` does.
_STORED_RESPONSE = re.compile(
    r"content-(type|encoding|disposition|range)|cache-control|etag|allow|(operation-)?location|link"
    r"|retry-after(-ms)?|x-should-retry|openai-(model|version|processing-ms|poll-after-ms)"
    r"|([\w-]+-)?request-?id|[\w-]*rate-?limit[\w-]*|mcp-session-id|x-goog-upload-[\w-]+"
    r"|x-amzn-(errortype|bedrock-[\w-]+)|x-litellm-response-cost|x-memtoll-[\w-]+"
)


def without_encoding(headers: Iterable[Header]) -> tuple[Header, ...]:
    return tuple(header for header in headers if header[0] != _ENCODING)


def stored_response_headers(headers: Iterable[Header]) -> tuple[Header, ...]:
    """Those that the tape keeps, with lower-case names."""
    return tuple(
        (name, split_credentials(value)[0] if name.endswith("location") else value)
        for given, value in headers
        if (name := _stored_name(given))
    )


@functools.lru_cache(maxsize=512)
def _stored_name(name: str) -> str | None:
    return name.lower() if _STORED_RESPONSE.fullmatch(name.lower()) else None


def stored_headers(headers: Iterable[Header], secrets: Secrets) -> tuple[Header, ...]:
    kept = tuple([(name.lower(), value) for name, value in headers if not is_credential(name)])
    joined = "\n".join([value for _, value in kept])
    if secrets.scrub_text(joined, error=True) == joined:
        return kept
    return tuple((name, secrets.scrub_text(value, error=True)) for name, value in kept)


stored_request_headers = functools.lru_cache(maxsize=64)(stored_headers)
"""Cached, since a client sends the same headers with every call."""


def with_request(
    call: Call, sent: bytes, decoded: bytes, secrets: Secrets, fields: dict[str, Raw] | None = None
) -> tuple[Call, Secrets]:
    """`call` with its request's body, and `secrets` with the body's own. One with a key is stored decoded."""
    clean, credentials = mask_body(decoded, fields)
    if credentials:
        secrets = relayed_secrets(credentials, secrets.values)
    clean = secrets.scrub(clean)
    if clean == decoded:
        return replace(call, request=sent), secrets
    return replace(call, request=clean, request_headers=without_encoding(call.request_headers)), secrets


def without_keys(call: Call, secrets: Secrets, limit: int) -> Call:
    """`call` with any key in its response or its changes masked. A body that held one is kept decoded."""
    error = call.status >= 300
    call = replace(
        call,
        response_headers=stored_headers(stored_response_headers(call.response_headers), secrets),
        changes=call.changes and mask_fields(call.changes, []),
    )
    if not secrets:
        return call
    try:
        body = decode_body(call.response, dict(call.response_headers).get(_ENCODING), limit)
    except ValueError:
        if error:  # it might hold a key, and cannot be searched
            return replace(call, response=b"", response_headers=without_encoding(call.response_headers))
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
        response_headers=without_encoding(call.response_headers),
        withheld=call.withheld and (len(before), len(before) + len(withheld)),
    )
