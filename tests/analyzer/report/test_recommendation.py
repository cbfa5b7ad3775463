"""The rule, the screen and the gates, on planted outcomes and costs whose right answer can be read off."""

import functools
import sys

import pytest
from msgspec.structs import replace

from memtoll.analyzer.commands.printing import is_brief
from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.render import render
from memtoll.analyzer.render.brief import render_screen
from memtoll.analyzer.report.build import build_report
from memtoll.analyzer.report.gates import over_cost_ratio, under_success
from memtoll.analyzer.report.options import ReportOptions
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import Outcome, TokenColumns
from tests.support.reports import add, analyzer, flat

# Each cell passes its first so many of 60 tasks, at so many tokens each. A million tokens cost a dollar.
CELLS = {
    "none": (10, 1000),
    "best": (50, 9000),
    "close": (48, 3000),
    "short": (40, 1100),  # loses 10 tasks to the best, all of them in one topic
    "idle": (11, 500),
    "worse": (0, 1000),
    "unpriced": (49, None),
    "lean": (48, 400),
    "gappy": (42, 1100),  # loses 8 to the best, but lacks 4 scores that could be wins
    "half": (36, 1100),  # has run only the first 36, on which it equals the best
    "nearly": (48, 2000),  # lacks one score, which could not change that it is close
    "frugal": (38, 1050),
    "plain size=1": (10, 1000),
    "plain size=2": (48, 2000),
    "sized size=1": (30, 1500),
    "sized size=2": (60, 4000),
}
SCORED = {"gappy": 56, "half": 36, "nearly": 59}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = Store.at(tmp_path_factory.mktemp("recommendation"))
    for label, (passed, tokens) in CELLS.items():
        outcomes = [
            Outcome(
                task=f"t{n}",
                score=None if n >= SCORED.get(label, 60) else float(n < passed),
                tokens=tokens and TokenColumns(task_input=tokens, task_output=0),
                attributes={"topic": "lost" if 40 <= n < 50 else f"k{n % 10}"},
            )
            for n in range(60)
        ]
        add(store, label, outcomes)
    return store


@pytest.fixture(scope="module")
def report(store):
    with connect(store, prices=Prices.from_options("1,1", None)) as db:

        @functools.cache
        def build(*arms, baseline="none", cluster="task", **options):
            return build_report(db, ReportOptions(baseline=baseline, arms=arms, cluster=cluster, **options))

        yield build


FIELD = ("best", "close", "short", "idle", "worse", "unpriced")


def test_the_cheapest_arm_that_helps_and_is_not_shown_to_fall_short_is_recommended(report):
    found = report(*FIELD)
    assert (found.recommendation.arm, found.recommendation.factors) == ("close", {})
    assert found.answer == f"Use close. {found.recommendation.reason}"
    assert "80.0% of 60 tasks pass, against 16.7% without memory" in found.answer
    assert (
        "adds $2.00 per 1,000 tasks" in found.answer
        and "told apart from the best, best, and costs less" in found.answer
    )
    assert "Main weakness: The cost of unpriced is unknown" in found.answer
    for form in ("text", "markdown", "json"):
        assert "Use close. It helps" in flat(render(found, form))[:800]


def test_a_shortfall_is_judged_by_the_reports_own_unit(report):
    assert report("best", "short", cluster="topic").recommendation.arm == "short"


def test_no_arm_is_chosen_over_the_best_by_lacking_scores(report):
    assert report("best", "gappy").recommendation.arm == "best"
    found = report("best", "half")
    assert found.recommendation.arm == "best" and "shown to beat" not in found.answer
    assert "Main weakness: Missing scores rule out half" in found.answer
    assert "Main weakness: It may be worse than half" in report("frugal", "half").answer


def test_the_bound_on_a_shortfall_counts_missing_scores(report):
    found = report("best", "nearly")
    assert found.recommendation.arm == "nearly" and "worse than best, given 1 missing score." in found.answer


def test_another_arms_missing_scores_are_not_the_main_weakness(report):
    assert report("close", "gappy", controls=("gappy",)).answer == report("close").answer


def test_a_memory_can_save_money_and_a_control_is_never_recommended(report):
    assert "saves $0.60 per 1,000 tasks" in report("lean", "close").answer
    assert report("lean", "close", controls=("lean",)).recommendation.arm == "close"


def test_cells_with_different_baselines_are_ranked_by_their_own_scores(report):
    found = report("sized", baseline="plain")
    assert found.recommendation.label == "sized size=2" and "adds $2.00" in found.answer
    assert "It is better" in found.answer and "against 80.0% for plain size=2" in found.answer


def test_where_lower_is_better_the_lowest_score_wins(report):
    found = report("best", "worse", lower_is_better=True)
    assert found.recommendation.arm == "worse"


def test_without_a_gain_nothing_is_recommended_however_cheap(report):
    found = report("idle", "worse")
    assert found.recommendation is None and found.answer.startswith("No memory is shown to help.")
    assert "A loss is shown for worse. The data cannot tell whether the closest, idle, helps" in found.answer
    assert "saves $0.50" in found.answer


def test_a_serious_finding_withholds_the_recommendation(report):
    doubted = report.__wrapped__("best", "close", carries_over={"close": "*"})
    assert doubted.comparisons[0].verdict == "helps"
    assert doubted.recommendation is None and "serious problem (carry-over)" in doubted.answer


@pytest.mark.parametrize(("arms", "levels", "name"), [(16, 4, "arm"), (60, 1, "arm"), (9, 1, "記憶" * 300)])
def test_any_number_of_arms_fits_a_screen_that_says_what_it_left_out(report, arms, levels, name):
    small = report(*FIELD)
    keys = [{"arm": f"{name}{n}", "factors": {"k": str(k)}} for n in range(arms) for k in range(levels)]
    large = replace(
        small,
        stand_in=True,
        notes=("A long note. " * 12,) * 3,
        comparisons=tuple(replace(small.comparisons[0], **key) for key in keys),
        cells=(small.cells[0], *(replace(small.cells[1], **key) for key in keys)),
        arms=(small.arms[0], *(replace(small.arms[1], arm=f"{name}{n}") for n in range(arms))),
    )
    lines = render_screen(large, "More.").splitlines()
    assert len(lines) <= 25 and max(map(len, lines)) <= 80 and "STAND-IN" in lines[1]
    if name == "arm":
        listed = [line.split()[0] for line in lines if line.startswith("arm") and " k=" in line]
        assert len(set(listed)) == len(listed) and f"Left out: {arms - len(listed)} more arms" in flat(
            str(lines)
        )


def test_only_text_on_a_terminal_is_brief_unasked(monkeypatch, tmp_path):
    assert not is_brief(False, False) and is_brief(True, False, "markdown", tmp_path / "a.md")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert is_brief(False, False) and not is_brief(False, True)
    assert not is_brief(False, False, "text", tmp_path / "a.txt") and not is_brief(False, False, "markdown")


def test_the_gates_pass_at_their_limits_and_fail_on_what_is_unknown(report):
    field, gappy = report(*FIELD), report("best", "gappy")
    assert [line.split()[0] for line in over_cost_ratio(field, 3)] == ["best", "unpriced"]
    assert [line.split()[0] for line in under_success(field, 0.8)] == ["idle", "short", "worse"]
    assert list(under_success(gappy, 0.72)) == ["gappy has 4 missing scores, which could put it at 70.0%"]
    assert not list(under_success(gappy, 0.7))


def test_a_failed_gate_exits_with_1_after_the_answer_and_a_bad_limit_with_2(store):
    limits = "--max-cost-ratio", 5, "--min-success", 0.9
    result = analyzer(store, "report", "--arm", "best", "--arm", "close", "--brief", *limits, status=1)
    assert "Use best." in result.stdout and "Audit" not in result.stdout  # no price, so the highest score
    assert "best has no cost ratio" in result.stderr and "close scores 80.0%" in result.stderr
    for flag, value in [("--min-success", 80), ("--min-success", "nan"), ("--max-cost-ratio", 0)]:
        assert flag in analyzer(store, "report", flag, value, status=2).stderr
    assert "Give one" in analyzer(store, "report", "--brief", "--full", status=2).stderr
