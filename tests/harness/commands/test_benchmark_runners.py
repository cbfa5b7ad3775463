"""The benchmarks' own runners, unmodified, against a mock gateway. `docs/testing.md` says what they need."""

import json
import os
import subprocess
import sys
from collections import Counter

import pytest

from memtoll.analyzer.db.connect import connect
from memtoll.proxy.common.questions import question_id
from tests.support.benchmarks import chat_question
from tests.support.evomembench import location
from tests.support.upstream import Reply, Upstream

pytestmark = [pytest.mark.optin, pytest.mark.timeout(900)]


def answer(request):
    if request.path.endswith("/embeddings"):
        data = [{"index": 0, "embedding": [1.0, 0.5]}]
        return Reply({"data": data, "model": "e", "usage": {"prompt_tokens": 5, "total_tokens": 5}})
    return '{"label": "CORRECT"}' if "response_format" in request.json else "yes"


@pytest.fixture
def record(tmp_path, store):
    """Runs each list of arguments to Python as a phase of one arm, and gives the calls that were recorded."""

    def record(preset, *phases, **variables):
        python = location("MEMTOLL_BENCHMARKS_PYTHON")
        env = {name: os.environ[name] for name in ("PATH", "TIKTOKEN_CACHE_DIR")} | variables
        env |= {"HOME": str(tmp_path), "OPENAI_API_KEY": "dummy", "MEM0_TELEMETRY": "False"}
        env |= {"HF_HUB_OFFLINE": "1"}
        with Upstream(answer) as upstream:
            memtoll = [sys.executable, "-m", "memtoll.harness", "run", "--store", store.root, "--arm", "a"]
            for phase in phases:
                command = [*memtoll, "--preset", preset, "--upstream", upstream.base_url, "--", python]
                subprocess.run([*command, *phase()], cwd=tmp_path, env=env, check=True)
        with connect(store) as db:
            rows = db.sql(
                "SELECT purpose, task, owner, coalesce(injected_tokens, 0) > 0 FROM calls"
            ).fetchall()
        assert len(rows) == len(upstream.requests)
        return Counter(rows)

    return record


def test_longmemevals_generation_and_judge(tmp_path, record):
    source = f"{location('MEMTOLL_LONGMEMEVAL')}/src"
    entries = [chat_question(n) | {"haystack_session_ids": ["a", "b", "c"]} for n in (1, 2)]
    (tmp_path / "data.json").write_text(json.dumps(entries))
    options = (
        "--in_file data.json --out_dir . --model_name gpt-4o --model_alias m --openai_key dummy --con true "
        "--retriever_type orig-session --topk_context 9 --history_format json --useronly false --cot false"
    )

    calls = record(
        "longmemeval",
        lambda: [f"{source}/generation/run_generation.py", *options.split()],
        lambda: [f"{source}/evaluation/evaluate_qa.py", "gpt-4o", *tmp_path.glob("*testlog*"), "data.json"],
    )

    each = {("retrieval", False): 3, ("task", True): 1, ("judge", False): 1}
    assert calls == {(why, q, q, marked): n for q in ("q1", "q2") for (why, marked), n in each.items()}


def test_mem0s_rag_and_judge(tmp_path, record):
    source = f"{location('MEMTOLL_MEM0_CHECKOUT')}/evaluation"
    asked = {"0": "Who?", "1": "Where?"}
    turns = [{"timestamp": "1 May", "speaker": "Ana", "text": "Hello."}]
    data = {
        owner: {"conversation": turns, "question": [{"question": text, "answer": "Bo", "category": 1}]}
        for owner, text in asked.items()
    }
    for folder in ("dataset", "results"):
        (tmp_path / folder).mkdir()
    (tmp_path / "dataset/locomo10_rag.json").write_text(json.dumps(data))

    calls = record(
        "mem0-locomo",
        lambda: [f"{source}/run_experiments.py", "--technique_type", "rag"],
        lambda: [f"{source}/metrics/llm_judge.py", "--input_file", "results/rag_results_1000_k1.json"],
        MODEL="gpt-4o-mini",
        EMBEDDING_MODEL="text-embedding-3-small",
    )

    assert calls == Counter(
        call
        for owner, text in asked.items()
        for call in (
            ("extraction", None, owner, False),
            ("retrieval", question_id(text), owner, False),
            ("task", question_id(text), owner, True),
            ("judge", question_id(text), owner, False),
        )
    )
