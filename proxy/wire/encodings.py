"""Undoing a body's content encoding, in bounded memory."""

import zlib
from collections.abc import Callable, Iterator

import brotli
import zstandard

MAX_BODY_BYTES = 64 << 20

_STEP = 1 << 20  # what is decompressed between two checks of the limit
_ZSTD_SLICE = 128  # zstd has no limit on its output, but this many bytes cannot make more than 4 MiB
_GZIP_MAGIC = b"\x1f\x8b"
_MAX_LAYERS = 4
_MAX_GZIP_MEMBERS = 10_000  # finding each member copies the rest of the body

_Decoder = Callable[[bytes], Iterator[bytes]]


class Undecodable(ValueError):
    """The body is not in the encoding that its header names, or the encoding is unknown."""


class TooLarge(ValueError):
    """A body or a stream's event is over its limit."""


def decode_body(body: bytes, content_encoding: str | None, limit: int = MAX_BODY_BYTES) -> bytes:
    """The decoded body. One that breaks off gives what it holds up to there."""
    if content_encoding and body:
        body = b"".join(Decompressor(content_encoding, limit).feed(body))
    if len(body) > limit:
        raise TooLarge(f"it is over {limit:,} bytes")
    return body


class Decompressor:
    """Decodes a body as its chunks arrive. Raises `Undecodable`, or `TooLarge` past `limit` decoded bytes."""

    def __init__(self, content_encoding: str, limit: int) -> None:
        names = [name.strip() for name in reversed(content_encoding.lower().split(","))]
        self._names = [name for name in names if name not in ("", "identity")]
        if len(self._names) > _MAX_LAYERS or not all(name in _DECODERS for name in self._names):
            raise Undecodable(f"its content encoding {content_encoding!r} is not gzip, deflate, br or zstd")
        self._decoders = [_DECODERS[name]() for name in self._names]
        self._sizes = [0 for _ in self._names]
        self._limit = limit

    def feed(self, chunk: bytes, layer: int = 0) -> Iterator[bytes]:
        if layer == len(self._decoders):
            yield chunk
            return
        try:
            for piece in self._decoders[layer](chunk):
                self._sizes[layer] += len(piece)
                if self._sizes[layer] > self._limit:
                    raise TooLarge(f"it is over {self._limit:,} bytes when decoded")
                yield from self.feed(piece, layer + 1)
        except (zlib.error, brotli.error, zstandard.ZstdError) as error:
            raise Undecodable(f"it is not valid {self._names[layer]} data") from error


class _Inflater:
    """For gzip, which may have several members, and for deflate, which some servers send with no header."""

    def __init__(self, *, needs_header: bool = True) -> None:
        self._needs_header = needs_header
        self._stream = zlib.decompressobj()
        self._members = 0
        self._rest = b""

    def __call__(self, data: bytes) -> Iterator[bytes]:
        data, self._rest = self._rest + data, b""
        while True:
            if self._stream.eof or not self._members:
                if len(data) < len(_GZIP_MAGIC) or (self._members and not data.startswith(_GZIP_MAGIC)):
                    self._rest = data[:2]  # too little to tell, or padding after the end
                    return
                self._begin_member(data[:2])
            piece = self._stream.decompress(data, _STEP)
            if not (piece or self._stream.eof):
                return
            yield piece
            data = self._stream.unused_data if self._stream.eof else self._stream.unconsumed_tail

    def _begin_member(self, head: bytes) -> None:
        self._members += 1
        if self._members > _MAX_GZIP_MEMBERS:
            raise zlib.error("too many members")
        is_zlib = head[0] & 0x0F == zlib.DEFLATED and int.from_bytes(head) % 31 == 0
        has_header = self._needs_header or is_zlib or head == _GZIP_MAGIC
        self._stream = zlib.decompressobj(32 + zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)


def _brotli() -> _Decoder:
    stream = brotli.Decompressor()

    def decode(data: bytes) -> Iterator[bytes]:
        while piece := stream.process(data, output_buffer_limit=_STEP):
            yield piece
            data = b""

    return decode


def _zstd() -> _Decoder:
    stream = zstandard.ZstdDecompressor().decompressobj(read_across_frames=True)
    return lambda data: (
        stream.decompress(data[at : at + _ZSTD_SLICE]) for at in range(0, len(data), _ZSTD_SLICE)
    )


_DECODERS: dict[str, Callable[[], _Decoder]] = {
    "gzip": _Inflater,
    "x-gzip": _Inflater,
    "deflate": lambda: _Inflater(needs_header=False),
    "br": _brotli,
    "zstd": _zstd,
}
