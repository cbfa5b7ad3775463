"""`memtoll ablate`, against scripted models and the upstream's own log.

A report takes about a second, so a test that needs only the scores stops at `carry_out`.
"""

import json
import re

import pytest

from memtoll.analyzer.db.maintenance.forget import forget
from memtoll.analyzer.render import render
from memtoll.harness.ablate.plan import estimate, make_plan
from memtoll.harness.ablate.report.build import ablation_report
from memtoll.harness.ablate.source import read_source
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import Observed, Outcome
from memtoll.proxy.store.runs import read_runs
from tests.support.ablation import (
    HARMFUL,
    RULES,
    USELESS,
    ablate,
    ablate_json,
    carry_out,
    entries_of,
    helpful,
    planted_answer,
    prompt_in,
    record_planted,
    sender_for,
)
from tests.support.proxying import KEY, everything_in
from tests.support.tapes import record, score
from tests.support.upstream import Upstream
from tests.support.viewer import fetch, viewing

PRICE = ("--price", "100,0")  # a call costs one cent
NUMBERS = (0, 1, 8, 11)  # two rescued, one harmed, one unchanged


def planted(request):
    return planted_answer(prompt_in(request))


@pytest.fixture(scope="module")
def upstream():
    with Upstream(planted) as upstream:
        yield upstream


@pytest.fixture
def model(upstream):
    upstream.answer = planted
    upstream.requests.clear()
    return upstream


@pytest.fixture(scope="module")
def recording(tmp_path_factory, upstream):
    store = Store.at(tmp_path_factory.mktemp("planted"))
    record_planted(store, upstream, NUMBERS, owner=lambda number: f"user{number}")
    score(store, "live", "agent", [Outcome(task=f"t{n}", detail={"expected": f"key{n}"}) for n in NUMBERS])
    return store


@pytest.fixture(scope="module")
def source(recording):
    return read_source(recording, "live", Prices.from_options(PRICE[1], None))


def test_it_names_the_planted_entries_and_accounts_for_every_call(store, source, model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    plan = make_plan(source, expected=source.expected, entries=True, placebo=True)
    sender, results = carry_out(store, plan)
    with ablation_report(plan, sender, results) as (report, db):
        page, text = render(report, "html", db), " ".join(render(report, "text", db).split())

    assert [(c.arm, c.rescued, c.harmed) for c in report.comparisons] == [("memory", 2, 1), ("placebo", 0, 0)]
    entries = {entry.text: entry for entry in report.entries}
    assert entries.keys() == {text for number in NUMBERS for text in entries_of(number)}
    assert {e.text: (e.helped_tasks, e.harmed_tasks) for e in report.entries[:3]} == {
        HARMFUL: ((), ("t8",)),
        helpful(0): (("t0",), ()),
        helpful(1): (("t1",), ()),
    }
    assert not any(entry.helped_tasks or entry.harmed_tasks for entry in report.entries[3:])
    assert entries[USELESS].injections == 4
    assert entries[USELESS].cost_usd == pytest.approx(entries[USELESS].tokens / 1e4, rel=0.02)
    assert sum("Open box 11." in prompt_in(request) for request in model.requests) == 3

    calls, spent = len(model.requests), report.spending
    assert (spent.arms_calls, spent.entry_test_calls, spent.spent_calls) == (12, calls - 12, calls)
    assert spent.arms_usd + spent.entry_test_usd == pytest.approx(calls / 100)
    assert spent.spent_usd == report.ablation.cost_usd == pytest.approx(calls / 100)
    assert (
        f"Tests of entries {calls - 12} " in text and f"Spent upstream in the runs reported {calls} " in text
    )
    assert f"Injecting them cost ${sum(entry.cost_usd for entry in report.entries):.4f}, of which" in text
    assert "of what memory spends" in text and " Entry " in text
    assert all(words in page for words in ("</html>", "Tests of entries", HARMFUL, "It is key0."))
    with viewing(store) as url:
        assert "leave out the calls and spend of 1 ablation" in fetch(url, "/")[1]
        listed = fetch(url, "/entries")[1]
        (key,) = re.findall(r'"/report\?of=([\w-]+)#task=t8&amp;arm=memory"', listed)
        pair = json.loads(fetch(url, f"/report/pair?of={key}&task=t8&arm=memory")[1])
    (task,) = pair["tasks"].values()
    assert HARMFUL in listed and task["question"]["expected"] == "key8"
    assert any(HARMFUL in hunk["text"] for hunk in task["sides"]["1"]["difference"]["hunks"])

    assert {request.headers["Authorization"] for request in model.requests} == {f"Bearer {KEY}"}
    assert KEY.encode() not in everything_in(store)
    left = estimate(plan, sender_for(store, plan))
    assert (left.calls, left.entry_calls, left.entry_usd) == (0, 0, 0)


def test_a_dry_run_prices_what_a_capped_run_and_its_resumes_pay_once(recording, source, model):
    needed = ablate_json(recording, "--dry-run", "--expected", *PRICE)
    assert (needed["calls"], model.requests) == (8, [])
    assert 0.04 < needed["usd"] < 0.08  # the baseline's prompts are shorter
    assert model.base_url in needed["destinations"][0]

    before = list(recording.records("live"))
    _, partial = carry_out(recording, make_plan(source, expected=source.expected), max_spend=0.025, workers=1)
    assert (len(model.requests), len(partial.pairs["none"])) == (3, 1)
    sender, _ = carry_out(recording, make_plan(source, expected=source.expected, sample=1))
    assert (len(model.requests), len(sender.used)) == (3, 2)
    plan = make_plan(source, expected=source.expected, entries=True)
    sender, _ = carry_out(recording, plan, max_spend=0.335, workers=1)  # it stops after the screening
    left, paid = estimate(plan, sender_for(recording, plan)), len(model.requests)
    assert not sender.is_finished and carry_out(recording, plan)[0].is_finished
    assert (left.calls, left.entry_calls) == (0, len(model.requests) - paid)

    assert (list(read_runs(recording)), list(recording.records("live"))) == (["live"], before)
    forget(recording, ["live"])
    assert not list(recording.root.glob("ablations/*"))


def test_a_judge_counts_where_both_orders_agree_and_is_asked_until_it_gives_a_verdict(store, source, model):
    def judge(request):
        prompt = prompt_in(request)
        first = prompt.partition("<reply-1>")[2].partition("</reply-1>")[0]
        is_fair = "Open box 0." not in prompt
        return "Hm." if is_mute else json.dumps({"better": 2 if is_fair and "key" not in first else 1})

    model.answer = lambda request: judge(request) if request.json["model"] == "judge" else planted(request)
    plan = make_plan(source, judge="judge")
    is_mute = True
    assert not carry_out(store, plan)[0].is_finished
    assert estimate(plan, sender_for(store, plan)).calls == 6
    sender, results = carry_out(store, plan)
    with ablation_report(plan, sender, results) as (report, _):
        (errors,) = (f for f in report.findings if f.code == "incomplete" and f.severity == "serious")
    assert "no verdict" in errors.evidence[-1] and "same command again" in errors.advice
    assert (report.ablation.finished, report.spending.judge_calls, len(model.requests)) == (False, 12, 20)

    is_mute = False
    sender, results = carry_out(store, plan)
    assert results.pairs["none"] == {"t0": (0.5, 0.5), "t1": (1, 0), "t8": (0, 1), "t11": (0.5, 0.5)}
    assert sender.is_finished and len(sender.used) == len(model.requests) == 26
    assert all(USELESS in prompt_in(r) for r in model.requests if r.json["model"] == "judge")


def test_with_no_scores_a_librarys_memory_gets_changes_up_to_the_cap(store, model):
    def call(number):
        memory = "\n".join(f"- {text}" for text in entries_of(number))
        messages = [
            {"role": "system", "content": f"Be brief.\nMemories:\n{memory}"},
            {"role": "user", "content": f"Open box {number}."},
        ]
        seen = Observed(libraries={"mem0": "1.0"}, recalled=tuple(entries_of(number)))
        return {"messages": messages, "observed": seen, "reply": f"It is key{number}."}

    record(store, "live", map(call, (1, 2, 3)))
    model.answer = lambda request: planted_answer(request.body.decode())
    options = "--entries", "--placebo", "--upstream", model.base_url, "--max-spend", 0.065, "--workers", 1
    report = ablate_json(store, *options, *PRICE, status=1)
    assert (report["ablation"]["finished"], len(model.requests)) == (False, 7)
    changes = report["ablation"]["answer_changes"]["none"]
    assert (changes["rate"], changes["reference_rate"], report["comparisons"]) == (1, 0, [])
    assert {entry["text"] for entry in report["entries"]} < {
        text for n in (1, 2, 3) for text in entries_of(n)
    }
    assert len(report["entries"]) == 5
    assert report["cells"][1]["toll"]["injected_usd"] > 0
    assert [report["spending"][f"{part}_calls"] for part in ("arms", "placebo", "cut_off", "spent")] == [
        4,
        2,
        1,
        7,
    ]


def test_a_run_with_no_memory_in_it_says_so(store):
    record(store, "live", [{"task": "a"}], rules=(RULES,))
    assert "1 task where no memory was found" in ablate(store, status=2).stderr
