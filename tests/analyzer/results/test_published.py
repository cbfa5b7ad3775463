"""Results as others publish them."""

import gzip
import json
import zipfile
import zlib

import pytest
import zstandard

from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.results import rows
from memtoll.analyzer.results.read import read_results
from memtoll.analyzer.results.storing.importer import import_outcomes
from memtoll.harness.study.plan.load import load_study
from memtoll.harness.study.plan.lock import lock_in_force, lock_study
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.questions import question_id
from tests.support.reports import analyzer
from tests.support.studies import study_cli


def asked(n, score, **more):
    return {
        "question": f"Where is box {n}?",
        "answer": f"shelf {n}",
        "response": "up",
        "llm_score": score,
        **more,
    }


ANA, BO = [asked(1, 1), asked(2, 0), asked(1, 1)], [asked(3, 0), asked(4, 1), asked(5, 1)]
SUMMARY = {str(n): {"num_questions": 3, "accuracy": 0.67} for n in range(4)}


@pytest.fixture
def write(tmp_path):
    def write(content, name="r.json"):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
        return tmp_path / name

    return write


def scores(results):
    return {outcome.task: outcome.score for outcome in results.outcomes}


def in_order(results):
    return [outcome.score for outcome in results.outcomes]


@pytest.mark.parametrize(
    ("document", "owners"),
    [
        ({"1": BO, "0": ANA}, {"0", "1"}),
        ({"summary": SUMMARY, "detailed_results": {"u_b": BO[::-1], "u_a": ANA}}, {"u_a", "u_b"}),
        ({"summary_by_category": SUMMARY, "responses": BO + ANA}, {None}),
        ({"table": [{"id": n, "accuracy": 0.5, "count": 2} for n in range(7)], "rows": BO + ANA}, {None}),
        ({"conversation_id": "c", "rows": BO + ANA}, {"c"}),
        ([BO, ANA], {"0", "1"}),
        ({"name": "x", "accuracy": 0.67, "responses": BO + ANA}, {None}),
        ({"a": {"accuracy": 0.6, "qa": ANA}, "b": {"accuracy": 0.6, "qa": BO}}, {"a", "b"}),
        ([{"sample_id": n, "accuracy": 0.6, "qa": qa} for n, qa in (("a", ANA), ("b", BO))], {"a", "b"}),
        ([row | {"sample_id": n} for n, qa in (("a", ANA), ("b", BO)) for row in qa], {"a", "b"}),
        ({n: [r | {"idx": i} for i, r in enumerate(qa)] for n, qa in (("a", ANA), ("b", BO))}, {"a", "b"}),
    ],
)
def test_every_publishers_shape_gives_the_same_tasks(write, document, owners):
    results = read_results(write(document, "r.json.gz"))
    assert scores(results) == scores(read_results(write(ANA + BO)))
    assert len(results.outcomes) == 6 and {outcome.owner for outcome in results.outcomes} == owners


def test_a_file_for_each_conversation_names_its_owner(write):
    results = read_results([write({"results": BO}, "conv_7.json"), write(ANA, "conv_2.json")])
    assert [outcome.owner for outcome in results.outcomes] == ["conv_7"] * 3 + ["conv_2"] * 3


def test_one_question_of_two_owners_pairs_in_any_order(write):
    ana, bo = [asked(0, 1, answer="Ana"), *ANA], [asked(0, 0, answer="Bo"), *BO]
    assert scores(read_results(write({"x": ana, "y": bo}))) == scores(
        read_results(write({"p": bo, "q": ana}))
    )


@pytest.mark.parametrize(
    ("document", "setting"),
    [
        ({"summary_by_category": SUMMARY}, "records"),
        ({n: {"llm_score": 0.5, "count": 9} for n in "12"}, "records"),
        ({"none": BO, "mem": BO}, "records"),
        (BO + BO, "where"),
    ],
)
def test_a_summary_or_two_arms_are_never_one_arms_tasks(write, document, setting):
    with pytest.raises(InputError) as refusal:
        read_results(write(document))
    assert setting in refusal.value.notice.settings


def test_rows_are_chosen_by_path_and_by_value(write):
    path = write({"runs": [{"gpt-4.1": ANA}, {"gpt-4.1": [r | {"kind": i} for i, r in enumerate(BO)]}]})
    assert in_order(read_results(path, records="runs.1.gpt-4.1", where=["kind=0", "kind=2.0"])) == [0, 1]
    with pytest.raises(InputError, match="'kind' holds 0, 1, 2"):
        read_results(path, records="runs.1", where=["kind=9"])


@pytest.mark.parametrize(
    "shape",
    [
        lambda votes: {"llm_judgments": {f"judgment_{n}": vote for n, vote in enumerate(votes, 1)}},
        lambda votes: {"votes": ["CORRECT" if vote else "WRONG" for vote in votes]},
        lambda votes: dict(zip(("judge_gpt4o", "judge_claude", "judge_qwen2.5"), votes, strict=True)),
    ],
)
def test_several_judges_decide_by_majority(write, shape):
    ballots = [(True, False, True), (False, False, True)]
    results = read_results(write([{"question": f"q{n}", **shape(it)} for n, it in enumerate(ballots)]))
    assert [(o.score, o.metrics["vote_share"]) for o in results.outcomes] == [(1, 2 / 3), (0, 1 / 3)]


def test_a_judges_other_flags_are_no_votes(write):
    assert in_order(read_results(write([{"id": 1, "judge": {"correct": True, "timed_out": False}}]))) == [1]


def test_longmemevals_scorer(write):
    row = {"question_id": "a_abs", "hypothesis": "No idea", "autoeval_label": {"model": "m", "label": True}}
    (outcome,) = read_results(write(row, "r.jsonl")).outcomes
    assert (outcome.task, outcome.score, outcome.detail["output"]) == ("a_abs", 1, "No idea")


@pytest.mark.parametrize(
    ("match", "right"), [(None, [1, 0, 0, 0]), ("contains", [1, 1, 0, 0]), ("any", [1, 0, 1, 0])]
)
def test_answers_are_scored_on_import(write, match, right):
    path = write(
        "id,said,key\n1,TOP,top\n2,the top one,top\n3,Orta,Lake Orta;Orta\n4,,top\n5,top,\n", "r.csv"
    )
    results = read_results(path, answer_column="said", expected_column="key", match=match)
    assert in_order(results) == [*right, None]


def test_short_texts_are_attributes_too_and_a_bundle_without_bodies_has_none(write, store, tmp_path):
    for arm in "xy":
        row = {"query": "Qqq?", "gold": "Eee", "hypothesis": "Ooo", "score": 1}
        write([row | {"id": task} for task in "ab"], f"{arm}.json")
    plan = write('name="s"\nkind="results"\nbaseline="x"\nresults="{arm}.json"\n[arms.x]\n[arms.y]', "s.toml")
    for words in (["lock"], ["report"], ["bundle", "--no-bodies", "-o", tmp_path / "lean"]):
        study_cli(*words, plan, "--store", store.root)
    report = json.loads(
        analyzer(store, "report", "--baseline", "x", "--by", "gold", "--format", "json").stdout
    )
    assert [stratum["value"] for stratum in report["strata"]] == ["Eee"]
    with connect(store) as db:
        detail = json.loads(db.sql("SELECT detail FROM episodes").fetchall()[0][0])
        assert [detail[key] for key in ("question", "expected", "output")] == ["Qqq?", "Eee", "Ooo"]
        saved = "".join(
            repr(db.sql(f"FROM '{file}'").fetchall()) if file.suffix == ".parquet" else file.read_text()
            for file in (tmp_path / "lean").rglob("*.*")
        )
    assert "asked" in saved and not any(text in saved for text in ("Qqq", "Eee", "Ooo"))


def test_importing_again_adds_the_texts_and_moves_no_trial(write, store):
    paths = [write(f"id,expected,response,score\na,top,say {n},{n}\n", f"{n}.csv") for n in (0, 1)]
    for path in paths:
        import_outcomes(store, read_results(path).first_reading(), arm="a")
    for path in reversed(paths):
        analyzer(store, "import", path, "--arm", "a")
    with connect(store) as db:
        rows = db.sql("SELECT trial, score, detail ->> 'output' FROM outcomes ORDER BY 1").fetchall()
    assert rows == [(1, 0, "say 0"), (2, 1, "say 1")]


def sample(task, epoch, value):
    return {
        "id": task,
        "epoch": epoch,
        "input": [{"role": "user", "content": [{"type": "text", "text": "Where?"}]}],
        "target": "up",
        "output": {"choices": [{"message": {"content": "down"}}]},
        "scores": {"match": {"value": value}, "style": {"value": 0.25}},
        "model_usage": {"m": {"input_tokens": 5, "input_tokens_cache_read": 20, "output_tokens": 2}},
    }


@pytest.mark.parametrize("packing", ["json", "deflate", "zstandard"])
def test_inspect(write, tmp_path, packing):
    samples = [sample(1, 1, "C"), sample(1, 2, "I"), sample(2, 1, "P")]
    path = write(
        {"eval": {}, "samples": samples, "reductions": [{"samples": [{"sample_id": 1, "value": 1}]}]}
    )
    if packing != "json":
        with zipfile.ZipFile(path := tmp_path / "log.eval", "w") as archive:
            archive.writestr("header.json", "{}")
            for number, data in enumerate(json.dumps(it).encode() for it in samples):
                name = f"samples/{number}.json"
                if packing == "deflate":
                    archive.writestr(name, data, zipfile.ZIP_DEFLATED)
                else:
                    archive.writestr(name, zstandard.compress(data[:9]) + zstandard.compress(data[9:]))
                    entry = archive.getinfo(name)
                    entry.compress_type, entry.CRC, entry.file_size = 93, zlib.crc32(data), len(data)
    outcomes = read_results(path).outcomes
    assert [(o.task, o.trial, o.score) for o in outcomes] == [("1", 1, 1), ("1", 2, 0), ("2", 1, 0.5)]
    first = outcomes[0]
    assert (first.tokens.task_input, first.metrics) == (25, {"style": 0.25})
    assert [first.detail[key] for key in ("question", "expected", "output")] == ["Where?", "up", "down"]


def test_lm_eval_gives_one_filter_and_keeps_benchmarks_apart(write):
    row = {
        "doc_id": 0,
        "doc": {"id": "x"},
        "target": "7",
        "filtered_resps": ["7"],
        "metrics": ["exact_match"],
    }
    lines = "\n".join(
        json.dumps(row | {"filter": f, "exact_match": s}) for f, s in (("strict", 0), ("loose", 1))
    )
    paths = [write(lines, f"samples_{name}_2025-01-02T03-04-05.jsonl") for name in ("a_b", "c")]
    assert scores(read_results(paths[0])) == {"0": 0}
    assert scores(read_results(paths, where=["filter=loose"])) == {"a_b/0": 1, "c/0": 1}


def promptfoo(reasons, tests):
    rows = [
        {"id": f"run-{n}", "testIdx": n, "promptIdx": 0, "vars": {"q": test}, "success": not why}
        | {"failureReason": why, "error": [None, "Expected more", "HTTP 500"][why]}
        for n, (why, test) in enumerate(zip(reasons, tests, strict=True))
    ]
    return {"results": {"results": rows}}


def test_promptfoo_tells_a_failed_assertion_from_an_error_and_a_repeat_from_a_test(write):
    outcomes = read_results(write(promptfoo([0, 1, 2, 0], "aabb"))).outcomes
    assert [(o.task, o.trial, o.score, o.error) for o in outcomes] == [
        ("0", 1, 1, None),
        ("0", 2, 0, None),
        ("1", 1, None, "HTTP 500"),
        ("1", 2, 1, None),
    ]


def test_tau2_counts_the_agents_tokens_and_no_fault_of_the_infrastructure(write):
    turns = [{"role": role, "usage": {"prompt_tokens": 9}} for role in ("assistant", "user", "assistant")]
    run = {"task_id": "0", "messages": turns, "agent_cost": 0.05}
    runs = [
        run | {"id": "a", "trial": 0, "termination_reason": "user_stop", "reward_info": {"reward": 1.0}},
        run | {"id": "b", "trial": 1, "termination_reason": "infrastructure_error", "reward_info": None},
    ]
    good, lost = read_results(write({"tasks": [{"id": "0"}], "simulations": runs})).outcomes
    assert (good.score, good.tokens.task_input, good.metrics["agent_cost"], lost.score) == (1, 18, 0.05, None)


def test_the_dollars_that_a_runner_states_are_its_cost(write, store):
    run = {"termination_reason": "user_stop", "reward_info": {"reward": 1.0}, "messages": [], "user_cost": 9}
    for arm, usd in (("none", 0.02), ("mem", 0.05)):
        runs = [run | {"task_id": task, "agent_cost": usd} for task in "abc"]
        analyzer(store, "import", write({"simulations": runs}), "--arm", arm)
    report = json.loads(analyzer(store, "report", "--baseline", "none", "--format", "json").stdout)
    assert report["comparisons"][0]["cost_ratio"]["ratio"] == pytest.approx(2.5)
    assert "No price is known" not in analyzer(store, "report", "--baseline", "none").stdout


@pytest.mark.parametrize(
    ("content", "episodes"),
    [
        ("task,success\na,1\nb,0\nAccuracy,0.5\n", 2),
        ("task,success,expected\na,1,top\nb,0,low\n", 2),
        (promptfoo([0, 1, 0], "abc"), 3),
    ],
)
def test_a_file_that_the_first_release_read_otherwise_counts_once(write, store, content, episodes):
    path = write(content, "r")
    import_outcomes(store, read_results(path).first_reading(), arm="a")
    analyzer(store, "import", path, "--arm", "a")
    assert "Nothing changed" in analyzer(store, "import", path, "--arm", "a").output
    with connect(store) as db:
        assert db.sql("SELECT count(*), max(trial) FROM episodes").fetchall() == [(episodes, 1)]


def test_a_task_that_is_called_accuracy_stays(write):
    assert len(read_results(write("task,score\ntone,0.2\nstyle,0.3\naccuracy,0.9\n", "r.csv")).outcomes) == 3


def test_a_locked_study_keeps_the_tasks_that_it_was_locked_with(write, store, monkeypatch):
    for arm in "xy":
        write("task,success\na,1\nb,0\nAccuracy,0.5\n", f"{arm}.csv")
    plan = write('name="s"\nkind="results"\nbaseline="x"\nresults="{arm}.csv"\n[arms.x]\n[arms.y]', "s.toml")
    assert load_study(plan).tasks("test") == ("a", "b")
    with monkeypatch.context() as patch:
        patch.setattr(rows, "_start_of_rates", lambda table, layout: len(table.rows))
        lock_study(load_study(plan), store)
    study = load_study(plan)
    assert lock_in_force(study) and "release 0.1.0" in study.snapshot.cautions[0]


@pytest.mark.parametrize(
    "twin",
    [
        {"answer": ""},
        {"answer": "Not mentioned in the conversation"},
        {"answer": "a drawer", "category": 5},
        {"category": "adversarial"},
    ],
)
def test_an_unanswerable_twin_leaves_a_question_its_id(write, twin):
    answerable = scores(read_results(write(BO)))
    both = scores(read_results(write([asked(4, 0) | twin, *BO])))
    assert both == answerable | {question_id("Where is box 4?", 2): 0}
    assert answerable[question_id("Where is box 4?")] == 1


@pytest.mark.parametrize("keys", [("category_1", "category_2"), ("multi-hop", "temporal"), ("1", "2")])
def test_a_category_is_no_owner(write, keys):
    def group(category, owner, **more):
        return [asked(f"{category}{owner}{n}", 1, category=category, **more) for n in range(2)]

    def owners(path):
        return {outcome.owner for outcome in read_results(path).outcomes}

    named = list(enumerate(keys, 1))
    stated = {key: [row for o in "abc" for row in group(n, o, conversation_id=o)] for n, key in named}
    assert owners(write(stated)) == set("abc")
    with_ids = {key: [row | {"id": row["question"]} for row in rows] for key, rows in stated.items()}
    assert owners(write(with_ids)) == set("abc")
    assert owners(write({o: {key: group(n, o) for n, key in named} for o in "abc"})) == set("abc")
    assert owners(write({key: group(n, "a") for n, key in named})) == {None}
    assert owners([write(group(n, "a"), f"{key}.json") for n, key in named]) == {None}


def test_a_label_is_the_score_only_if_it_is_a_judges(write):
    def grouped(*labels):
        return write({o: [{"question": o + it, "label": it} for it in labels] for o in "ab"})

    assert in_order(read_results(grouped("CORRECT", "WRONG"))) == [1, 0, 1, 0]
    for column in (None, "lable"):
        with pytest.raises(InputError) as refusal:
            read_results(grouped("yes", "no"), score_column=column)
        assert refusal.value.notice.settings == ("score_column",)


@pytest.mark.parametrize(
    "summary",
    [
        {"accuracy": 0.5},
        {"accuracy": 0.5, "by_category": [{"category": n, "accuracy": 0.5} for n in range(4)]},
        {"conv_1": {"accuracy": 0.6}, "conv_2": {"accuracy": 0.7}},
        {"a": [{"x": 1}, {"x": 2}], "b": [{"x": 1}, {"x": 2}]},
        SUMMARY,
    ],
)
def test_a_summary_among_the_files_is_skipped_and_a_damaged_file_is_not(write, tmp_path, summary):
    write(ANA, "conv_1.json"), write(BO, "conv_2.json"), write(summary, "summary.json")
    results = read_results(tmp_path / "*.json")
    assert [outcome.owner for outcome in results.outcomes] == ["conv_1"] * 3 + ["conv_2"] * 3
    assert "summary.json" in results.notes[0] and results.source == "conv_1.json and 1 more"
    write('[{"question": ', "conv_3_metrics.json")
    with pytest.raises(InputError, match="not valid JSON"):
        read_results(tmp_path / "*.json")
