import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memtoll.proxy.wire.encodings import TooLarge
from memtoll.proxy.wire.replies import parse_response
from memtoll.proxy.wire.sse import EventSplitter, is_usage_only, split_events
from tests.support.dialects import PATHS, answer, answer_events, chunk, sse

ENDS = st.sampled_from(["\n", "\r", "\r\n"])
SCRAPS = st.lists(st.sampled_from([b"\n", b"\r", b"\r\n", b"data:", b"event:", b":", b" ", b"x", b"\xe8"]))
CUTS = st.lists(st.integers(0, 3000), max_size=30)
USAGE = {"prompt_tokens": 1, "completion_tokens": 1}


def fed(body, cuts):
    splitter = EventSplitter()
    edges = [0, *sorted(cut % (len(body) + 1) for cut in cuts), len(body)]
    events = [event for a, b in itertools.pairwise(edges) for event in splitter.feed(body[a:b])]
    return events + splitter.finish()


def meaning(events):
    return [(event.name, event.data) for event in events if event.name or event.data]


@given(SCRAPS.map(b"".join), CUTS)
def test_no_split_changes_the_events_or_loses_a_byte(body, cuts):
    for events in (fed(body, cuts), fed(body, range(len(body)))):
        assert b"".join(event.raw for event in events) == body
        assert meaning(events) == meaning(split_events(body))


@given(st.lists(st.text(), min_size=1, max_size=5), ENDS, CUTS)
def test_events_come_back_as_they_were_written(texts, end, cuts):
    documents = [{"type": "said", "text": text} for text in texts]
    events = fed(sse(*documents, end=end), cuts)
    assert [(name, json.loads(data)) for name, data in meaning(events)] == [(b"said", d) for d in documents]


@given(st.sampled_from(list(PATHS)), st.text(min_size=1), ENDS)
def test_any_text_streams_to_the_reply_that_it_gives_plain(api, text, end):
    plain = parse_response(api, 200, None, json.dumps(answer(api, text)).encode())
    streamed = parse_response(api, 200, None, sse(*answer_events(api, text), end=end))
    assert (streamed.reply, streamed.usage) == (plain.reply, plain.usage)
    assert streamed.reply.text == text


@pytest.mark.parametrize("end", ["\n", "\r", "\r\n"])
def test_an_event_is_given_out_with_its_last_byte(end):
    body, splitter = sse("x", end=end), EventSplitter()
    assert [len(splitter.feed(bytes([byte]))) for byte in body] == [0] * (len(body) - 1) + [1]
    assert splitter.pending == b""


@pytest.mark.parametrize("tail", [b"", b"\n\n"])
def test_an_event_over_the_limit_is_refused_and_no_byte_is_lost(tail):
    splitter, body = EventSplitter(limit=20), b"data: 1\n\ndata: " + b"x" * 20 + tail
    assert len(splitter.feed(b"data: 0\n\n" * 10)) == 10
    with pytest.raises(TooLarge, match="over 20 bytes"):
        splitter.feed(body)
    assert splitter.pending == body


@pytest.mark.parametrize(
    ("event", "withheld"),
    [
        (chunk(usage=USAGE), True),
        (chunk({"role": "assistant", "content": ""}, usage=USAGE), True),
        (chunk({"content": "hi"}, usage=USAGE), False),
        (chunk({"tool_calls": [{"index": 0}]}, usage=USAGE), False),
        (chunk(finish="stop", usage=USAGE), False),
        (chunk(usage=USAGE, error={"message": "No."}), False),
        (chunk(choices=[{"message": {"content": "hi"}}], usage=USAGE), False),
        (chunk(usage=None), False),
        ("[DONE]", False),
    ],
)
def test_a_usage_chunk_may_be_withheld_only_if_it_says_nothing_else(event, withheld):
    assert is_usage_only(split_events(sse(event))[0]) is withheld
