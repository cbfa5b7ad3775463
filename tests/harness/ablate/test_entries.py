"""Splitting memory into entries, and how often an entry is named by chance."""

import json
import random
from types import SimpleNamespace

import pytest
from scipy import stats

from memtoll.harness.ablate.attribution import attribute
from memtoll.harness.ablate.entries import leaving_out, split_entries
from memtoll.harness.ablate.placebo import Placebos
from memtoll.harness.ablate.scoring import ByExpected, ByJudge
from memtoll.proxy.rules.model import InjectedRule
from memtoll.proxy.rules.parts import MemoryParts
from memtoll.proxy.wire.types import Message

FOUND = {"results": [{"id": 1, "memory": "Café 🍵", "score": 0.9}, {"id": 2, "memory": "b", "tags": ["x"]}]}


def split(text):
    parts = MemoryParts({0: [(0, len(text))]})
    markers = [InjectedRule(start="<m>", end="</m>")]
    return split_entries([Message(id=1, role="system", text=text)], parts, markers)


@pytest.mark.parametrize(
    ("text", "entries"),
    [
        ("<m>a</m><m>b</m>", ["a", "b"]),
        ("## Facts\nKnown:\n- a\n  more\n\n2. b (score: 0.8)", ["a\n  more", "b"]),
        ("<m>\n[D1:3, 2023] Jo: hi\n[D1:4] Al: [sic]\n</m>", ["[D1:3, 2023] Jo: hi", "[D1:4] Al: [sic]"]),
        ("<facts>\n  a\n  b\n</facts>", ["a", "b"]),
        (f"Memories: {FOUND}", ["Café 🍵", "b"]),
        (json.dumps(FOUND, indent=1), ["Café 🍵", "b"]),
        ('[{"key": "k", "value": {"content": "a"}, "score": null}]', ["a"]),
    ],
)
def test_entries_are_lines_bullets_or_items(text, entries):
    assert [entry.text for entry in split(text)] == entries


@pytest.mark.parametrize("items", ["abc", "a", "abb", "bab", "aa"])
def test_data_stays_valid_with_any_entry_left_out(items):
    text = json.dumps(list(items))
    for item in items:
        left = text
        for start, end, _ in reversed(leaving_out(split(text), item).texts[0]):
            left = left[:start] + left[end:]
        assert json.loads(left) == [other for other in items if other != item]


def test_a_placebo_is_another_owners_entry_of_like_length():
    def task(owner, *texts):
        return SimpleNamespace(task=texts[0], owner=owner, entries=split("\n".join(texts)))

    mine = task("ann", "a" * 20)
    others = [task("ann", "b" * 20), task("bo", "b" * 20, "c" * 22, "d" * 90, "e")]
    assert [swap.text for swap in Placebos([mine, *others]).edits(mine).texts[0]] == ["c" * 22]
    assert Placebos([mine, others[0]]).edits(mine) is None


def _named(seed, p_value, draw):
    """The entries named in ten tasks of three, where `draw` scores a pair."""
    chance, known = random.Random(seed), {}

    def scores(sender, pairs):
        return [draw(chance, known, pair) for pair in pairs]

    tasks = [SimpleNamespace(task=n, entries=split("a\nb\nc"), body=lambda edits: {}) for n in range(10)]
    sender, scorer = SimpleNamespace(answers=list), SimpleNamespace(scores=scores, p_value=p_value)
    changed = {task.task: (1, 0) for task in tasks}
    return [test.text for test in attribute(sender, scorer, tasks, changed).named]


def _passes(chance, known, ask, rate):
    key = (ask.recorded.task, ask.trial, repr(ask.edits))
    return known.setdefault(key, float(chance.random() < rate))


def test_a_random_model_or_judge_seldom_gets_an_entry_named():
    def answers(chance, known, pair):
        return tuple(_passes(chance, known, ask, 0.5) for ask in pair)

    def verdicts(chance, known, pair):
        return (won := _passes(chance, known, pair.ablated, 0.5)), 1 - won

    for scorer, draw in ((ByExpected({}, "exact"), answers), (ByJudge("j"), verdicts)):
        assert sum(bool(_named(seed, scorer.p_value, draw)) for seed in range(200)) <= 10


def test_the_tests_agree_with_scipy():
    scores = [(1, 0)] * 5 + [(0, 1), (1, 1), (0, 0), (0, 0)]
    fisher = stats.fisher_exact([[6, 3], [2, 7]], alternative="greater").pvalue
    assert ByExpected({}, "exact").p_value(scores) == pytest.approx(fisher)
    assert ByJudge("j").p_value(scores) == pytest.approx(stats.binomtest(5, 6, alternative="greater").pvalue)


def test_an_entry_is_found_through_noise():
    def answers(chance, known, pair):
        lacks_first = [bool(ask.edits) and ask.edits.texts[0][0].start == 0 for ask in pair]
        return tuple(
            _passes(chance, known, ask, 0.1 if lacks else 0.9)
            for ask, lacks in zip(pair, lacks_first, strict=True)
        )

    named = _named(0, ByExpected({}, "exact").p_value, answers)
    assert set(named) == {"a"}
    assert len(named) >= 7
