"""Orders and builds, against an analysis of variance worked by hand and SciPy's t-test."""

import math

import numpy as np
from pytest import approx
from scipy import stats

from memtoll.analyzer.stats.paired import paired_gain
from memtoll.analyzer.stats.repeats import Crossed, Rise, counting_repeats
from tests.analyzer.placebo.orders import shares

VALUES = np.array([[1, 1, 0, 0], [1, 1, 1, 0], [1, 0, 0, -1]], float)


def test_the_interval_adds_the_orders_variance_to_the_tasks():
    # The orders' means are 1/2, 3/4 and 0, and the tasks' 1, 2/3, 1/3 and -1/3. Residuals square to 5/6.
    orders, tasks, noise = 7 / 48 / 3, 35 / 108 / 4, 5 / 6 / 72
    half = math.sqrt(4.302653**2 * orders + 3.182446**2 * (tasks - noise))
    crossed = Crossed.of(VALUES)
    assert crossed.margin() == approx(half, rel=1e-6)
    assert crossed.p(half) == approx(0.05, rel=1e-4)
    assert Crossed.of(np.repeat(VALUES, 5, axis=1), np.repeat(range(4), 5)).margin() == approx(half, rel=1e-6)


def test_orders_that_agree_by_chance_claim_no_more_than_the_tasks_do():
    alone = paired_gain([1.0] * 4)
    found = counting_repeats(alone, Crossed.of(np.ones((3, 4))), 1.0)
    assert (found.interval, found.p) == (alone.interval, 0.125)


def test_a_rise_has_students_interval_over_orders():
    thirds = np.tile(np.repeat([-1, 0, 1], 100), (4, 1))
    rises = np.array([0.1, 0.5, 0.3, 0.2])
    rise, reference = Rise.of((thirds > 0) * rises[:, None], thirds), stats.ttest_1samp(rises, 0)
    assert (rise.p, *rise.interval) == approx((reference.pvalue, *reference.confidence_interval()))

    def power(orders):
        shift, bound = 0.1 * math.sqrt(orders) / rises.std(ddof=1), stats.t.ppf(0.975, orders - 1)
        return stats.nct.sf(bound, orders - 1, shift)

    needed = rise.orders_needed(0.1, 0.05)
    assert power(needed - 2) < 0.8 <= power(needed)


def test_three_short_orders_that_rise_alike_show_no_learning():
    assert Rise.of(np.tile([0.0, 1, 0, 0, 1, 1], (3, 1)), np.tile([-1, -1, 0, 0, 1, 1], (3, 1))).p > 0.05


def test_lucky_builds_are_covered_only_when_they_are_counted():
    counted, tasks_alone = shares("200 tasks, 3 builds", 150)
    assert counted >= 0.92 and tasks_alone < 0.85
