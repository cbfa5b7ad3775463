import pytest

from memtoll.proxy.common.decoding import decode_text

MISLEADING = [
    '<meta charset="iso-8859-1">',
    '<meta charset="windows-1251">',
    '<meta charset="utf-16">',
    '<meta charset="utf-7">+AGEAYgBj-',
    '<?xml version="1.0" encoding="shift_jis"?> C:\\notes ~',
    '<?xml version="1.0" encoding="gb18030"?>',
    "# coding: latin-1\n",
    "# -*- coding: cp037 -*-\n",
    "+AGEAYgBj-",
    "+/v8-+AGEAYgBj-",
    "~{<:Ky2;S{#,NpJ)l6HK!#~}",
    "\x1b$B$3$s$K$A$O\x1b(B",
    "\x1b$)C\x0e0!\x0f",
]


@pytest.mark.parametrize("rest", ["", " é", " café 日本語"])
@pytest.mark.parametrize("start", MISLEADING)
def test_ascii_and_utf8_are_read_as_such_whatever_their_text_declares(start, rest):
    notes = []
    assert decode_text((start + rest).encode(), "file", notify=notes.append) == start + rest
    assert notes == []


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_wide_text_with_no_byte_order_mark_is_not_taken_for_ascii(encoding):
    text = "task,score\nfirst,1\nsecond,0\n"
    assert decode_text(text.encode(encoding), "file") == text
