"""Credentials that a request holds in named fields, such as a gateway's key or an MCP server's token.

Invariant: what is said to the model, and the schemas of its tools, are never searched by name.
"""

import functools
import json
import re
from collections import deque
from typing import Any

import msgspec

from memtoll.proxy.common.secrets import (
    MASK,
    Credential,
    is_credential,
    is_surely_credential,
    passwords_in,
    url_credentials,
    without_passwords,
)
from memtoll.proxy.common.urls import http_url

_CONTENT = frozenset(
    {
        *("messages", "input", "inputs", "contents", "content", "prompt", "system", "instructions"),
        *("systemInstruction", "documents", "texts", "response_format", "format"),
        *("function", "functions", "functionDeclarations", "parameters", "properties"),
        *("schema", "input_schema", "inputSchema", "input_examples"),
    }
)
_DATA_SOURCES = ("data_sources", "dataSources")
"""Azure's. Their `parameters` are settings, and no schema."""
_HOLDS_CREDENTIALS = re.compile(r"auth(entication|orization)?|credentials?", re.IGNORECASE)
_CONNECTION_STRING = re.compile(r"connection_?string", re.IGNORECASE)
_SHORTEST_UNNAMED_KEY = 20
_SHORT_BYTES = 1000
_split_top_level = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def mask_fields(value: Any, found: list[Credential], name: str = "", parent: str = "") -> Any:
    """Plain data with its credentials masked. Those that could be echoed are added to `found`."""
    if name in _CONTENT and parent not in _DATA_SOURCES:
        return value
    if isinstance(value, dict):
        return {key: mask_fields(item, found, key, name) for key, item in value.items()}
    if isinstance(value, list):
        return [mask_fields(item, found, name, parent) for item in value]
    if not isinstance(value, str) or not value:
        return value
    if parent.lower().endswith("headers"):  # a key can hide under any header's name
        is_long = len(value) >= _SHORTEST_UNNAMED_KEY and any(map(str.isdigit, value))
        if is_credential(name) or value.startswith("Bearer ") or (is_long and "/" not in value):
            found.append((name, value))
        return MASK.decode()
    is_by_place = is_credential(name) and (parent == "parameters" or _HOLDS_CREDENTIALS.fullmatch(parent))
    if is_surely_credential(name) or is_by_place or _CONNECTION_STRING.fullmatch(name):
        found.append((name, value))
        return MASK.decode()
    if name.lower().endswith(("url", "base")) and (url := http_url(value)):
        found += url_credentials(url)
    if passwords := passwords_in(value):
        found += [("password", password) for password in passwords]
        return without_passwords(value.encode("utf-8", "replace")).decode()
    return value


def split_object(body: bytes) -> dict[str, msgspec.Raw] | None:
    """A strict JSON object's keys, with their values unparsed."""
    try:
        return _split_top_level(body)
    except (ValueError, RecursionError):
        return None


def mask_body(
    body: bytes, fields: dict[str, msgspec.Raw] | None = None
) -> tuple[bytes, tuple[Credential, ...]]:
    """A JSON object with its credentials masked, and those. Its other top-level values keep their bytes.

    Giving the `fields` of `split_object` spares splitting the body again.
    """
    fields = fields or split_object(body)
    if fields is None:
        return _mask_field("", body)  # it may hold a lone surrogate, which gateways accept
    found: list[Credential] = []
    changed = {}
    for name, raw in fields.items():
        if name in _CONTENT or (name == "tools" and raw in _tools_without_keys):
            continue
        text = bytes(raw)
        masked, credentials = (_mask_short if len(text) < _SHORT_BYTES else _mask_field)(name, text)
        found += credentials
        if masked != text:
            changed[name] = msgspec.Raw(masked)
        elif name == "tools" and not credentials:
            _tools_without_keys.appendleft(msgspec.Raw(text))
    return msgspec.json.encode(fields | changed) if changed else body, tuple(found)


def _mask_field(name: str, text: bytes) -> tuple[bytes, tuple[Credential, ...]]:
    found: list[Credential] = []
    try:
        value = json.loads(text)
        masked = mask_fields(value, found, name)
    except (ValueError, RecursionError):
        return text, ()
    return text if masked == value else json.dumps(masked).encode(), tuple(found)


# An agent sends the same settings, and the same long list of tools, with every call. Comparing a long
# text is far quicker than hashing it.
_mask_short = functools.lru_cache(maxsize=256)(_mask_field)
_tools_without_keys: deque[msgspec.Raw] = deque(maxlen=16)
