"""What weakens a verdict: a plain report, a study's claims and the gates for CI must agree on it."""

import csv
import json
from collections import Counter

import pytest
from pytest import approx

from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.render import render
from memtoll.analyzer.report.build import build_report
from memtoll.analyzer.report.options import ReportOptions
from memtoll.harness.study.plan.schema import Gain, HarmUnder, Plan
from memtoll.harness.study.verdict.claims import StudyResults, judge
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import Outcome
from tests.support.reports import add, analyzer, flat, passes
from tests.support.tapes import record


def grouped(prefix, owners, rescued, attribute=None):
    """Owners of 20 tasks each, who pass 8 and `rescued` more. The categories hold 5 and 15 of them."""
    return [
        Outcome(
            task=f"{prefix}{owner}-{n}",
            score=float(n < 8 + rescued),
            owner=None if attribute else f"u{owner}",
            attributes={"category": "a" if n < 5 else "b"} | ({attribute: f"u{owner}"} if attribute else {}),
        )
        for owner in range(owners)
        for n in range(20)
    ]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = Store.at(tmp_path_factory.mktemp("verdicts"))
    add(store, "none", passes("1" * 120 + "0" * 80))
    crashes = passes("." * 70 + "?" * 50, error="out of context")
    add(store, "crashing", passes("1" * 70 + "." * 50 + "1" * 12 + "0" * 68) + crashes)
    add(store, "clear", passes("??" + "1" * 158 + "0" * 40))
    add(store, "retried", passes("1" * 120 + "0" * 80, 1) + passes("." * 120 + "10" * 40, 2))
    add(store, "steady", passes("1" * 100, 1) + passes("1" * 90 + "0" * 10, 2))
    add(store, "flaky", passes("10" * 50, 1) + passes("01" * 45 + "00" * 5, 2))
    for arm, score in (("high", 0.9), ("low", 0.3), ("higher", 0.91)):
        add(store, arm, [Outcome(task=f"t{n}", score=score) for n in range(100)])
    for name, owners, attribute in (("ten", 10, None), ("three", 3, None), ("named", 10, "conversation_id")):
        add(store, f"{name}-before", grouped(name, owners, 0, attribute))
        add(store, f"{name}-after", grouped(name, owners, 4, attribute))
    record(store, "midway", [], labels={"episodes": "400"})
    add(store, "midway", passes("1" * 200))
    return store


@pytest.fixture(scope="module")
def report(store):
    with connect(store) as db:
        yield lambda baseline, arm, **options: build_report(
            db, ReportOptions(baseline=baseline, arms=(arm,), **options)
        )


def status(report, claim):
    return judge(claim, StudyResults(Plan(name="s", baseline=report.baseline), (), report, ())).status


def codes(report):
    return [caveat.code for caveat in report.comparisons[0].caveats]


def opening(report):
    return flat(render(report, "markdown").partition("## Answer")[2].partition("\n## Success")[0])


def test_a_gain_that_rests_on_missing_scores_is_no_verdict_anywhere(report, store):
    found = report("none", "crashing")
    [c] = found.comparisons
    assert (c.gain, c.verdict, c.if_missing.lowest.estimate) == (approx(0.08), "inconclusive", approx(-0.19))
    assert "depends on 50 missing scores" in opening(found) and "--errors-fail" in opening(found)
    assert status(found, Gain(arm="crashing")) == "DIRECTION_ONLY"
    assert status(found, HarmUnder(arm="crashing", rate=0.05)) == "DIRECTION_ONLY"
    assert "missing-scores" in analyzer(store, "report", "--arm", "crashing", "--strict", status=1).stderr


def test_errors_can_be_declared_failures(report):
    [c] = report("none", "crashing", errors_fail=True).comparisons
    assert (c.gain, c.verdict, c.if_missing) == (approx(-0.19), "harms", None)


def test_a_clear_gain_survives_two_missing_scores(report):
    found = report("none", "clear")
    assert (found.comparisons[0].verdict, codes(found)) == ("helps", [])
    assert status(found, Gain(arm="clear")) == "SUPPORTED"
    assert "serious" not in {finding.severity for finding in found.findings}


def test_running_only_the_failures_again_gains_nothing(report):
    found = report("none", "retried")
    assert (found.comparisons[0].gain, codes(found)) == (0, ["uneven-trials"])


def test_a_fall_in_score_is_harm_though_no_task_stops_passing(report):
    graded, trials = report("high", "low"), report("steady", "flaky")
    assert graded.comparisons[0].harm.rate == approx(0.6) and "lower on 100" in opening(graded)
    assert status(graded, HarmUnder(arm="low", rate=0.05)) == "NOT_SUPPORTED"
    assert status(trials, HarmUnder(arm="flaky", rate=0.2)) == "NOT_SUPPORTED"
    assert "the baseline loses 5.0% of tasks" in opening(trials)


def test_outside_passes_and_failures_the_interval_must_exclude_zero_too(report):
    found = report("high", "higher")
    assert found.comparisons[0].p < 1e-9
    assert (found.comparisons[0].verdict, codes(found)) == ("inconclusive", ["wide-interval"])
    assert status(found, Gain(arm="higher")) == "DIRECTION_ONLY"


def test_the_owner_is_the_unit_from_six_owners(report):
    found = report("ten-before", "ten-after")
    [c] = found.comparisons
    assert (c.units, c.method, c.verdict, c.caveats, found.findings) == (10, "cr2", "helps", (), ())
    assert c.worst_case_interval[0] < c.interval[0]
    assert report("ten-before", "ten-after", cluster="task").comparisons[0].units == 200
    few = report("three-before", "three-after")
    assert few.comparisons[0].units == 60 and "holds for these 3 owners only" in opening(few)


def test_an_attribute_that_looks_like_a_cluster_is_pointed_out_until_a_unit_is_chosen(report):
    assert "--cluster conversation_id" in flat(render(report("named-before", "named-after"), "text"))
    for cluster in ("task", "conversation_id"):
        assert codes(report("named-before", "named-after", cluster=cluster)) == []


def test_a_cluster_counts_only_if_memory_is_emptied_at_its_edges(report):
    for carries, verdict, claim in (
        ("*", "inconclusive", "DIRECTION_ONLY"),
        ("conversation_id", "helps", "SUPPORTED"),
    ):
        options = {"cluster": "conversation_id", "carries_over": {"named-after": carries}}
        found = report("named-before", "named-after", **options)
        assert (found.comparisons[0].verdict, status(found, Gain(arm="named-after"))) == (verdict, claim)


def test_a_verdict_on_an_unfinished_run_is_provisional(report):
    assert "This is provisional" in opening(report("none", "midway"))


def test_against_another_memory_an_arm_is_better_or_worse(report):
    text = opening(report("ten-after", "ten-before"))
    assert "Keep ten-after. ten-before is worse:" in text and "harms" not in text


def test_each_cell_has_its_own_rate_by_category_and_the_mean_over_them(report):
    found = report("ten-before", "ten-after", by=("category",))
    assert [it.mean for it in found.rates_by] == approx([(1 + 3 / 15) / 2, (1 + 7 / 15) / 2])
    assert "| ten-after | 100.0% | 46.7% | 73.3% |" in render(found, "markdown")


def locomo_rows(path):
    """Publishers name and order the conversations differently, so a question is known by its text."""
    seen = Counter()
    for conversation, rows in json.loads(path.read_text()).items():
        for row in rows:
            seen[row["question"]] += 1
            score = row["llm_score"] if "llm_score" in row else row["grade"]
            yield f"{row['question']} {seen[row['question']]}", conversation, int(score)


def test_the_intervals_on_published_locomo_results_match_the_reference(shared_data, tmp_path):
    store, folder = Store.at(tmp_path / "store"), shared_data / "locomo"
    conversations = {task: conversation for task, conversation, _ in locomo_rows(folder / "full.json")}
    for arm in ("full", "mem0", "langmem", "rag"):
        with (tmp_path / "results.csv").open("w", newline="") as file:
            rows = (
                (task, conversations[task], score) for task, _, score in locomo_rows(folder / f"{arm}.json")
            )
            csv.writer(file).writerows([("task", "owner", "success"), *rows])
        analyzer(store, "import", tmp_path / "results.csv", "--arm", arm, "--owner-column", "owner")
    with connect(store) as db:
        found = build_report(db, ReportOptions(baseline="full"))
    assert {c.arm: (c.rescued, c.harmed, *c.interval) for c in found.comparisons} == {
        "mem0": approx((68, 461, -0.3162, -0.1942), abs=1e-4),
        "langmem": approx((80, 233, -0.1406, -0.0581), abs=1e-4),
        "rag": approx((39, 599, -0.4041, -0.3232), abs=1e-4),
    }
    assert "Keep full. Every other arm scores lower." in opening(found)
