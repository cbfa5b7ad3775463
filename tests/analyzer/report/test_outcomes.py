import pytest
from pytest import approx

from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.render import render
from memtoll.analyzer.report.build import build_report
from memtoll.analyzer.report.data.attributes import read_side_table
from memtoll.analyzer.report.options import ReportOptions, SideTable
from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import Outcome
from tests.support.reports import add, flat, labelled, passes


def described(pattern, **fields):
    """Three tasks share each context."""
    return [
        Outcome(
            task=f"t{n + 1}", score=float(mark), attributes={"context_id": f"c{n // 3}", "set": "A"}, **fields
        )
        for n, mark in enumerate(pattern)
    ]


def graded(*values):
    return [Outcome(task=f"t{n}", score=0, metrics={"progress": v}) for n, v in enumerate(values, 1)]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Report on a baseline and some arms."""
    store = Store.at(tmp_path_factory.mktemp("outcomes"))
    add(store, "no-memory", described("000000001111"))
    add(store, "good", described("111111111111"))
    add(store, "fair", described("111111001111"))
    add(store, "bad", passes("000000000000"))
    add(store, "ragged", [*passes("1?.1....0...1"), Outcome(task="t10", score=0, error="timeout")])
    add(store, "stranger", [Outcome(task="other", score=1)])
    for budget, base, arm in [("128k", "1110", "1100"), ("16000", "1000", "1111"), ("32k", "1100", "111.")]:
        add(store, f"short budget={budget}", passes(base))
        add(store, f"ranked budget={budget} k=3", passes(arm))
    add(store, "ranked budget=1m k=3", passes("1111"))
    add(store, "twice", passes("1100", 1) + passes("1010", 2))
    add(store, "thrice", passes("1011", 1) + passes("1001", 2) + passes("11..", 3))
    add(store, "partly", graded(2, 4, 10))
    add(store, "mostly", graded(10, 9, 8))
    with connect(store) as db:
        yield lambda baseline, *arms, **options: build_report(
            db, ReportOptions(baseline=baseline, arms=arms, **options)
        )


@pytest.fixture(scope="module")
def five_arms(report):
    return report(None, "good", "fair", "bad", "ragged", "stranger")


def test_a_conventional_name_makes_the_baseline_and_the_report_says_so(five_arms):
    assert (five_arms.baseline, five_arms.baseline_choice) == ("no-memory", "name")
    assert "no-memory is the baseline because of its name" in flat(render(five_arms))


def test_the_holm_adjusted_p_decides_the_verdict(five_arms):
    good, fair = (labelled(five_arms.comparisons)[arm] for arm in ("good", "fair"))
    assert (good.p, good.p_adjusted, good.verdict) == (2 / 2**8, 4 * 2 / 2**8, "helps")
    assert (fair.p, fair.p_adjusted, fair.verdict) == (2 / 2**6, 3 * 2 / 2**6, "inconclusive")
    assert good.outlook is None and fair.outlook.tasks_needed > 12 and fair.outlook.detectable_gain > 0.5
    assert "but adjusted p = 0.0938" in flat(render(five_arms))


def test_a_primary_comparison_stands_unadjusted_and_a_margin_allows_equivalence(report):
    bad, fair, good = report(
        "no-memory", "good", "fair", "bad", primary=CellKey("fair"), margin=0.7
    ).comparisons
    assert (fair.primary, fair.p_adjusted, fair.verdict) == (True, fair.p, "helps")
    assert good.p_adjusted == 2 * good.p
    assert bad.verdict == "equivalent"


def test_errored_and_missing_tasks_are_shown_and_never_failed(five_arms):
    cell, comparison = labelled(five_arms.cells)["ragged"], labelled(five_arms.comparisons)["ragged"]
    assert (cell.tasks, cell.success_rate, cell.errored_episodes, cell.missing_episodes) == (5, 0.6, 1, 1)
    assert (comparison.rescued_tasks, comparison.harmed_tasks) == (("t1", "t4"), ("t9", "t10"))
    assert comparison.only_in_arm == ("t13",)
    assert comparison.only_in_baseline == ("t2", "t3", "t5", "t6", "t7", "t8", "t11", "t12")
    assert "- errored: t10 - no score: t2" in flat(render(five_arms))


def test_arms_with_no_task_in_common_have_no_gain(five_arms):
    stranger = labelled(five_arms.comparisons)["stranger"]
    assert (stranger.tasks, stranger.gain, stranger.p, stranger.verdict) == (0, None, None, "inconclusive")


def test_gains_pair_on_the_baselines_factors_and_change_along_them_in_numeric_order(report):
    result = report("short", "ranked")
    assert [(c.factors["budget"], c.gain) for c in result.comparisons] == [
        ("16000", 0.75),
        ("32k", approx(1 / 3)),
        ("128k", -0.25),
    ]
    assert result.uncompared == (CellKey("ranked", {"budget": "1m", "k": "3"}),)
    assert [(c.from_value, c.to_value, c.tasks) for c in result.contrasts] == [
        ("16000", "32k", 3),
        ("16000", "128k", 4),
        ("32k", "128k", 3),
    ]
    whole = result.contrasts[1]
    assert (whole.change, whole.baseline_change, whole.arm_change, whole.p) == (-1, 0.5, -0.5, 0.25)
    assert [len(level.below_baseline) for level in result.levels] == [0, 0, 1]


def test_a_factor_filter_keeps_only_its_values(report):
    result = report("short", "ranked", factors={"budget": ("32k",)})
    assert [cell.label for cell in result.cells] == ["short budget=32k", "ranked budget=32k k=3"]


def test_unequal_trials_are_averaged_within_each_task(report):
    result = report("twice", "thrice")
    cell, (comparison,) = result.cells[1], result.comparisons
    assert (cell.tasks, cell.min_trials, cell.trials, cell.episodes) == (4, 2, 3, 10)
    assert cell.success_rate == approx((1 + 1 / 3 + 1 / 2 + 1) / 4)
    assert cell.pass_hat_k == approx({"1": cell.success_rate, "2": 0.5, "3": 0.5})
    assert (comparison.tasks, comparison.method) == (4, "adjusted-wald")
    assert (comparison.rescued_tasks, comparison.harmed_tasks) == (("t4",), ("t2",))


def test_tiers_come_from_trials_that_the_comparison_leaves_out(report):
    result = report("twice", "thrice", tier_trials=(1,))
    assert [cell.episodes for cell in result.cells] == [4, 6]
    assert [(s.value, s.baseline_rate, s.arm_rate) for s in result.strata] == [
        ("easy", 0.5, 0.5),  # the arm's third trial has no partner
        ("hard", 0.5, 0.5),
    ]


def test_a_graded_metric_is_a_fraction_of_its_declared_range(report):
    (comparison,) = report(
        "partly", "mostly", metric="Progress", score_range=(0, 10), pass_mark=9
    ).comparisons
    assert (comparison.gain, comparison.p) == approx((11 / 30, 0.5))
    assert (comparison.rescued_tasks, comparison.harmed_tasks) == (("t1", "t2"), ("t3",))


def test_a_side_file_joins_on_an_attribute_and_clusters_are_the_unit(report, tmp_path):
    file = tmp_path / "tiers.csv"
    file.write_text("sample,set,Context ID,difficulty\nt1,A,c0,Hard\nt2,A,c1,Hard\nt3,A,c3,Easy\n")
    result = report(
        None, "good", by=("difficulty",), side_tables=(read_side_table(file),), cluster="context_id"
    )
    assert [(s.value, s.tasks, s.rescued) for s in result.strata] == [
        ("Easy", 3, 0),
        ("Hard", 6, 6),
        (None, 3, 2),
    ]
    (comparison,) = result.comparisons
    assert (comparison.units, comparison.p, comparison.verdict) == (4, 0.25, "inconclusive")


def test_a_single_cluster_is_descriptive_only(report):
    result = report(None, "good", cluster="set")
    (comparison,) = result.comparisons
    assert (comparison.gain, comparison.interval, comparison.p_adjusted) == (approx(2 / 3), None, None)
    assert result.cells[0].interval is None and "descriptive only" in flat(render(result))


def test_an_unfinished_study_gets_a_report_without_its_baseline(report):
    result = report("not-run", "good", partial=True, by=("later",))
    assert result.uncompared == (CellKey("good"),) and "has not been run" in render(result)


@pytest.mark.parametrize(
    ("arms", "options", "message"),
    [
        (("no-memroy",), {}, "No arm is called 'no-memroy'. Did you mean 'no-memory'"),
        (("short",), {"factors": {"budget": ("8k",)}}, "Choose from: '16000', '32k', '128k', '1m'"),
        (("partly", "mostly"), {"metric": "progress"}, "progress 10, outside the range 0 to 1. Declare"),
        (("partly", "mostly"), {"metric": "progres"}, "Did you mean 'progress'"),
        ((None, "good"), {"by": ("context",)}, "Did you mean 'context_id'"),
        ((None, "stranger"), {"cluster": "set"}, "missing for 'other'"),
        (("twice", "thrice"), {"tier_trials": (1, 2)}, "Every trial of twice is held out"),
        (
            (None, "good"),
            {"by": ("x",), "side_tables": (SideTable("f.csv", ("id", "x"), ({"id": "9", "x": "a"},)),)},
            "No row of f.csv belongs to a task",
        ),
        ((None,), {"margin": 5}, "For 5 points, give 0.05"),
    ],
)
def test_a_bad_option_names_its_cause_and_the_next_step(report, arms, options, message):
    with pytest.raises(InputError, match=message):
        report(*arms, **options)
