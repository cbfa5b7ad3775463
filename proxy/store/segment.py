"""One segment's bytes: a single zstd stream of checksummed records, flushed after each.

Decompressed, a segment is a sequence of frames: the payload's length (4 bytes, little-endian), its XXH3-64
checksum (8 bytes), and the payload, a MessagePack map. This framing is the same in every format version.

Invariants:
- The first record is `SegmentStart`; a segment that was closed ends with `SegmentEnd` and the stream's end.
- A reader yields only records whose checksum holds, and all of those that lie before any damage.
- `CutShort` is for bytes that a writer could have left by stopping. Any other ending is damage.
"""

import io
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

import msgspec
import xxhash
import zstandard

from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.text import escape_all_surrogates
from memtoll.proxy.store.records import FORMAT, RunRecord, SegmentEnd, SegmentStart

# An agent's request mostly repeats its last one. 16 MiB reaches back to it across hundreds of conversations.
_WINDOW_LOG = 24
WINDOW_BYTES = 1 << _WINDOW_LOG
_PARAMETERS = zstandard.ZstdCompressionParameters.from_level(1, window_log=_WINDOW_LOG, hash_log=17)
_FRAME = struct.Struct("<IQ")
_STREAM_HEADER_BYTES = 6  # the magic number, the frame's descriptor and the window's
_RLE_BLOCK = 1
_SPLIT_UNIT_BYTES = 1024  # every block of a long record but its last is a multiple of this
_MOST_GUESSES = 8

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(RunRecord | SegmentEnd).decode


class _Version(msgspec.Struct):
    format: int


class Damaged(Exception):
    """The bytes from here on cannot be trusted."""


class CutShort(Damaged):
    """The bytes stop before the closing record."""


class _CutInBlock(CutShort):
    def __init__(self, offset: int) -> None:
        super().__init__("it stops in the middle of a record")
        self.offset = offset


class SegmentEncoder:
    """Turns records into the bytes to append. Every result ends on a record's boundary."""

    def __init__(self) -> None:
        self._stream = zstandard.ZstdCompressor(compression_params=_PARAMETERS).compressobj()
        self.raw_bytes = 0

    def encode(self, record: SegmentStart | RunRecord | SegmentEnd) -> bytes:
        try:
            payload = _encode(record)
        except UnicodeEncodeError:
            payload = _encode(escape_all_surrogates(msgspec.to_builtins(record, builtin_types=[bytes])))
        self.raw_bytes += len(payload)
        stream = self._stream
        last = isinstance(record, SegmentEnd)
        return (
            stream.compress(_FRAME.pack(len(payload), xxhash.xxh3_64_intdigest(payload)))
            + stream.compress(payload)
            + stream.flush(zstandard.COMPRESSOBJ_FLUSH_FINISH if last else zstandard.COMPRESSOBJ_FLUSH_BLOCK)
        )


def decode(file: BinaryIO) -> Iterator[RunRecord]:
    """Yield a segment's records; then raise `Damaged` unless it ends as a closed segment does."""
    payloads = _payloads(_blocks(file))
    try:
        first = next(payloads, None)
        if first is None:
            raise CutShort("it is empty")
        require_known_format(msgspec.msgpack.decode(first, type=_Version).format, "A tape segment")
        for payload in payloads:
            record = _decode(payload)
            if isinstance(record, SegmentEnd):
                if next(payloads, None) is not None or file.read(1):
                    raise Damaged("bytes follow its closing record")
                return
            yield record
    except _CutInBlock as cut:
        file.seek(0)
        if _has_wrong_size(file.read(), cut.offset):
            raise Damaged("a block states the wrong size") from cut
        raise
    except (zstandard.ZstdError, msgspec.DecodeError, RecursionError) as error:
        # zstd gives the same error when it cannot allocate its window. If so, this raises `MemoryError`.
        bytes(2 * WINDOW_BYTES)
        raise Damaged(str(error)) from error
    raise CutShort("it stops before its closing record")


def require_known_format(version: int, what: str) -> None:
    if version > FORMAT:
        raise InputError(
            f"{what} has format {version}, from a newer release; this one reads up to format {FORMAT}. "
            "To open it, please upgrade memtoll."
        )


def _blocks(file: BinaryIO) -> Iterator[bytes]:
    """Decompress one zstd block at a time, so that a bad block takes no earlier one with it."""
    stream = zstandard.ZstdDecompressor(max_window_size=WINDOW_BYTES).decompressobj()
    stream.decompress(file.read(_STREAM_HEADER_BYTES))
    while not stream.eof:
        offset, header = file.tell(), file.read(3)
        if len(header) < 3:
            return
        content = file.read(size := _block_size(header))
        if len(content) < size:
            raise _CutInBlock(offset)
        yield stream.decompress(header + content)
    if file.read(1):
        raise Damaged("bytes follow the end of its stream")


def _block_size(header: bytes) -> int:
    fields = int.from_bytes(header, "little")
    return 1 if (fields >> 1) & 3 == _RLE_BLOCK else fields >> 3


def _has_wrong_size(data: bytes, offset: int) -> bool:
    """Whether the block at `offset`, which runs past the end, holds a sound record if read as shorter."""
    start, stated = offset + 3, int.from_bytes(data[offset : offset + 3], "little")
    if len(data) - offset >= 3 + _block_size(data[offset:start]):  # its writer has finished it meanwhile
        return False
    ends = {len(data)}  # where a row of whole blocks could begin
    for at in range(len(data) - 3, start, -1):
        if at + 3 + _block_size(data[at : at + 3]) in ends:
            ends.add(at)
    sound = _sound_records(data[:offset])
    for end in sorted(ends)[:_MOST_GUESSES]:
        header = ((end - start) << 3 | stated & 7).to_bytes(3, "little")
        if _sound_records(data[:offset] + header + data[start:]) > sound:
            return True
    return False


def _sound_records(data: bytes) -> int:
    count = 0
    with suppress(Damaged, zstandard.ZstdError):
        for _ in _payloads(_blocks(io.BytesIO(data))):
            count += 1
    return count


def _payloads(blocks: Iterator[bytes]) -> Iterator[bytes]:
    pending, should_have_ended = bytearray(), False
    for block in blocks:
        pending += block
        should_have_ended |= len(block) % _SPLIT_UNIT_BYTES > 0
        while len(pending) >= _FRAME.size:
            length, checksum = _FRAME.unpack_from(pending)
            end = _FRAME.size + length
            if len(pending) < end:
                break
            payload = bytes(memoryview(pending)[_FRAME.size : end])
            del pending[:end]
            if xxhash.xxh3_64_intdigest(payload) != checksum:
                raise Damaged("a record fails its checksum")
            should_have_ended = False
            yield payload
    if pending and should_have_ended:
        raise Damaged("a record states the wrong length")
    if pending:
        raise CutShort("it stops in the middle of a record")
