"""Small files of our own in the shapes that the runners write."""

import json

import pytest

from memtoll.analyzer.results.read import read_results
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.store.records import Outcome, TokenColumns


def write(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def tokens(*counts):
    return TokenColumns(**dict(zip(TokenColumns.__struct_fields__, counts, strict=False)))


def test_per_sample_csv_keeps_task_memory_and_embedding_apart_and_an_errors_zeros_unknown(tmp_path):
    parts = [f"{a}_{b}" for b in ("inference", "memory", "total") for a in ("input_tokens", "output_tokens")]
    (tmp_path / "per_sample.csv").write_text(
        f"id,category,success,progress,error,{','.join(parts)},embedding_tokens,latency_s_total\n"
        "t1,files,1,1.0,,100,10,40,4,140,14,7,2.5\n"
        "t2,files,0,0.0,ValueError: no,0,0,0,0,0,0,0,0.0\n"
    )
    shared = {"attributes": {"category": "files"}}
    assert read_results(tmp_path / "per_sample.csv").outcomes == (
        Outcome(
            task="t1",
            score=1,
            metrics={"progress": 1},
            tokens=tokens(100, 10, 40, 4, 7),
            latency_s=2.5,
            **shared,
        ),
        Outcome(task="t2", score=0, metrics={"progress": 0}, error="ValueError: no", **shared),
    )


@pytest.mark.parametrize(
    ("name", "figures"),
    [
        ("a0_16k", (19, 2_041_594, 29_979, 0, 0)),
        ("a0_128k", (22, 1_952_204, 28_366, 0, 0)),
        ("bm25_16k", (21, 1_946_011, 27_584, 0, 0)),
        ("bm25_128k", (22, 1_944_198, 28_329, 0, 0)),
        ("ace_16k", (28, 3_791_732, 216_319, 1_155_552, 183_203)),
        ("ace_128k", (25, 3_493_985, 212_936, 1_142_642, 181_511)),
    ],
)
def test_the_replications_files_give_its_published_totals(shared_data, name, figures):
    outcomes = read_results(shared_data / "replication" / f"{name}.csv").outcomes
    rows = [
        (
            o.score,
            t.task_input + t.memory_input,
            t.task_output + t.memory_output,
            t.memory_input,
            t.memory_output,
        )
        for o in outcomes
        for t in [o.tokens]
    ]
    assert tuple(map(sum, zip(*rows, strict=True))) == figures


def test_crossep_know_has_its_contexts_and_its_graders_failures(tmp_path):
    used = {
        "inference": {"prompt_tokens": 90, "completion_tokens": 9},
        "extract_llm": {"prompt_tokens": 30, "completion_tokens": 3},
        "retrieve_embed": {"total_tokens": 2},
        "extract_embed": {"total_tokens": 5},
    }
    shared = {"messages": [{"role": "user"}], "metadata": {"task_id": "x", "context_id": "c1"}}
    path = write(
        tmp_path / "run_graded.jsonl",
        {"idx": "a", "score": 1, "grading_rationale": "Fine.", "stats": {"tokens": used}, **shared},
        {"idx": "b", "score": 0, "grading_rationale": "API call failed, so 0", **shared},
    )
    assert read_results(path).outcomes == (
        Outcome(task="a", score=1, attributes={"context_id": "c1"}, tokens=tokens(90, 9, 30, 3, 7)),
        Outcome(task="b", score=0, attributes={"context_id": "c1"}, error="API call failed"),
    )


def inep_know(tmp_path, **more):
    rows = [
        {
            "query_id": n,
            "input_len": 50,
            "output_len": 5,
            "exact_match": False,
            "substring_exact_match": True,
            **more,
        }
        for n in (0, 1)
    ]
    columns = {key: [row[key] for row in rows] for key in rows[0] if key != "query_id"}
    document = {"agent_config": {"model": "m"}, "data": rows, "metrics": columns, "time_cost": [1.0]}
    return read_results(write(tmp_path / "run_results.json", document))


def test_inep_know_is_scored_by_event_recall_where_it_has_that(tmp_path):
    plain = inep_know(tmp_path).outcomes[0]
    assert plain == Outcome(task="0", score=1, metrics={"exact_match": 0}, tokens=tokens(50, 5))
    assert inep_know(tmp_path, eventqa_recall=0).outcomes[0].score == 0


def test_inep_know_does_not_show_memory_as_free(tmp_path):
    results = inep_know(tmp_path, memorization_input_len=9000)
    assert results.outcomes[0].tokens is None
    assert results.outcomes[0].metrics["query_input_len"] == 50
    assert "the cost is unknown" in results.notes[0]


def test_xbench(tmp_path):
    used = {"prompt_tokens": 70, "completion_tokens": 7, "elapsed_time": 3.0}
    record = {"task_id": 4, "golden_answer": "x", "grader_explanation": "y", "score": 1, "metrics": used}
    results = read_results(write(tmp_path / "xbench_results.jsonl", record))
    assert results.outcomes == (
        Outcome(task="4", score=1, tokens=tokens(70, 7), latency_s=3, detail={"expected": "x"}),
    )
    assert "memory's calls with the task's" in results.notes[0]


def test_webwalkerqa_counts_errors_as_failures(tmp_path):
    path = write(
        tmp_path / "webwalkerqa_results.jsonl",
        {"item_index": 0, "judgement": "correct", "difficulty": "easy"},
        {"item_index": 1, "judgement": None, "error": "no page"},
        {"item_index": 2, "judgement": "error"},
        {"item_index": 3, "judgement": None},
    )
    assert read_results(path).outcomes == (
        Outcome(task="0", score=1, attributes={"difficulty": "easy"}),
        Outcome(task="1", score=0, error="no page"),
        Outcome(task="2", score=0, error="The judge gave no verdict"),
        Outcome(task="3"),
    )


def test_alfworld_has_a_file_for_each_task(tmp_path):
    used = {"agent_prompt_tokens": 80, "agent_completion_tokens": 8, "memory_input_tokens": 20}
    used |= {"memory_output_tokens": 2, "inject_embedding_tokens": 1, "update_embedding_tokens": 3}
    for index, won in ((2420, 1), (2421, 0)):
        record = {
            "item_id": f"alfworld_{index}",
            "reward": won,
            "success": won,
            "conversations": [{"value": "go"}],
        }
        write(tmp_path / f"alfworld_{index}.json", record | used)
    assert read_results(tmp_path / "alfworld_*.json").outcomes == tuple(
        Outcome(task=task, score=won, metrics={"reward": won}, tokens=tokens(80, 8, 20, 2, 4))
        for task, won in (("2420", 1), ("2421", 0))
    )


RESULTS = (
    {
        "id": "multi_turn_base_0",
        "result": [],
        "input_token_count": [[5, 6], [7]],
        "output_token_count": [[1], [2]],
    },
    {"id": "multi_turn_base_1", "result": "Error during inference: no", "traceback": "..."},
)
FAILURE = {"id": "multi_turn_base_1", "valid": False, "error": {"error_type": "inference_error"}}


def bfcl(root, results=RESULTS, failures=(FAILURE,), total=2):
    summary = {"accuracy": 0.5, "correct_count": total - len(failures), "total_count": total}
    name = "model/multi_turn/BFCL_v4_multi_turn_base"
    write(root / f"result/{name}_result.json", *results)
    write(root / f"score/{name}_score.json", summary, *failures)


@pytest.mark.parametrize("pattern", ["score/**/*.json", "result/**/*.json", "**/*.json"])
def test_either_of_bfcls_files_finds_the_other(tmp_path, pattern):
    bfcl(tmp_path)
    category = {"category": "multi_turn_base"}
    assert read_results(tmp_path / pattern).outcomes == (
        Outcome(task="multi_turn_base_0", score=1, attributes=category, tokens=tokens(18, 3)),
        Outcome(
            task="multi_turn_base_1",
            score=0,
            error="Error during inference: no",
            attributes=category | {"error_type": "inference_error"},
        ),
    )


def test_bfcl_with_no_failure_has_only_a_summary(tmp_path):
    bfcl(tmp_path, results=RESULTS[:1], failures=(), total=1)
    assert [outcome.score for outcome in read_results(tmp_path / "score/**/*.json").outcomes] == [1]


def test_a_bfcl_task_that_was_never_scored_does_not_pass(tmp_path):
    bfcl(tmp_path, total=1)
    with pytest.raises(InputError, match="Run `bfcl evaluate` again"):
        read_results(tmp_path / "result/**/*.json")
    next(tmp_path.glob("result/**/*.json")).unlink()
    with pytest.raises(InputError, match=r"BFCL_v4_multi_turn_base_result\.json was not found"):
        read_results(tmp_path / "score/**/*.json")
