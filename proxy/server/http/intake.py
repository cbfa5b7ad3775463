"""Taking a request in: sorting its headers, and reading its body within limits."""

import functools
import json
import re
from collections.abc import Sequence
from typing import Literal

import msgspec
from aiohttp import HttpVersion11, web
from msgspec import Raw, Struct

from memtoll.proxy.common.secrets import Secrets, is_credential
from memtoll.proxy.rules.ids import IdRule, as_id
from memtoll.proxy.server.config import MIB
from memtoll.proxy.server.http.aiohttp_private import send_continue
from memtoll.proxy.server.refusal import Refusal
from memtoll.proxy.server.tag_parser import HEADER_PREFIX
from memtoll.proxy.store.records import Observed
from memtoll.proxy.wire.encodings import TooLarge, Undecodable, decode_body
from memtoll.proxy.wire.values import MAX_JSON_DEPTH, TooDeep, parse_json, read_json

Header = tuple[str, str]

HOP_BY_HOP = frozenset(
    {
        *("connection", "keep-alive", "proxy-connection", "proxy-authenticate", "proxy-authorization"),
        *("te", "trailer", "transfer-encoding", "upgrade", "content-length"),
    }
)
"""Headers that describe one socket, or the framing on it."""

# A key can hide under any name, so of a request's headers only those known to be harmless are stored.
_STORED = re.compile(
    r"content-(type|encoding)|accept(-encoding)?|user-agent|(anthropic|openai)-(beta|version)"
    r"|x-stainless-(retry-count|lang|package-version)|x-(client-)?request-id|traceparent"
)
_DOT_SEGMENT = re.compile(r"(?:/|%2f|\\|%5c)(?:\.|%2e){1,2}(?:$|[/;\\]|%2f|%5c)", re.IGNORECASE)
_split_top_level = msgspec.json.Decoder(dict[str, Raw] | list[Raw]).decode


class Headers(Struct):
    tags: list[Header]
    """With lower-case names, less the prefix."""
    credentials: list[Header]
    passed: list[Header]
    """Those that go upstream, apart from the credentials."""
    stored: list[Header]
    observed: str | None = None
    """The hook's `Observed`, as JSON."""


@functools.lru_cache(maxsize=512)
def _kind(name: str) -> tuple[Literal["tag", "dropped", "credential", "stored", "passed"], str]:
    lower = name.lower()
    if lower.startswith(HEADER_PREFIX):
        return "tag", lower.removeprefix(HEADER_PREFIX)
    if lower in HOP_BY_HOP or lower in ("host", "expect"):
        return "dropped", lower
    if is_credential(lower):
        return "credential", lower
    return "stored" if _STORED.fullmatch(lower) else "passed", lower


def sort_headers(request: web.BaseRequest) -> Headers:
    found = Headers([], [], [], [])
    for header in request.headers.items():
        kind, name = _kind(header[0])
        if kind == "stored":
            found.stored.append((name, header[1]))
            found.passed.append(header)
        elif kind == "tag" and name == "observed":
            found.observed = header[1]
        elif kind == "tag":
            found.tags.append((name, header[1]))
        elif kind == "credential" or (kind == "passed" and header[1].startswith("Bearer ")):
            found.credentials.append(header)
        elif kind == "passed":
            found.passed.append(header)
    return found


def read_observed(headers: Headers, secrets: Secrets) -> Observed | None:
    """What the hook sent. If that cannot be read, the call goes on without it."""
    if headers.observed is None:
        return None
    try:
        sent = secrets.scrub(headers.observed.encode("ascii"))
        return msgspec.convert(read_json(sent), Observed)
    except (ValueError, msgspec.ValidationError):
        return None


def id_in_headers(rules: Sequence[IdRule], request: web.BaseRequest, secrets: Secrets) -> str | None:
    """The id that the first of these rules finds in a header."""
    for rule in rules:
        if rule.header and (found := as_id(secrets.scrub_text(request.headers.get(rule.header, "")))):
            return found
    return None


def check_target(request: web.BaseRequest, target: str) -> None:
    if request.method == "CONNECT" or not target.startswith("/"):
        raise Refusal(
            400, "not_a_path", "This is not an HTTP proxy for other hosts. Use its address as the base URL."
        )
    if _DOT_SEGMENT.search(target.partition("?")[0]):
        raise Refusal(400, "bad_path", "The path has a `.` or `..` in it. Send it in its plain form.")
    if request.headers.get("Upgrade", "").lower() == "websocket":
        # On this status, and on no other, Codex goes on over HTTP.
        raise Refusal(426, "websocket", "WebSockets cannot be recorded. Have the client use HTTP.")


def _too_large(limit: int) -> Refusal:
    return Refusal(
        413,
        "request_too_large",
        f"The request is over {limit / MIB:g} MiB. To allow more, raise the limit.",
        "max_body",
    )


async def read_body(request: web.BaseRequest, limit: int) -> bytes:
    """The body as it was sent."""
    if (request.content_length or 0) > limit:
        raise _too_large(limit)
    if request.version == HttpVersion11 and request.headers.get("Expect", "").lower() == "100-continue":
        await send_continue(request)
    content, pieces, size = request.content, [], 0
    try:
        while not content.at_eof():
            pieces.append(await content.readany())
            size += len(pieces[-1])
            if size > limit:
                raise _too_large(limit)
    except web.RequestPayloadError as error:
        raise Refusal(400, "bad_body", "The request's body is not framed as HTTP requires.") from error
    return b"".join(pieces)


def decode_request(body: bytes, encoding: str | None, limit: int) -> bytes:
    """The body less its content encoding. One that cannot be decoded is the upstream's to judge."""
    try:
        return decode_body(body, encoding, limit) if encoding else body
    except TooLarge as error:
        raise _too_large(limit) from error
    except Undecodable:
        return body


def top_level(body: bytes) -> dict[str, Raw] | None:
    """A JSON object's keys, with their values unparsed. This costs no more than a search of the bytes."""
    try:
        try:
            found = _split_top_level(body)
            return found if isinstance(found, dict) else None
        except (msgspec.DecodeError, UnicodeDecodeError):  # such as a lone surrogate, which gateways accept
            return {key: Raw(json.dumps(value).encode()) for key, value in parse_json(body).items()}
    except (RecursionError, TooDeep):
        message = f"The request's JSON is nested too deeply. Keep within {MAX_JSON_DEPTH} levels."
        raise Refusal(400, "json_too_deep", message) from None
    except (ValueError, AttributeError):
        return None
