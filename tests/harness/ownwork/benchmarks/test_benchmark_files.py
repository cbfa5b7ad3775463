"""Reading the benchmarks' files, and choosing their questions."""

import json
from collections import Counter

import pytest

from memtoll.harness.ownwork.benchmarks.material import read_benchmark
from memtoll.harness.ownwork.settings import Benchmark
from memtoll.proxy.common.errors import InputError
from tests.support.benchmarks import chat_question, conversation


@pytest.fixture
def read(tmp_path):
    def read(name, entries, seed=1, encoding="utf-8", **settings):
        file = tmp_path / "data.json"
        file.write_text(entries if isinstance(entries, str) else json.dumps(entries), encoding)
        return read_benchmark(Benchmark(name=name, data=file.name, **settings), file, seed)

    return read


def keys(material):
    found = {name: task.keys["answer"] for name, task in material.splits["test"].items()}
    return {name: (key.expected, key.evidence) for name, key in found.items()}


def test_locomo_gives_turns_in_order_and_mends_misspelt_evidence(read):
    material = read("locomo", [conversation(1)], encoding="utf-8-sig")

    assert list(map(str, material.histories["conv-1"])) == [
        "[D2:1, 2023-05-08] Ana: zq1x My locker code is 4001.",
        "[D2:2, 2023-05-08] Ana: zq1x Nice weather.",
        "[D10:1, 2023-06-01] Ana: zq1x Moved house. (shares a picture: a red door)",
    ]
    assert keys(material) == {
        "conv-1-q1": ("4001", ("D2:1",)),
        "conv-1-q2": ("SECRET", ("D2:1", "D10:1")),
        "conv-1-q3": (None, ()),
    }
    assert "In 1 of the questions, such as conv-1-q2" in material.notes[1]


def test_longmemeval_orders_sessions_by_time_and_hides_which_hold_the_answer(read):
    entries = [chat_question(1), chat_question(2, "_abs")]
    material = read("longmemeval", entries)

    assert list(map(str, material.histories["q1"])) == [
        "[S1:1, 2023-05-20] user: zq1x Hello.",
        "[S1:2, 2023-05-20] assistant: zq1x Hi.",
        "[S2:1, 2023-05-20] user: zq1x My locker code is 4001.",
        "[S3:1, 2023-05-21] user: zq1x Hello.",
    ]
    assert keys(material) == {"q1": ("4001", ("S2:1",)), "q2_abs": (None, ())}
    assert material.splits["test"]["q1"].query.date == "2023-05-30"
    assert list(read("longmemeval", entries, abstention="left-out").histories) == ["q1"]


def test_a_sample_is_seeded_nested_and_in_proportion_to_each_owners_questions(read):
    entries = [conversation(1, 57), conversation(2, 27), conversation(3, 7)]

    def sample(size, seed=1):
        return read("locomo", entries, seed, sample=size).splits["test"]

    assert Counter(task.owner for task in sample(20).values()) == {"conv-1": 12, "conv-2": 6, "conv-3": 2}
    assert len({task.owner for task in sample(3).values()}) == 3
    assert sample(3).keys() < sample(20).keys() != sample(20, seed=2).keys()
    assert len(sample(1000)) == 100


@pytest.mark.parametrize(
    ("name", "entries", "settings", "said"),
    [
        ("longmemeval", [conversation(1)], {}, "entry 1 is not in the form of LongMemEval.*question_id"),
        ("locomo", [conversation(1), conversation(1)], {}, "entry 2: an earlier entry also has the id"),
        ("locomo", json.dumps([conversation(1)])[:-9], {}, "not one whole JSON list"),
        ("locomo", {"0": []}, {}, "holds no questions"),
        ("locomo", [conversation(1)], {"categories": (7,)}, "category '7'.*It has 1, 4, 5"),
        ("locomo", [conversation(1)], {"categories": (5,), "abstention": "left-out"}, "leaves no question"),
        ("longmemeval", [chat_question(1) | {"haystack_dates": []}], {}, "0 `haystack_dates` for 3"),
        ("longmemeval", [chat_question(1) | {"question_date": "soon"}], {}, "entry 1.*soon"),
    ],
)
def test_a_bad_file_or_choice_is_refused_with_its_cause(read, name, entries, settings, said):
    with pytest.raises(InputError, match=said):
        read(name, entries, **settings)
