"""A published replication of EvoMemBench, from its per-task rows."""

import pytest
from pytest import approx

from memtoll.analyzer.results.read import read_results
from memtoll.analyzer.results.storing.importer import import_outcomes
from memtoll.proxy.store import Store
from tests.support.reports import analyzer, flat, report_json

OPTIONS = ("--baseline", "a0", "--price", "0.20,1.20")
# passed, input, output, memory input, memory output, dollars
CELLS = {
    ("a0", "16k"): (19, 2_041_594, 29_979, 0, 0, 0.4443),
    ("a0", "128k"): (22, 1_952_204, 28_366, 0, 0, 0.4245),
    ("ace", "16k"): (28, 3_791_732, 216_319, 1_155_552, 183_203, 1.0179),
    ("ace", "128k"): (25, 3_493_985, 212_936, 1_142_642, 181_511, 0.9543),
    ("bm25", "16k"): (21, 1_946_011, 27_584, 0, 0, 0.4223),
    ("bm25", "128k"): (22, 1_944_198, 28_329, 0, 0, 0.4228),
}


@pytest.fixture(scope="module")
def replication(shared_data, tmp_path_factory):
    store = Store.at(tmp_path_factory.mktemp("replication"))
    for arm, budget in CELLS:
        results = read_results(shared_data / "replication" / f"{arm}_{budget}.csv")
        import_outcomes(store, results.outcomes, arm=arm, factors={"budget": budget})
    return store


def test_every_published_figure_is_computed_from_the_rows(replication):
    report = report_json(replication, *OPTIONS)
    columns = ("passed", "input_tokens", "output_tokens", "memory_input_tokens", "memory_output_tokens")
    assert {
        (cell["arm"], cell["factors"]["budget"]): (
            *(cell[key] for key in columns),
            round(cell["cost_usd"], 4),
        )
        for cell in report["cells"]
    } == CELLS
    assert [(c["rescued"], c["harmed"], round(c["p"], 4), c["verdict"]) for c in report["comparisons"]] == [
        (9, 0, 0.0039, "helps"),
        (6, 3, 0.5078, "inconclusive"),
        (4, 2, 0.6875, "inconclusive"),
        (3, 3, 1.0, "inconclusive"),
    ]
    ace = report["contrasts"][0]
    assert (ace["arm"], ace["from"], ace["to"], round(ace["p"], 3)) == ("ace", "16k", "128k", 0.146)
    assert (ace["change"], ace["baseline_change"], ace["arm_change"]) == (-0.12, 0.06, -0.06)
    shares = report["arms"][1]["memory_share"]
    assert (shares["input"], shares["cost"]) == approx((0.315, 0.455), abs=5e-4)


def test_aces_output_over_both_budgets_is_7_36_times_the_baselines(replication):
    text = flat(analyzer(replication, "report", *OPTIONS).stdout)
    assert "ace, 2 cells pooled - - - 2.27 2.13 to 2.42 1.82 7.36" in text


def test_the_bootstrap_is_within_two_points_of_the_published_one(replication):
    ace, bm25 = report_json(replication, *OPTIONS, "--interval", "bootstrap")["contrasts"]
    assert [*ace["interval"], *bm25["interval"]] == approx([-0.26, 0, -0.20, 0.10], abs=0.0201)


def test_the_answer_is_on_the_first_screen(replication):
    screen = flat("\n".join(analyzer(replication, "report", *OPTIONS).stdout.splitlines()[:36]))
    assert "Use ace budget=16k. It helps: 56.0% of 50 tasks pass, against 38.0% without memory" in screen
    assert "shrinks by 12.0 points" in screen and "rises by 3 tasks and ace falls by 3 tasks" in screen
    assert "31.5% of the input tokens and 45.5% of the dollars in the ace arm" in screen
