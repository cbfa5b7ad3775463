"""When two requests are the same request.

Invariants:
- The order of a JSON object's keys, white space, escapes and content encoding make no difference.
- Nor do credentials in a body, also in a recording by a release that masked fewer of them.
- Every other difference does, unless a `[[volatile]]` rule or a library's file covers it.
"""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec
import xxhash

from memtoll.proxy.common.secret_fields import mask_body
from memtoll.proxy.common.secrets import environment_keys, secrets_of, split_credentials
from memtoll.proxy.rules.libraries import Library
from memtoll.proxy.rules.model import VolatileRule
from memtoll.proxy.store.records import Call
from memtoll.proxy.wire.encodings import MAX_BODY_BYTES, decode_body
from memtoll.proxy.wire.values import parse_json

_VOLATILE = "<volatile>"
_BOUNDARY = re.compile(r'boundary="?([^";\s]+)', re.IGNORECASE)
_pack = msgspec.msgpack.Encoder(order="sorted").encode


def exact_key(call: Call) -> bytes:
    """Equal for requests that are the same byte for byte. It is quick, and implies equal `Matcher` keys."""
    digest = xxhash.xxh3_128(_encode((call.method, call.path)))
    digest.update(call.request)
    return digest.digest()


class Matcher:
    def __init__(self, volatile: Iterable[VolatileRule] = (), libraries: Iterable[Library] = ()) -> None:
        rules = tuple(volatile)
        self._environment_keys = environment_keys()
        self._patterns = [re.compile(rule.regex) for rule in rules if rule.regex is not None]
        self._near = [
            ([sign.encode() for sign in rule.near], re.compile(rule.regex))
            for library in libraries
            for rule in library.volatile
        ]
        self._fields = [rule.field.split(".") for rule in rules if rule.field is not None]

    def key(self, call: Call) -> bytes:
        """Of the method, the path and the body. The task and the cell are the caller's to add."""
        path, mark, query = call.path.partition("?")
        items = sorted(query.split("&"), key=lambda item: item.partition("=")[0])
        return xxhash.xxh3_128_digest(_encode((call.method, path + mark, items, self.body(call))))

    def body(self, call: Call) -> Any:
        """The request's JSON less its volatile parts; or, if it is not JSON, its bytes."""
        headers, body = dict(call.request_headers), call.request
        with suppress(ValueError):
            body = decode_body(body, headers.get("content-encoding"), max(MAX_BODY_BYTES, len(body)))
        body, in_fields = mask_body(body)
        body = secrets_of(split_credentials(call.path)[1] + in_fields, self._environment_keys).scrub(body)
        try:
            value = parse_json(body)
        except ValueError:
            # A form's boundary is random.
            boundary = _BOUNDARY.search(headers.get("content-type", ""))
            return body.replace(boundary[1].encode("utf-8", "replace"), b"") if boundary else body
        for field in self._fields:
            _drop(value, field)
        near = [pattern for signs, pattern in self._near if any(sign in body for sign in signs)]
        return _mask(value, [*self._patterns, *near]) if self._patterns or near else value


def _mask(value: Any, patterns: list[re.Pattern[str]]) -> Any:
    if isinstance(value, str):
        for pattern in patterns:
            value = pattern.sub(_VOLATILE, value)
    elif isinstance(value, dict):
        return {key: _mask(item, patterns) for key, item in value.items()}
    elif isinstance(value, list):
        return [_mask(item, patterns) for item in value]
    return value


def _drop(value: Any, field: list[str]) -> None:
    """Remove a dotted field. A list is entered at a number, or else at every item."""
    name, *rest = field
    if isinstance(value, dict):
        if not rest:
            value.pop(name, None)
        elif name in value:
            _drop(value[name], rest)
            if value[name] == {}:
                del value[name]
    elif isinstance(value, list):
        if not name.isdecimal():
            for item in value:
                _drop(item, field)
        elif int(name) < len(value):
            if rest:
                _drop(value[int(name)], rest)
            else:
                value[int(name)] = _VOLATILE


def _encode(value: Any) -> bytes:
    try:
        return _pack(value)
    except (UnicodeEncodeError, OverflowError):  # a lone surrogate, or an integer over 64 bits
        return json.dumps(value, sort_keys=True, default=bytes.hex).encode()
