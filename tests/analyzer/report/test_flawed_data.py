"""Ordinary data that would pass for a gain, though the arm is no better than its baseline."""

import numpy as np
import pytest
from msgspec.structs import replace
from pytest import approx

from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.render import render
from memtoll.analyzer.report.build import build_report
from memtoll.analyzer.report.options import ReportOptions
from memtoll.analyzer.results.direction import LOSS_COLUMN
from memtoll.harness.study.plan.schema import Gain, HarmUnder, HurtsAndHelps, Plan, SomeArmBelow
from memtoll.harness.study.verdict.claims import StudyResults, judge
from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import Outcome
from tests.support.audits import failure
from tests.support.reports import add, analyzer, flat, passes
from tests.support.tapes import record, score

HALF = "10" * 50
OUTAGES = [
    "429",
    "Error code: 503 - busy",
    "openai.RateLimitError",
    "APIConnectionError",
    "insufficient_quota",
]
OWN_ERRORS = ["out of context", "expected 429, got 7", "KeyError at line 503", "Error code: 400", "bad JSON"]


def each(prefix, scores, fields=lambda n: {}):
    """Outcomes for tasks of their own. NaN leaves no row."""
    return [
        Outcome(task=f"{prefix}{n}", score=float(value), **fields(n))
        for n, value in enumerate(scores)
        if not np.isnan(value)
    ]


def add_tiers(store):
    """Both sides pass half of the tasks at random."""
    rng = np.random.default_rng(0)
    before, after, elsewhere = rng.random((3, 200)) < 0.5
    sources = {"by_arm": after, "nearly": before ^ (np.arange(200) % 10 == 0), "elsewhere": elsewhere}

    def tiers(n):
        return {"attributes": {name: "easy" if it[n] else "hard" for name, it in sources.items()}}

    add(store, "tiers-before", each("d", before, tiers))
    add(store, "tiers-after", each("d", after, tiers))


def add_owners(store):
    """Memory rescues every task of three owners in ten, and harms every task of one."""
    before = [n // 20 == 9 for n in range(200)]
    after = [n // 20 < 3 for n in range(200)]
    designs = {
        "split": lambda n: {"owner": f"u{n // 20}", "attributes": {"part": f"p{n // 2}"}},
        "first": lambda n: {"owner": None if n % 20 else f"u{n}"},
        "copied": lambda n: {"detail": {"asked": {"question": f"q{n // 20}"}}},
        "asked-of-each": lambda n: {"owner": f"u{n // 20}", "detail": {"asked": {"question": f"q{n % 20}"}}},
    }
    for name, fields in designs.items():
        add(store, f"{name}-before", each(name, before, fields))
        add(store, f"{name}-after", each(name, after, fields))


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = Store.at(tmp_path_factory.mktemp("flawed"))
    add(store, "none", passes(HALF))
    # Trial 1 is the baseline's, less 20 of its failures, whose trial 2 passed.
    trials = ["1." * 20 + "10" * 30, "01" * 50, "1." * 10 + "10" * 40]
    add(store, "gaps", [it for n, pattern in enumerate(trials, 1) for it in passes(pattern, n)])
    for n, pattern in enumerate(trials):
        score(store, f"file-{n}", "unnumbered", passes(pattern))
    add(store, "same", passes(HALF))
    for arm, errors in (("outage", OUTAGES), ("own-errors", OWN_ERRORS)):
        failed = [replace(it, error=errors[n % 5]) for n, it in enumerate(passes("0" * 25))]
        add(store, arm, failed + passes("." * 25 + HALF[25:]))
    refused = [{"task": task, "prompt": task, **failure(429)} for task in ("t2", "t4")]
    record(store, "refused", [*refused, {"task": "t4", "prompt": "t4"}], arm="refused")
    add(store, "refused", passes(HALF))
    add(store, "crashes", passes("?" * 25, error="out of context") + passes("." * 25 + HALF[25:]))
    add(store, "lucky", passes("11" * 6 + "10" * 44))
    add(store, "unlucky", passes("00" * 6 + "10" * 44))
    add(store, "all", each("g", [1] * 120))
    add(store, "grouped", each("g", [1] * 80, lambda n: {"attributes": {"group": "trap"}}))
    in_category = lambda n: {"attributes": {"category": "abc"[n // 20]}}  # noqa: E731
    add(store, "whole", each("c", [1] * 20 + [1, 0] * 10 + [0] * 20, in_category))
    add(store, "part", each("c", [1] * 20 + [1, 0] * 5 + [1], in_category))
    for arm, rate in (("truthful", 0.1), ("lying", 0.6)):
        add(store, arm, each("h", [rate] * 50, lambda n: {"detail": {LOSS_COLUMN: "hallucination_rate"}}))
    add_tiers(store)
    add_owners(store)
    return store


@pytest.fixture(scope="module")
def report(store):
    with connect(store) as db:
        yield lambda baseline, *arms, **options: build_report(
            db, ReportOptions(baseline=baseline, arms=arms, **options)
        )


def judged(report, claim):
    return judge(claim, StudyResults(Plan(name="s", baseline=report.baseline), (), report, ()))


def serious(report):
    return [finding.code for finding in report.findings if finding.severity == "serious"]


@pytest.mark.parametrize("arm", ["gaps", "unnumbered"])
def test_a_later_trial_does_not_stand_in_for_an_absent_one(report, arm):
    found = report("none", arm)
    [c] = found.comparisons
    assert (c.gain, c.tasks, c.if_missing.scores, c.verdict) == (0, 80, 20, "inconclusive")
    assert (len(c.only_in_baseline), c.only_in_arm) == (20, ())
    text = flat(render(found, "markdown"))
    assert "on the tasks and trials that both have" in text and "errors-fail" not in text


def test_a_task_whose_group_was_lost_with_its_row_may_have_been_harmed(report):
    result = judged(report("all", "grouped", by=("group",)), HarmUnder(arm="grouped", rate=0.1, group="trap"))
    assert (result.evidence[0].status, result.status) == ("SUPPORTED", "DIRECTION_ONLY")
    assert "missing scores" in result.remark and "errors-fail" not in result.remark


def test_tiers_that_follow_either_side_are_said_beside_the_claim(report):
    def claim(by, hurts, helps):
        found = report("tiers-before", "tiers-after", by=(by,))
        return judged(found, HurtsAndHelps(arm="tiers-after", by=by, hurts=hurts, helps=helps))

    by_arm = claim("by_arm", "hard", "easy")
    assert by_arm.status == "DIRECTION_ONLY" and "follow the outcomes of tiers-after" in by_arm.remark
    assert "closely follow the outcomes of tiers-before" in claim("nearly", "easy", "hard").remark
    assert report("tiers-before", "tiers-after", by=("elsewhere",)).findings == ()


def test_a_claim_has_the_same_adjusted_p_as_the_report(report):
    found = report("none", "lucky", "unlucky", "same")
    for claim in (Gain(arm="lucky"), SomeArmBelow(arms=("unlucky",))):
        result = judged(found, claim)
        assert (result.status, result.evidence[0].p) == ("DIRECTION_ONLY", approx(3 * 2 / 2**6))
        assert "`primary`" in result.remark
    named = report("none", "lucky", "unlucky", "same", primary=CellKey("lucky", {}))
    assert (named.comparisons[0].verdict, judged(named, Gain(arm="lucky")).status) == ("helps", "SUPPORTED")


def test_a_score_named_as_a_loss_needs_its_direction(report, store):
    found = report("truthful", "lying")
    assert (serious(found), judged(found, Gain(arm="lying")).status) == (
        ["score-direction"],
        "DIRECTION_ONLY",
    )
    assert serious(report("truthful", "lying", lower_is_better=False)) == []
    found = report("truthful", "lying", lower_is_better=True, pass_mark=0.1)
    [c] = found.comparisons
    assert (c.gain, c.verdict, c.harmed, found.findings) == (approx(-0.5), "harms", 50, ())
    statement = judged(found, HarmUnder(arm="lying", rate=0.05)).statement
    assert statement == "the mean loss with lying is under 5 points"
    runs = ("--run", "truthful", "--run", "lying")
    arguments = (*runs, "--baseline", "truthful", "--strict", "--lower-is-better")
    assert "reversed score 40.0% against 90.0%" in flat(analyzer(store, "report", *arguments).stdout)


def test_identical_scores_have_the_same_mean_over_categories(report):
    means = [it.mean for it in report("whole", "part", by=("category",)).rates_by]
    assert means == approx([(1 + 6 / 11) / 2] * 2)


@pytest.mark.parametrize("errors_fail", [False, True])
def test_an_outage_is_missing_scores_and_no_failure(report, errors_fail):
    found = report("outage", "same", errors_fail=errors_fail)
    [c] = found.comparisons
    assert (c.gain, c.if_missing.scores, c.verdict) == (0, 25, "inconclusive")
    assert (serious(found), judged(found, Gain(arm="same")).status) == (["missing-scores"], "NOT_SUPPORTED")
    assert "outage" in [caveat.code for caveat in c.caveats]
    assert "errors-fail" not in render(found, "markdown")


def test_a_failure_is_missing_if_its_last_recorded_call_met_an_outage(report):
    assert report("refused", "same").comparisons[0].only_in_arm == ("t2",)


def test_the_agents_own_errors_keep_their_scores(report):
    [c] = report("own-errors", "same").comparisons
    assert (c.gain, c.if_missing) == (approx(0.13), None)


def test_errors_that_were_declared_failures_are_not_said_to_be_left_out(report):
    found = report("crashes", "same", errors_fail=True)
    assert [finding.message for finding in found.findings] == ["25 episodes ended in an error."]


@pytest.mark.parametrize(
    ("name", "cluster", "code"),
    [
        ("split", "part", "split-owners"),
        ("first", None, "owners-missing"),
        ("copied", None, "repeated-tasks"),
    ],
)
def test_a_gain_over_units_that_are_not_independent_is_held_back(report, name, cluster, code):
    found = report(f"{name}-before", f"{name}-after", cluster=cluster)
    assert (serious(found), found.settings.cluster) == ([code], cluster)
    assert judged(found, Gain(arm=f"{name}-after")).status == "DIRECTION_ONLY"


def test_one_question_put_to_each_owner_is_no_repeat(report):
    assert report("asked-of-each-before", "asked-of-each-after").findings == ()
