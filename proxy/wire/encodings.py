"""Undoing a body's content encoding, in bounded memory."""

import zlib
from collections.abc import Callable, Iterator

import brotli
import zstandard

MAX_BODY_BYTES = 64 << 20

_STEP = 1 << 20  # what is decompressed between two checks of the limit
_MAX_LAYERS = 4
_MAX_GZIP_MEMBERS = 10_000  # finding each member copies the rest of the body


class Undecodable(ValueError):
    """The body is not in the encoding that its header names, or the encoding is unknown."""


class TooLarge(ValueError):
    """A body or a stream's event is over its limit."""


def decode_body(body: bytes, content_encoding: str | None, limit: int = MAX_BODY_BYTES) -> bytes:
    """The decoded body. One that breaks off gives what it holds up to there."""
    if content_encoding and body:
        names = [name.strip() for name in content_encoding.lower().split(",")]
        layers = [name for name in reversed(names) if name not in ("", "identity")]
        if len(layers) > _MAX_LAYERS or not all(name in _DECODERS for name in layers):
            raise Undecodable(f"its content encoding {content_encoding!r} is not gzip, deflate, br or zstd")
        for name in layers:
            body = _decode(body, name, limit)
    if len(body) > limit:
        raise TooLarge(f"it is over {limit:,} bytes")
    return body


def _decode(body: bytes, name: str, limit: int) -> bytes:
    pieces, size = [], 0
    try:
        for piece in _DECODERS[name](body):
            size += len(piece)
            if size > limit:
                raise TooLarge(f"it is over {limit:,} bytes when decoded")
            pieces.append(piece)
    except (zlib.error, brotli.error, zstandard.ZstdError) as error:
        raise Undecodable(f"it is not valid {name} data") from error
    return b"".join(pieces)


def _inflate(body: bytes, window_bits: int) -> Iterator[bytes]:
    for _ in range(_MAX_GZIP_MEMBERS):
        stream = zlib.decompressobj(window_bits)
        while not stream.eof and (piece := stream.decompress(body, _STEP)):
            yield piece
            body = stream.unconsumed_tail
        body = stream.unused_data
        if not body.startswith(b"\x1f\x8b"):
            return
    raise zlib.error("too many members")


def _gzip(body: bytes) -> Iterator[bytes]:
    return _inflate(body, 16 + zlib.MAX_WBITS)


def _deflate(body: bytes) -> Iterator[bytes]:
    """With zlib's header, as the standard says, or bare, as some servers send it."""
    has_header = body[:1] != b"" and body[0] & 0x0F == zlib.DEFLATED and int.from_bytes(body[:2]) % 31 == 0
    return _inflate(body, zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)


def _brotli(body: bytes) -> Iterator[bytes]:
    stream = brotli.Decompressor()
    while piece := stream.process(body, output_buffer_limit=_STEP):
        yield piece
        body = b""


def _zstd(body: bytes) -> Iterator[bytes]:
    reader = zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True)
    while piece := reader.read(_STEP):
        yield piece


_DECODERS: dict[str, Callable[[bytes], Iterator[bytes]]] = {
    "gzip": _gzip,
    "x-gzip": _gzip,
    "deflate": _deflate,
    "br": _brotli,
    "zstd": _zstd,
}
