"""`memtoll ablate`, against scripted models and the upstream's own log."""

import json

import pytest

from memtoll.analyzer.db.maintenance.forget import forget
from memtoll.proxy.store.records import Observed, Outcome
from tests.support.ablation import (
    HARMFUL,
    RULES,
    USELESS,
    ablate,
    ablate_json,
    entries_of,
    helpful,
    planted_answer,
    prompt_in,
    record_planted,
    write_expected,
)
from tests.support.proxying import KEY, everything_in
from tests.support.reports import report_json
from tests.support.tapes import record, score
from tests.support.upstream import Reply, Upstream, chat_reply

PRICE = ("--price", "100,0")  # a call costs one cent


@pytest.fixture
def model():
    with Upstream(lambda request: planted_answer(prompt_in(request))) as upstream:
        yield upstream


def test_it_names_the_planted_entries_and_leaves_the_source_alone(store, model, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    record_planted(store, model, owner=lambda number: f"user{number}")
    before = report_json(store)
    report = ablate_json(store, "--expected", write_expected(tmp_path), "--entries", "--placebo", *PRICE)

    assert [(c["arm"], c["rescued"], c["harmed"]) for c in report["comparisons"]] == [
        ("memory", 8, 2),
        ("placebo", 0, 0),
    ]
    entries = {entry["text"]: entry for entry in report["entries"]}
    assert entries.keys() == {text for number in range(12) for text in entries_of(number)}
    helped = {text: entry["helped_tasks"] for text, entry in entries.items() if entry["helped_tasks"]}
    assert helped == {helpful(number): [f"t{number}"] for number in range(8)}
    assert [(e["text"], e["harmed_tasks"]) for e in report["entries"] if e["harmed_tasks"]] == [
        (HARMFUL, ["t8", "t9"])
    ]
    assert entries[USELESS]["injections"] == 12
    assert entries[USELESS]["cost_usd"] == pytest.approx(entries[USELESS]["tokens"] / 1e4, rel=0.01)
    assert report["ablation"]["cost_usd"] == pytest.approx(len(model.requests) / 100)
    assert sum("Open box 11." in prompt_in(request) for request in model.requests) == 3

    assert {request.headers["Authorization"] for request in model.requests} == {f"Bearer {KEY}"}
    assert KEY.encode() not in everything_in(store)
    assert report_json(store) == before
    forget(store, ["live"])
    assert not list(store.root.glob("ablations/*"))


def test_a_dry_run_prices_what_a_capped_run_and_its_resume_pay_once(store, model):
    record_planted(store, model)
    score(store, "live", "agent", [Outcome(task=f"t{n}", detail={"expected": f"key{n}"}) for n in range(12)])
    needed = ablate_json(store, "--dry-run", "--expected", *PRICE)
    assert (needed["calls"], model.requests) == (24, [])
    assert 0.12 < needed["usd"] < 0.24  # the baseline's prompts are shorter
    assert model.base_url in needed["destinations"][0]

    partial = ablate_json(store, "--max-spend", 0.095, "--workers", 1, "--expected", *PRICE, status=1)
    assert len(model.requests) <= 10
    assert partial["comparisons"][0]["tasks"] == len(model.requests) // 2
    assert not partial["ablation"]["finished"]
    sample = ablate_json(store, "--sample", 8, "--expected", *PRICE)
    assert (len(model.requests), sample["comparisons"][0]["tasks"]) == (16, 8)
    assert sample["spending"]["spent_usd"] == pytest.approx(0.16)


def test_with_no_scores_it_tells_change_from_noise_and_gives_no_verdict(store, model):
    record_planted(store, model, task=lambda number: None)
    report = ablate_json(store)
    changes = report["ablation"]["answer_changes"]["none"]
    assert (changes["rate"], changes["reference_rate"], report["comparisons"]) == (10 / 12, 0, [])


def test_a_judge_counts_only_where_both_orders_agree(store, model):
    def answer(request):
        prompt = prompt_in(request)
        if request.json["model"] != "judge":
            return planted_answer(prompt)
        first = prompt.partition("<reply-1>")[2].partition("</reply-1>")[0]
        is_fair = "Open box 0." not in prompt
        return json.dumps({"better": 2 if is_fair and "key" not in first else 1})

    model.answer = answer
    record_planted(store, model)
    (comparison,) = ablate_json(store, "--judge", "judge")["comparisons"]
    assert (comparison["rescued"], comparison["harmed"]) == (7, 2)
    judged = [prompt_in(request) for request in model.requests if request.json["model"] == "judge"]
    assert len(judged) == 20
    assert all(USELESS in prompt for prompt in judged)


def test_calls_with_effects_are_skipped_and_a_failure_is_missing(store, model, tmp_path):
    bodies = [
        {"tools": [{"type": "web_search"}]},
        {"web_search_options": {}},
        {"conversation": "conv_1"},
        {"store": True, "metadata": {"a": "b"}},
        {"tools": [{"type": "function", "function": {"name": "pay"}}]},
        {},
    ]
    record_planted(store, model, len(bodies), body=bodies.__getitem__)

    def answer(request):
        if "box 5." in prompt_in(request):
            return Reply({"error": {"message": "too long"}}, 400)
        reply = chat_reply(planted_answer(prompt_in(request)))
        if "tools" in request.json:
            call = {"id": "1", "type": "function", "function": {"name": "pay", "arguments": "{}"}}
            reply.body["choices"][0]["message"]["tool_calls"] = [call]
        return reply

    model.answer = answer
    report = ablate_json(store, "--expected", write_expected(tmp_path))
    assert report["ablation"]["skipped"] == {"provider_tools": 2, "provider_state": 1}
    assert len(model.requests) == 6
    assert not any(request.json.get("store") for request in model.requests)
    assert report["comparisons"][0]["tasks"] == 1


def test_a_librarys_memory_is_ablated_and_joined_by_the_question(store, model, tmp_path):
    seen = Observed(libraries={"mem0": "1.0"}, recalled=(helpful(1), USELESS))
    messages = [
        {"role": "system", "content": f"Be brief.\nMemories:\n- {helpful(1)}\n- {USELESS}"},
        {"role": "user", "content": "Open box 1."},
    ]
    record(store, "live", [{"messages": messages, "observed": seen}])
    model.answer = lambda request: planted_answer(request.body.decode())
    (expected := tmp_path / "key.json").write_text('[{"question": "open box 1", "answer": "key1"}]')
    report = ablate_json(store, "--expected", expected, "--entries", "--upstream", model.base_url, *PRICE)
    assert [(entry["text"], len(entry["helped_tasks"])) for entry in report["entries"]] == [
        (helpful(1), 1),
        (USELESS, 0),
    ]
    assert report["cells"][1]["toll"]["injected_usd"] > 0


def test_a_run_with_no_memory_in_it_says_so(store):
    record(store, "live", [{"task": "a"}], rules=(RULES,))
    assert "1 task where no memory was found" in ablate(store, status=2).stderr
