import math
import random

from memtoll.harness.study.run.pilot import project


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
