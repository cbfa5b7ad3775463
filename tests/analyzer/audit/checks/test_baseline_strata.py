import numpy as np

from memtoll.proxy.store.records import Outcome
from tests.support.audits import add, checker

TASKS = [f"t{n:02}" for n in range(24)]
FIRST = {task: n % 2 for n, task in enumerate(TASKS)}
SECOND = {task: int(n % 3 == 0) for n, task in enumerate(TASKS)}


def tiers(tier_of):
    return {"difficulty": {task: tier_of(n, task) for n, task in enumerate(TASKS)}}


BY_FIRST = tiers(lambda n, task: "easy" if FIRST[task] else "hard")

WIDE = [f"w{n:03}" for n in range(120)]
CATEGORIES = {task: f"k{n % 4}" for n, task in enumerate(WIDE)}
SEEDS = range(12)


def baseline(seed):
    """The categories differ in difficulty."""
    luck = np.random.default_rng(seed).random(len(WIDE))
    return {task: int(luck[n] < 0.2 + 0.2 * (n % 4)) for n, task in enumerate(WIDE)}


def fill(store):
    for seed in SEEDS:
        add(store, f"seed-{seed}", (), baseline(seed))
    add(store, "arm", (), FIRST)
    add(store, "once", (), FIRST)
    add(store, "held-out", (), SECOND)
    trials = [Outcome(task=t, trial=n, score=s[t]) for n, s in enumerate((FIRST, SECOND), 1) for t in TASKS]
    add(store, "twice", (), trials)
    add(store, "clustered", (), {task: int(n % 3 < 1 + n // 12) for n, task in enumerate(TASKS)})
    add(store, "tiny", (), {task: FIRST[task] for task in TASKS[:4]})


check = checker("baseline-strata", fill)


def test_tiers_made_from_the_baselines_outcomes_are_serious_and_held_out_trials_are_offered(check):
    [finding] = check("once", "arm", tiers=BY_FIRST).findings
    assert finding.severity == "serious"
    assert finding.evidence == ("once: scores 0 on all 12 tasks in hard and 1 on all 12 tasks in easy",)
    assert "--tier-trials" in finding.advice


def test_tiers_made_from_one_trial_or_from_the_mean_are_found(check):
    assert "twice, trial 1: scores 0" in check("twice", "arm", tiers=BY_FIRST).text
    by_mean = tiers(lambda n, task: ["hard", "medium", "easy"][FIRST[task] + SECOND[task]])
    assert "0.5 on all 12 tasks in medium" in check("twice", "arm", tiers=by_mean).text


def test_tiers_made_from_the_means_of_clusters_are_found(check):
    clusters = {task: f"context-{n // 3}" for n, task in enumerate(TASKS)}
    halves = tiers(lambda n, task: "easy" if n >= 12 else "hard")
    assert (
        "0.667 on all 4 clusters in easy" in check("clustered", "arm", tiers=halves, clusters=clusters).text
    )


def test_tiers_from_elsewhere_pass(check):
    assert check("held-out", "clustered", tiers=BY_FIRST).passed
    nearly = tiers(lambda n, task: "easy" if FIRST[task] or n < 3 else "hard")
    assert check("once", "arm", tiers=nearly).passed


def test_tiers_made_from_the_arms_outcomes_are_serious_too(check):
    assert check("held-out", "arm", tiers=BY_FIRST).severities == ["serious"]
    assert check("held-out", "arm", tiers=BY_FIRST, first_edition=True).passed


def test_a_match_on_a_handful_of_tasks_may_be_chance(check):
    assert check("tiny", "arm", tiers=BY_FIRST).passed


def test_it_cannot_run_without_tiers(check):
    assert check("once", "arm").not_run == ["the tasks are not split by an attribute"]


def test_tiers_cut_from_the_baselines_scores_within_each_category_are_found(check):
    def thirds(seed, order):
        ranked = sorted(WIDE, key=lambda task: (CATEGORIES[task], order(task)))
        cut = {task: ("hard", "medium", "easy")[n % 30 // 10] for n, task in enumerate(ranked)}
        return check(f"seed-{seed}", "arm", tiers={"tier": cut}, groupings={"category": CATEGORIES})

    for seed in SEEDS:
        assert "within each category" in thirds(seed, baseline(seed).get).text
    assert thirds(0, baseline(1).get).passed  # tiers from another run
