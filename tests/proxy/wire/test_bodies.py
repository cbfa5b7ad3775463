import gzip
import math
import random
import tracemalloc
import zlib

import brotli
import pytest
import zstandard

from memtoll.proxy.wire.encodings import Decompressor, TooLarge, Undecodable, decode_body
from memtoll.proxy.wire.values import MAX_JSON_DEPTH, TooDeep, parse_json

ENCODERS = [
    ("gzip", lambda body: gzip.compress(body, 1)),
    ("gzip", lambda body: gzip.compress(body[:9]) + gzip.compress(body[9:], 1)),
    ("deflate", lambda body: zlib.compress(body, 1)),
    ("deflate", lambda body: zlib.compress(body, 1, wbits=-15)),
    ("br", lambda body: brotli.compress(body, quality=1)),
    ("zstd", zstandard.compress),
    ("zstd", lambda body: zstandard.compress(body[:9]) + zstandard.compress(body[9:])),
    ("GZIP, identity, br", lambda body: brotli.compress(gzip.compress(body, 1), quality=1)),
]
BODY = random.Random(0).randbytes(200_000).hex().encode() * 6


@pytest.mark.parametrize(("name", "encode"), ENCODERS)
def test_a_body_is_decoded_up_to_exactly_the_limit(name, encode):
    encoded = encode(BODY)
    assert decode_body(encoded, name, len(BODY)) == BODY
    with pytest.raises(TooLarge):
        decode_body(encoded, name, len(BODY) - 1)


@pytest.mark.parametrize(("name", "encode"), ENCODERS)
def test_a_body_that_breaks_off_gives_its_beginning(name, encode):
    encoded = encode(BODY[:400_000])
    decoded = decode_body(encoded[: len(encoded) * 3 // 4], name)
    assert decoded
    assert BODY.startswith(decoded)


@pytest.mark.parametrize(("name", "encode"), ENCODERS)
def test_a_compression_bomb_is_refused_in_bounded_memory(name, encode):
    bomb = encode(bytes(24 << 20))
    tracemalloc.start()
    with pytest.raises(TooLarge):
        decode_body(bomb, name, 1 << 20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 << 20


@pytest.mark.parametrize("name", ["gzip", "deflate", "br", "zstd", "compress", ",".join(["gzip"] * 9)])
def test_a_body_that_is_not_in_its_encoding_is_undecodable(name):
    with pytest.raises(Undecodable):
        decode_body(b"\xff\xff this is not compressed at all", name)


def test_a_plain_body_has_the_same_limit():
    assert decode_body(b"abc", None, 3) == b"abc"
    with pytest.raises(TooLarge):
        decode_body(b"abcd", "identity", 3)


@pytest.mark.parametrize(("opening", "closing"), [(b"[", b"]"), (b'{"a":', b"}")])
def test_json_may_be_nested_up_to_the_limit(opening, closing):
    assert parse_json(opening * MAX_JSON_DEPTH + b"1" + closing * MAX_JSON_DEPTH)
    for depth in (MAX_JSON_DEPTH + 1, 200_000):
        with pytest.raises(TooDeep):
            parse_json(opening * depth + b"1" + closing * depth)


def test_json_loses_nothing_that_pythons_own_would_write():
    text, number, large = parse_json(rb'["\ud83d", NaN, 123456789012345678901234567890]')
    assert (text, math.isnan(number), large) == ("\ud83d", True, 123456789012345678901234567890)


@pytest.mark.parametrize("body", [b"", b"{", b"\xff", b"{} x", b"9" * 5000])
def test_what_is_not_json_is_a_value_error(body):
    with pytest.raises(ValueError):
        parse_json(body)


@pytest.mark.parametrize(("name", "encode"), ENCODERS)
def test_a_body_is_decoded_alike_when_it_arrives_byte_by_byte(name, encode):
    decompressor = Decompressor(name, 500)
    pieces = [piece for byte in encode(BODY[:500]) for piece in decompressor.feed(bytes([byte]))]
    assert b"".join(pieces) == BODY[:500]
