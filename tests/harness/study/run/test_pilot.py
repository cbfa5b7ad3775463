import math
import random

from memtoll.harness.study.plan.load import load_study
from memtoll.harness.study.run.pilot import project
from memtoll.harness.study.run.pilot_power import power_in_words
from tests.support.reports import flat, report_json
from tests.support.studies import COMMAND, Folder
from tests.support.upstream import Upstream


def test_the_projections_interval_covers_the_full_cost():
    chance, covered = random.Random(1), 0
    for _ in range(500):
        costs = [chance.lognormvariate(0, 0.4) for _ in range(50)]
        low, high = project(costs[:5], 50, 1).interval
        covered += low <= math.fsum(costs) <= high
    assert 0.91 <= covered / 500 <= 0.98


def test_nothing_is_uncertain_once_every_episode_has_run():
    assert project([1, 2, 3], 3, 1).interval == (6, 6)
    assert project([1, 2, 3], 3, 2).usd == 12
    assert project([1], 3, 1).interval is None


def test_the_interval_allows_for_expensive_tasks_that_the_pilot_did_not_meet():
    low, high = project([1] * 5, 50, 1).interval
    assert (low, high) == (50, 50 + 45 / 6)
    assert project([1] * 5, 50, 3).interval == (150, 3 * high)


def test_power_counts_the_units_that_the_report_will(tmp_path):
    def said(groups, **settings):
        (tmp_path / "kinds.csv").write_text("id,kind\n" + "".join(f"t{n},k{n % groups}\n" for n in range(60)))
        folder = Folder(tmp_path, tasks=60, attributes="kinds.csv", **settings)
        return power_in_words(load_study(folder.file), "test", shows_owners=False)

    clustered = {"analysis": {"cluster": "kind"}}
    assert said(6).startswith("With 60 tasks, the study can detect")
    assert "With 5 clusters by kind, the study cannot detect" in said(5, **clustered)
    # All six must gain, and 0.964 ** 6 is 80%.
    assert "6 clusters by kind, not 60 tasks" in said(6, **clustered) and "+96.4 points" in said(
        6, **clustered
    )


def test_a_first_task_has_nothing_to_recall_so_only_a_second_shows_an_inert_memory(tmp_path):
    inert = {"command": [word.replace("{arm}", "none") for word in COMMAND]}
    with Upstream() as upstream:
        folder = Folder(tmp_path, upstream, runner=inert, arms={"none": {}, "notes": {"carries_over": True}})
        one = flat(folder.cli("pilot", "--tasks", 1).stdout)
        plain = report_json(folder.store)
        two = flat(folder.cli("pilot", "--tasks", 2).stdout)
    assert "serious" not in one and "notes has run only first tasks" in one
    assert "memory-inert" not in [finding["code"] for finding in plain["findings"]]
    assert "serious memory-inert" in two
