"""What must hold for any bytes. `run.py` searches for bytes that break it."""

import gzip
import io
import json
import struct
from contextlib import suppress

import brotli
import msgspec
import xxhash
import zstandard

from memtoll.proxy.accounting.call import read_call
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.store import segment
from memtoll.proxy.store.records import FORMAT, Outcome, RunStart, Scoring, SegmentEnd, SegmentStart
from memtoll.proxy.wire.replies import is_terminal
from memtoll.proxy.wire.sse import EventSplitter, is_usage_only, split_events
from tests.support.dialects import PATHS, REQUESTS, answer, answer_events, call, sse

_PATHS = [*PATHS.values(), "/v1/completions", "/v1/embeddings", "/api/chat"]
_ENCODINGS = [None, None, None, None, "gzip", "deflate", "br", "zstd"]


def wire(data):
    """Two bytes choose the path, the encoding and the size of the reads; the rest is both bodies."""
    if len(data) < 2:
        return
    path, encoding, step, body = _PATHS[data[0] % 8 % 7], _ENCODINGS[data[0] >> 5], data[1] + 1, data[2:]
    headers = (("content-encoding", encoding),) if encoding else ()
    fault = "reset" if data[0] & 8 else None
    reading = read_call(
        call(body, path, body, request_headers=headers, response_headers=headers, fault=fault)
    )
    msgspec.json.encode(reading)  # fails on text that cannot be stored
    if usage := reading.usage:
        counts = [value for name, value in msgspec.structs.asdict(usage).items() if name.endswith("_tokens")]
        assert all(count is None or (type(count) is int and 0 <= count < 2**32) for count in counts)
        assert usage.input_tokens > 0
    assert (usage is None) == (reading.usage_source == "unknown")

    splitter = EventSplitter()
    events = [event for at in range(0, len(body), step) for event in splitter.feed(body[at : at + step])]
    events += splitter.finish()
    assert b"".join(event.raw for event in events) == body
    assert _meaning(events) == _meaning(split_events(body))
    for event in events[:20]:
        is_terminal(reading.api, event)
        is_usage_only(event)


def _meaning(events):
    return [(event.name, event.data) for event in events if event.name or event.data]


def wire_seeds():
    for number, api in enumerate(PATHS):
        plain, events = json.dumps(answer(api)).encode(), answer_events(api)
        for body in (plain, sse(*events), sse(*events, end="\r\n"), json.dumps(events).encode()):
            yield bytes([number, 7]) + body
        yield bytes([number, 7]) + json.dumps(REQUESTS[api]).encode()
        for choice, compress in ((4, gzip.compress), (6, brotli.compress), (7, zstandard.compress)):
            yield bytes([choice << 5 | number, 7]) + compress(plain)


def tape(data):
    """The first byte says whether the rest is a segment's file, or records to put in a well-formed one."""
    file = _segment(data[1:].split(_SEPARATOR)) if data[:1] == b"\x01" else data[1:]
    records = []
    with suppress(segment.Damaged, InputError):
        records.extend(segment.decode(io.BytesIO(file)))
    if data[:1] != b"\x01":  # a checksum is out of a fuzzer's reach, so nothing new may be read
        assert all(record in _RECORDS for record in records)


_SEPARATOR = b"\xc1\xc1"  # MessagePack never uses this byte as a type
_STAMP = {"id": "0" * 24, "at": 1.0}
_RECORDS = [
    SegmentStart(format=FORMAT, run="r", **_STAMP),
    RunStart(run="r", arm="a", factors={"budget": "8"}, **_STAMP),
    call({"usage": {"prompt_tokens": 1}}, changes={"stream_options": {"include_usage": [True]}}, **_STAMP),
    Scoring(run="r", arm="a", outcomes=(Outcome(task="t", score=1.0, detail={"x": {"y": 1}}),), **_STAMP),
    SegmentEnd(**_STAMP),
]


def _segment(payloads):
    frames = (struct.pack("<IQ", len(each), xxhash.xxh3_64_intdigest(each)) + each for each in payloads)
    stream = zstandard.ZstdCompressor().compressobj()
    return stream.compress(b"".join(frames)) + stream.flush()


def tape_seeds():
    yield b"\x00" + b"".join(map(segment.SegmentEncoder().encode, _RECORDS))
    records = b"\x01" + _SEPARATOR.join(map(msgspec.msgpack.encode, _RECORDS))
    yield records
    yield records.replace(b"\x91\xc3", b"\x91" * 8000 + b"\xc3")  # `[true]`, nested past the stack's depth


TARGETS = {"wire": (wire, wire_seeds), "tape": (tape, tape_seeds)}
