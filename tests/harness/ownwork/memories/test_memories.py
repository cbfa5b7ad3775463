from types import SimpleNamespace

import pytest

from memtoll.harness.ownwork import Query
from memtoll.harness.ownwork.memories import check_arm
from memtoll.harness.ownwork.memories.base import Needs
from memtoll.harness.ownwork.memories.playbook import apply_edits
from memtoll.harness.ownwork.memories.verbatim import Bm25, best
from memtoll.harness.ownwork.memories.written import Summary
from memtoll.harness.ownwork.settings import MemoryArm
from memtoll.proxy.common.errors import InputError
from tests.support.ownwork import run, write_study


@pytest.mark.parametrize(
    ("stored", "question"),
    [
        (("青葉商事の締め日は20日です", "昼食は蕎麦屋でした"), "青葉商事の条件を教えて"),
        (("华东物流的付款期限是三十天", "今天下午打印机坏了"), "华东物流什么时候付款？"),
        (("ｻｰﾊﾞｰはＡＷＳにある", "会議は月曜"), "サーバーの場所"),
        (("किताब मेज़ पर है", "चाय ठंडी थी"), "किताब कहाँ?"),
        (("The STRASSE depot shuts at six",), "Straße depot"),
    ],
)
def test_bm25_finds_the_one_related_record_in_any_script_and_a_short_history(stored, question):
    assert Bm25(SimpleNamespace(stored=stored), top_k=1).recall(Query(question)) == [stored[0]]


def test_recency_reorders_related_records_and_never_brings_in_an_unrelated_one():
    scores = [9, 8, 7, 0]
    assert best(scores, 1, recency=0) == [0]
    assert best(scores, 1, recency=0.5) == [2]
    assert best(scores, 9, recency=1) == [0, 2, 1]
    assert best([0, 0], 3, recency=1) == []


def test_a_curators_edits_touch_only_the_entries_named():
    edits = {"add": ["d", "a", 5], "replace": {"#2": "B\nnow", "9": "e", "1": None}, "remove": [3, "x"]}
    assert apply_edits(["a", "b", "c"], edits) == ["a", "B now", "d", "e"]
    assert apply_edits(["a"], {"add": "b", "replace": [], "remove": None}) == ["a", "b"]


@pytest.mark.parametrize(
    ("arm", "message"),
    [
        (MemoryArm(memory="bm-25"), "Did you mean 'bm25'"),
        (MemoryArm(memory="summary", top_k=3), "no setting 'top_k'. It takes chunk_tokens"),
        (MemoryArm(memory="none", recency=0.5), "no setting 'recency'"),
        (MemoryArm(memory="mine:Mine", top_k=3), "It takes options"),
        (MemoryArm(memory="embedding"), "Name an `embedding_model`"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(arm, message):
    with pytest.raises(InputError, match=message):
        check_arm("a", arm, None)


@pytest.mark.parametrize("declared", [Needs(prompts=("summary",)), Needs(builder=True)])
def test_a_memory_cannot_use_a_prompt_or_model_that_its_hash_leaves_out(
    tmp_path, store, monkeypatch, declared
):
    file = write_study(tmp_path, arms='summary = { memory = "summary" }')
    with monkeypatch.context() as patch:
        patch.setattr(Summary, "needs", lambda arm: declared)
        assert run(file, store)[1]["summary"] == {}
    assert len(run(file, store)[1]["summary"]) == 2
