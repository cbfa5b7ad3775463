import gzip
import json
from uuid import UUID

from hypothesis import given, settings
from hypothesis import strategies as st

from memtoll.proxy.rules.libraries import known_libraries
from memtoll.proxy.rules.model import VolatileRule
from memtoll.proxy.server.replay.key import Matcher
from memtoll.proxy.store.records import Call

TEXT = st.text(st.sampled_from('ab1"\\ \n\x00é日\u2028\ud83d'), max_size=4)
SCALARS = st.none() | st.booleans() | st.integers(-(2**70), 2**70) | st.floats(allow_nan=False) | TEXT
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)
BODIES = st.dictionaries(TEXT, VALUES, max_size=4)


def key(body, *volatile, path="/v1/chat/completions", **fields):
    sent = body if isinstance(body, bytes) else json.dumps(body).encode()
    return Matcher(volatile).key(Call(run="r", path=path, request=sent, status=0, **fields))


def shuffled(value, draw):
    if isinstance(value, dict):
        return {name: shuffled(value[name], draw) for name in draw.sample(list(value), len(value))}
    return [shuffled(item, draw) for item in value] if isinstance(value, list) else value


@settings(max_examples=60)
@given(BODIES, st.randoms(), st.sampled_from([None, 0, 2]), st.booleans())
def test_how_the_json_is_written_makes_no_difference(body, draw, indent, escaped):
    text = json.dumps(shuffled(body, draw), indent=indent, ensure_ascii=escaped)
    sent = gzip.compress(text.encode("utf-8", "backslashreplace"))
    assert key(sent, request_headers=(("content-encoding", "gzip"),)) == key(body)


@settings(max_examples=60)
@given(BODIES, TEXT, VALUES, VALUES)
def test_any_other_value_or_key_does(body, name, one, other):
    same = json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)
    assert (key(body | {name: one}) == key(body | {name: other})) == same
    assert name in body or key(body | {name: one}) != key(body)


@settings(max_examples=40)
@given(BODIES, st.dates(), st.dates(), VALUES, VALUES)
def test_only_the_declared_parts_may_vary(body, then, now, one, other):
    rules = VolatileRule(regex=r"\d{4}-\d\d-\d\d"), VolatileRule(field="metadata.user_id")

    def asked(date, user, word="Today"):
        return body | {"messages": [{"content": f"{word} is {date}."}], "metadata": {"user_id": user}}

    assert key(asked(then, one), *rules) == key(asked(now, other), *rules)
    assert key(asked(then, one), *rules) != key(asked(then, one, "Tomorrow"), *rules)


def test_another_reasoning_effort_method_or_path_is_another_request():
    body = {"messages": [], "reasoning_effort": "low"}
    others = [
        key(body | {"reasoning_effort": "high"}),
        key(body, path="/v1/responses"),
        key(body, method="PUT"),
    ]
    assert key(body) not in others
    assert key(body, path="/x?a=1&b=2") == key(body, path="/x?b=2&a=1") != key(body, path="/x?a=2&b=2")


def test_a_volatile_field_reaches_into_lists_and_may_be_absent():
    each, first = VolatileRule(field="messages.id"), VolatileRule(field="system.0")
    assert key({"messages": [{"id": 1}, {"id": 2}]}, each) == key({"messages": [{"id": 3}, {}]}, each)
    assert (
        key({"system": ["a", "b"]}, first)
        == key({"system": ["c", "b"]}, first)
        != key({"system": ["a", "c"]}, first)
    )
    assert key({"metadata": {"user": 1}}, VolatileRule(field="metadata.user")) == key({})


def test_a_forms_random_boundary_makes_no_difference():
    def form(boundary, content):
        headers = (("content-type", f"multipart/form-data; boundary={boundary}"),)
        return key(f"--{boundary}\r\n\r\n{content}\r\n--{boundary}--".encode(), request_headers=headers)

    assert form("a1", "x") == form("b2", "x") != form("b2", "y")


def test_mem0s_results_injected_whole_match_whatever_their_ids_and_dates():
    def asked(write, digit, fact="Lives in Oslo"):
        found = {
            "id": str(UUID(digit * 32)),
            "memory": fact,
            "created_at": f"2026-01-0{digit}T10:00:00.1+00:00",
        }
        body = json.dumps({"messages": [{"role": "system", "content": write([found])}]}).encode()
        return Matcher((), known_libraries()).key(Call(run="r", path="/", request=body, status=0))

    for write in (str, json.dumps):
        assert asked(write, "1") == asked(write, "2") != asked(write, "2", "Lives in Rome")
