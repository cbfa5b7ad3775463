"""AWS's binary event stream, in which Bedrock streams its answers.

A frame is its length, its headers' length and a checksum of the two; then headers, payload and a checksum.
"""

import base64
import struct
import zlib
from collections.abc import Iterator

from memtoll.proxy.wire.values import Object, as_object, as_text, read_json

_PRELUDE = struct.Struct(">III")
_CHECKSUM_BYTES = 4
_TEXT = b"\x07"
# By a header's type. The others, text and bytes, state their own length.
_VALUE_BYTES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


def starts_frame(body: bytes, at: int = 0) -> bool:
    return len(body) >= at + _PRELUDE.size and (
        zlib.crc32(body[at : at + 8]) == _PRELUDE.unpack_from(body, at)[2]
    )


def read_events(body: bytes) -> Iterator[Object]:
    """A document for each frame, up to the first that is broken or cut off."""
    for headers, payload, _ in _frames(body):
        yield _document(_headers(headers), as_object(read_json(payload)))


def with_error(body: bytes, message: str) -> bytes:
    """The whole frames of a stream, and then an error that AWS's SDKs raise."""
    fields = {b":message-type": b"error", b":error-code": b"memtoll", b":error-message": message.encode()}
    headers = b"".join(
        len(name).to_bytes(1) + name + _TEXT + len(value).to_bytes(2) + value
        for name, value in fields.items()
    )
    lengths = struct.pack(">II", _PRELUDE.size + len(headers) + _CHECKSUM_BYTES, len(headers))
    whole = max((end for _, _, end in _frames(body)), default=0)
    return body[:whole] + _with_checksum(_with_checksum(lengths) + headers)


def _with_checksum(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(_CHECKSUM_BYTES)


def _frames(body: bytes) -> Iterator[tuple[bytes, bytes, int]]:
    """The headers, the payload and the end of each."""
    at = 0
    while starts_frame(body, at):
        length, header_bytes, _ = _PRELUDE.unpack_from(body, at)
        start, end = at + _PRELUDE.size, at + length - _CHECKSUM_BYTES
        if not start + header_bytes <= end <= len(body) - _CHECKSUM_BYTES:
            return
        at += length
        yield body[start : start + header_bytes], body[start + header_bytes : end], at


def _headers(block: bytes) -> dict[bytes, str]:
    headers, at = {}, 0
    while at < len(block) and (type_at := at + 1 + block[at]) < len(block):
        name, start = block[at + 1 : type_at], type_at + 1
        size = _VALUE_BYTES.get(block[type_at])
        if size is None:
            size, start = int.from_bytes(block[start : start + 2]), start + 2
        at = start + size
        headers[name] = block[start:at].decode("utf-8", "backslashreplace")
    return headers


def _document(headers: dict[bytes, str], payload: Object) -> Object:
    """An event under its name. A `chunk` only wraps an event in the model's own format."""
    if kind := headers.get(b":exception-type") or headers.get(b":error-code"):
        return {"error": {"message": payload.get("message") or headers.get(b":error-message") or kind}}
    name = headers.get(b":event-type", "")
    if name != "chunk":
        return {name: payload}
    try:
        return as_object(read_json(base64.b64decode(as_text(payload.get("bytes")))))
    except ValueError:
        return {}
