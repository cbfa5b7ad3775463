"""The model APIs, read from bytes into one set of records.

Invariants:
- Nothing here does I/O.
- Only decompressing, `parse_json` and `EventSplitter` raise, and only `ValueError`s. The rest take any bytes.
- All text in a record can be stored: lone surrogates and bad UTF-8 are spelled out.

To add an API, write a module with a `Dialect` and list it in `apis.py`.
"""

from memtoll.proxy.wire.apis import classify
from memtoll.proxy.wire.encodings import MAX_BODY_BYTES, TooLarge, Undecodable, decode_body
from memtoll.proxy.wire.refusals import error_body, error_event
from memtoll.proxy.wire.replies import is_terminal, parse_response
from memtoll.proxy.wire.requests import parse_request
from memtoll.proxy.wire.sse import EventSplitter, is_usage_only
from memtoll.proxy.wire.values import MAX_JSON_DEPTH, TooDeep, parse_json

__all__ = [
    "MAX_BODY_BYTES",
    "MAX_JSON_DEPTH",
    "EventSplitter",
    "TooDeep",
    "TooLarge",
    "Undecodable",
    "classify",
    "decode_body",
    "error_body",
    "error_event",
    "is_terminal",
    "is_usage_only",
    "parse_json",
    "parse_request",
    "parse_response",
]
