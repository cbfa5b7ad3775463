import pytest

from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.db.transcripts import episodes_of, transcripts
from memtoll.analyzer.render.html.differences import prompt_difference
from memtoll.proxy.store import Store
from tests.support.tapes import record

RULES = "\n".join(f"rule {number}" for number in range(20))
PROMPTS = {
    "inside a line": (["Hello there. Where?"], ["Hello there. You live in Oslo. Where?"]),
    "in Japanese": (["私の住所はどこ"], ["私の（大阪在住）住所はどこ"]),
    "in a later call": (["Hi", f"{RULES}\nWhere?"], ["Hi", f"{RULES}\nOslo.\nWhere?"]),
    "nowhere": (["Hi"], ["Hi"]),
}


@pytest.fixture(scope="module")
def differences(tmp_path_factory):
    store = Store.at(tmp_path_factory.mktemp("store"))
    for side, arm in enumerate(("a", "b")):
        calls = [{"task": task, "prompt": text} for task, both in PROMPTS.items() for text in both[side]]
        record(store, arm, [call | {"purpose": "task"} for call in calls], arm=arm)
    with connect(store) as db:
        episodes = episodes_of(db, list(PROMPTS))
        calls = {(it.arm, it.task): own for it, own in zip(episodes, transcripts(db, episodes), strict=True)}
    return {task: prompt_difference(calls["a", task], calls["b", task], None) for task in PROMPTS}


def test_memory_inside_a_line_is_set_apart_from_the_rest_of_the_line(differences):
    added = [differences[task].hunks[-1] for task in ("inside a line", "in Japanese")]
    assert [(hunk.before, hunk.text, hunk.after) for hunk in added] == [
        ("Hello there. ", "You live in Oslo. ", "Where?"),
        ("私の", "（大阪在住）", "住所はどこ"),
    ]


def test_the_first_calls_that_differ_are_compared_and_lines_that_are_the_same_are_counted(differences):
    later = differences["in a later call"]
    assert later.calls == (2, 2)
    assert [(hunk.change, hunk.text) for hunk in later.hunks] == [
        ("skipped", "18 lines are the same"),
        ("same", "rule 18\nrule 19"),
        ("added", "Oslo."),
        ("same", "Where?"),
    ]
    assert differences["nowhere"].hunks == []
