import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memtoll.harness.ownwork.agents.gateway import CallFailed
from memtoll.harness.ownwork.inputs.history import Record
from memtoll.harness.ownwork.inputs.tasks import Key, Query, Task
from memtoll.harness.ownwork.prompts import default_text
from memtoll.harness.ownwork.scoring.answers import answers_in
from memtoll.harness.ownwork.scoring.evidence import trace
from memtoll.harness.ownwork.scoring.review import near_miss_reason
from memtoll.harness.ownwork.scoring.scorer import FieldVerdict, Scorer, user_functions
from memtoll.harness.ownwork.settings import ScoringSettings
from memtoll.proxy.common.errors import InputError, MemtollError


def verdict(output, key, folder=None, judge=None, **scoring):
    settings = ScoringSettings(**scoring)
    scorer = Scorer(settings, user_functions(settings, folder), default_text("judge"), judge)
    return scorer.verdicts(Task("t1", Query("the question"), {"x": key}), output)["x"]


@pytest.mark.parametrize(
    "output",
    [
        '{"a": 1, "b": "}"}',
        'Sure!\n```json\n{"a": 1,\n "b": "}"}\n```\nAnything {else}?',
        '<think>{"a": 9, "b": 9}</think>{"result": {"A": 1, "b": "}"}}',
        'First {"a": 0, "b": 0}, no: {"a": 1, "b": "}"}. The shape was {"a": ...}',
    ],
)
def test_json_is_found_in_fences_and_prose(output):
    assert answers_in(output, ["a", "b"]) == {"a": 1, "b": "}"}


@pytest.mark.parametrize("output", ['{"a": true, "b": null,}', "{'a': True, 'b': None}"])
def test_nearly_json_is_read(output):
    assert answers_in(output, ["a", "b"]) == {"a": True, "b": None}


@pytest.mark.parametrize("output", ['{"a": 12 or 13}', '{"a": 3*4}', '{"a": "x" "y"', '{"a": 12', '{"a": }'])
def test_a_hedged_or_cut_off_answer_is_not_repaired_into_one(output):
    assert answers_in(output, ["a"]) is None


@given(
    st.text(alphabet="{}[]\"':,x 1e9.-\\\n", max_size=40), st.sampled_from(["exact", "number", "contains"])
)
def test_any_output_gets_a_verdict(output, match):
    assert verdict('{"x": ' + output, Key("1"), match=match).score in (0, 1)


@pytest.mark.parametrize(
    ("match", "expected", "right", "wrong"),
    [
        ({"match": "exact"}, "Bo Li", ["Bo Li"], ["bo li", "Bo  Li"]),
        ({"match": "exact"}, "1.50", [1.5, "1.50"], ["1.5"]),
        ({}, "ABC 12", ["ａｂｃ　１２", " abc\n12 "], ["abc12", "ABC 12 (new)"]),
        ({}, "佐伯真帆", ["佐伯 真帆"], ["佐伯"]),
        ({}, "TRUE", [True, "true"], [False, 1]),
        ({}, False, [False, "No"], [0, "yes"]),
        ({}, 1200, ["1,200", "1200.0", "1.2E+03", "１２００", "1\xa0200", "1.200,0"], ["1.200", "1200 yen"]),
        ({}, "14,5", [14.5], [145]),
        ({}, "1.10", [1.1], ["1.1"]),
        ({}, "top shelf", ["Top shelf.", '**"Top shelf"**.', "top shelf!"], ["top shelf?", "Not top shelf."]),
        ({}, "1250.0", ["1250", "1,250.", "1250.00"], ["1250.5", "12500", "01250", "1250.000"]),
        ({}, True, ["Yes."], ["No."]),
        ({}, "A*", ["a*"], ["A"]),
        ({}, "007", ["007"], [7]),
        ({}, 0, [0, 0.0, "0"], [False]),
        ({}, "none", ["None"], ["some"]),
        ({}, ["A", 1], [["a", "1"]], [["a"], [1, "a"]]),
        ({}, None, [None, "", "Unknown", "不明"], [0, False, "Bo"]),
        ({"match": "contains"}, "30", ["30 days", "the 30th", "毎月30日"], ["130", "30.5", "2025-01-30"]),
        ({"match": "contains"}, ["Ann", "Bo"], ["bo and ANN"], ["Anna and Bo"]),
        ({"match": "regex"}, r"^INV-\d{3}$", ["INV-123"], ["INV-1234"]),
        ({"match": "number"}, "1,200", [1200, "¥1,200.00", "１２００円"], [-1200, "-$1,200", 1201]),
        ({"match": "number", "tolerance": 0.1}, 0.3, [0.4, 0.2], [0.41]),
        ({"match": "number", "relative_tolerance": 0.01}, -200, [-202], [-203, 200]),
    ],
)
def test_each_match_passes_what_it_should_and_no_more(match, expected, right, wrong):
    scores = [verdict(json.dumps({"x": answer}), Key(expected), **match).score for answer in right + wrong]
    assert scores == [1] * len(right) + [0] * len(wrong)


@pytest.mark.parametrize(
    ("output", "reason"),
    [
        ('{"x": 45}', None),
        ("45 days", None),
        ('{"x": null}', "blank"),
        ("", "blank"),
        ('{"x": "30 days"}', "stale"),
        ('{"x": 60}', "wrong"),
        ('{"x": "30 or 45"}', "unparsable"),
        ('{"x": 45', "unparsable"),
    ],
)
def test_a_failed_field_has_its_reason(output, reason):
    assert verdict(output, Key(45, stale=("30",)), match="number").reason == reason


def test_an_empty_output_does_not_pass_for_knowing_that_there_is_no_answer():
    assert verdict("<think>Hmm", Key(None)) == FieldVerdict(0.0, "blank")


def test_a_judge_sees_the_reference_and_must_give_a_verdict():
    prompts = []

    def judge(prompt, task):
        prompts.append(prompt)
        return 'I think so. {"correct": true}' if "forty-five" in prompt else "Hard to say."

    assert verdict("forty-five", Key(45), judge=judge, match="judge") == FieldVerdict(1.0)
    assert "<reference>\n45\n</reference>" in prompts[0]
    with pytest.raises(CallFailed, match="judge gave no"):
        verdict("other", Key(45), judge=judge, match="judge")


def test_the_users_function_may_grade_and_ask_for_more(tmp_path):
    (tmp_path / "mine.py").write_text(
        "def part(answer, expected, prompt):\n    return len(answer) / len(prompt)\n"
    )
    assert verdict("abc", Key("y"), tmp_path, match="mine:part") == FieldVerdict(0.25, "wrong")


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        (
            "def f(a, b):\n    return 1 / 0",
            MemtollError,
            r"mine:f raised ZeroDivisionError on the task 't1' \(mine.py, line 2\)",
        ),
        ("def f(a, b):\n    pass", MemtollError, "returned None on the task 't1'"),
        ("def f(a, b):\n    return 5", MemtollError, "a number from 0 to 1"),
        ("def ff(a, b): ...", InputError, "Did you mean 'ff'"),
        ("def f(:", InputError, "SyntaxError while it was imported"),
        ("import not_installed", InputError, "No module named 'not_installed'.*memtoll's own environment"),
        (None, InputError, "Cannot find mine:f"),
    ],
)
def test_a_broken_function_gets_a_clear_message(tmp_path, monkeypatch, source, error, message):
    monkeypatch.setattr("sys.path", [])
    if source:
        (tmp_path / "mine.py").write_text(source)
    with pytest.raises(error, match=message):
        verdict("a", Key("a"), tmp_path, match="mine:f")


NOTICE = Record("r2", "2025-02-01", "Acme now pays within 45 days.")
OTHER = "[r1] Acme pays within 30 days, and Zeta within 45."


@pytest.mark.parametrize(
    ("key", "stored", "shown", "found"),
    [
        (Key(45), [str(NOTICE)], [], None),
        (Key(45, evidence=("r2",)), [], [], "never-stored"),
        (Key(45, evidence=("r2",)), [OTHER, str(NOTICE)], [OTHER], "not-retrieved"),
        (Key(45, evidence=("r2",)), [OTHER, str(NOTICE)], [str(NOTICE)], "not-used"),
        (Key(45, evidence=("r2",)), ["Acme: 45 days"], ["Acme: 45 days"], "not-used"),
        (Key(45, evidence=("r2",)), ["Acme: 145 days"], ["Acme: 145 days"], "never-stored"),
        (Key(True, evidence=("r2",)), ["Acme pays late"], ["Acme pays late"], "untraceable"),
        (Key(45, cues=("Acme", "45|forty-five")), ["Acme: 30\nZeta: 45"], [], "never-stored"),
        (Key(45, cues=("Acme", "45|forty-five")), ["## Acme\n- forty-five days"], [], "not-retrieved"),
    ],
)
def test_a_fact_is_followed_from_the_history_to_the_prompt(key, stored, shown, found):
    assert trace(key, {"r2": NOTICE}, stored, shown) == found


def test_near_misses_are_told_from_plain_mistakes():
    near = [
        ("Bo Li (the new contact)", "Bo Li"),
        ("Halloran", "Ines Halloran"),
        (100.4, 100),
        ("Jonah Price", "Jonah Pryce"),
    ]
    assert all(near_miss_reason(*pair) for pair in near)
    assert not any(
        near_miss_reason(*pair)
        for pair in [(None, "Bo"), (30, 45), ("Mara Quill", "Jonah Pryce"), ("Bo", None)]
    )


@pytest.mark.parametrize(("output", "expected"), [("Top shelf.", "top shelf"), ("1250", "1250.0")])
def test_a_lock_of_the_first_release_keeps_its_stricter_match(output, expected):
    task = Task("t1", Query("the question"), {"x": Key(expected)})
    scores = [
        Scorer(ScoringSettings(), {}, "", None, first).verdicts(task, output)["x"].score
        for first in (False, True)
    ]
    assert scores == [1, 0]
