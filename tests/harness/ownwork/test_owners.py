"""Studies with a history for each owner, checked against what the mock gateway was sent."""

import json
import re
from collections import Counter

import pytest

from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.report.build import build_report
from memtoll.analyzer.report.options import ReportOptions
from memtoll.harness.ownwork.inputs.material import read_material
from memtoll.harness.ownwork.scoring.recall import recall_section
from memtoll.harness.standin.model import reply
from memtoll.harness.study.plan.load import load_study
from memtoll.harness.study.run.schedule import Shard, full_run
from memtoll.proxy.common.errors import InputError
from tests.support.benchmarks import benchmark_study, chat_question, conversation, mark
from tests.support.ownwork import TASKS, run, scores, write_study
from tests.support.proxying import calls_in
from tests.support.upstream import Upstream

MARK = re.compile(r"zq\d+x")


def prompt_of(request):
    return request.json["messages"][0]["content"]


def test_each_owners_memory_is_built_once_and_reaches_no_other_owners_prompt(tmp_path, store):
    edits = [
        ("full = ", 'summary = { memory = "summary" }\n# full = '),
        ("top_k = 10 }\n", "top_k = 1 }\n"),
        ("trials = 1", "trials = 1\nprice = [1, 1]"),
    ]
    with Upstream(lambda request: reply([prompt_of(request)])) as upstream:
        entries = [conversation(1), conversation(2)]
        file = benchmark_study(tmp_path, "locomo", entries, edits, model="m", upstream=upstream.base_url)
        assert run(file, store, shard=Shard(1, 2))[0].finished == 6
        first = {found for request in upstream.requests for found in MARK.findall(prompt_of(request))}
        summary, outcomes = run(file, store)

    prompts = list(map(prompt_of, upstream.requests))
    assert len(first) == 1 and (summary.finished, summary.unfinished) == (6, 0)
    assert all(len(set(MARK.findall(prompt))) == 1 for prompt in prompts)
    assert not any("SECRET" in prompt for prompt in prompts if not prompt.startswith("Judge"))
    assert Counter(MARK.search(it)[0] for it in prompts if "<records>" in it) == {mark(1): 1, mark(2): 1}
    assert all(call.owner == f"conv-{MARK.search(call.request.decode())[0][2]}" for call in calls_in(store))

    assert scores(outcomes["bm25"]) == {"conv-1-q1": 1, "conv-1-q2": 0, "conv-2-q1": 1, "conv-2-q2": 0}
    right, half = outcomes["bm25"]["conv-2-q1"], outcomes["bm25"]["conv-2-q2"]
    assert (right.owner, right.detail["question"]) == ("conv-2", "zq2x: What is the locker code?")
    assert right.detail["expected"] == "4002"
    assert half.detail["fields"]["answer"]["trace"] == "not-retrieved"
    with connect(store, prices=load_study(file).prices) as db:
        (built,) = build_report(db, ReportOptions(baseline="none")).builds
        assert [(it.owner, it.calls) for it in built.owners] == [("conv-1", 1), ("conv-2", 1)]
        assert sum(it.cost_usd for it in built.owners) == pytest.approx(built.cost_usd) != 0
        assert recall_section(db).blocks[0].rows[0] == ("bm25", "4", "75.0%", "100.0%", "50.0%")


def test_the_judge_is_asked_whether_other_words_abstain(tmp_path, store):
    def answer(request):
        prompt = prompt_of(request)
        if prompt.startswith("Judge"):
            return json.dumps({"correct": "No answer is known" in prompt and "never said" in prompt})
        assert "JSON" not in prompt
        return "You never said." if mark(1) in prompt else "Bo won."

    with Upstream(answer) as upstream:
        entries = [chat_question(1, "_abs"), chat_question(2, "_abs")]
        edits = [("full = ", "# full = ")]
        file = benchmark_study(tmp_path, "longmemeval", entries, edits, model="m", upstream=upstream.base_url)
        assert scores(run(file, store)[1]["none"]) == {"q1_abs": 1, "q2_abs": 0}


def test_shards_take_whole_owners_and_together_take_all(tmp_path):
    study = load_study(benchmark_study(tmp_path, "longmemeval", list(map(chat_question, range(7)))))

    shards = [Counter(unit.owner for unit in full_run(study, "test", Shard(n, 3))) for n in (1, 2, 3)]

    assert list(map(len, shards)) == [3, 2, 2]
    assert sum(shards, Counter()) == {f"q{number}": 3 for number in range(7)}


def test_an_owner_column_splits_a_table_or_a_folder(tmp_path):
    (tmp_path / "h.csv").write_text("User,id,text\nann,1,Tea\nbob,1,Coffee\n")
    for owner, text in (("ann", "Tea"), ("bob", "Coffee")):
        (tmp_path / "notes" / owner).mkdir(parents=True)
        (tmp_path / "notes" / owner / "1.txt").write_text(text)
    tasks = tmp_path / "t.csv"
    tasks.write_text("user,prompt,expected,evidence\nbob,Drink?,Coffee,1\n")

    for history in ("h.csv", "notes"):
        material = read_material(tmp_path / history, tasks, None, "user")
        texts = {owner: list(map(str, records)) for owner, records in material.histories.items()}
        assert texts == {"ann": ["[1] Tea"], "bob": ["[1] Coffee"]}
        assert material.splits["test"]["test-1"].owner == "bob"
    for row, said in (("bobb,Drink?,Tea", "no record of the owner 'bobb'"), (",Drink?,Tea", "has no user")):
        tasks.write_text(f"user,prompt,expected\n{row}\n")
        with pytest.raises(InputError, match=said):
            read_material(tmp_path / "h.csv", tasks, None, "user")


def test_plain_answers_are_asked_for_no_json_and_have_one_field(tmp_path, store):
    _, outcomes = run(write_study(tmp_path, 'answers = "plain"'), store)

    assert outcomes["full"]["gate"].detail["output"] == "4471"
    assert not any(b"JSON" in call.request for call in calls_in(store))
    with pytest.raises(InputError, match="has 2 fields"):
        load_study(
            write_study(tmp_path, 'answers = "plain"', tasks=[TASKS[1] | {"expected": {"a": 1, "b": 2}}])
        )
