import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from memtoll.analyzer.stats import power
from memtoll.analyzer.stats.multiple import holm
from memtoll.analyzer.stats.paired import paired_gain
from memtoll.analyzer.stats.rates import clopper_pearson, pass_hat_k, wilson
from memtoll.analyzer.stats.ratio import ratio_of_totals
from memtoll.analyzer.stats.signflip import sign_flip_test, sign_test


def differences(rescued, harmed, same):
    return [1] * rescued + [-1] * harmed + [0] * same


def enumerated_p(values):
    sums = np.array(list(itertools.product((-1, 1), repeat=len(values)))) @ np.array(values, float)
    return np.mean(np.abs(sums) >= abs(sum(values)) - 1e-9)


@pytest.mark.parametrize(
    ("both", "rescued", "harmed", "neither", "gain", "p", "interval"),
    [
        (19, 9, 0, 22, 0.18, 0.0039, (0.0958, 0.3080)),
        (19, 6, 3, 22, 0.06, 0.5078, (-0.0662, 0.1917)),
        (17, 4, 2, 27, 0.04, 0.6875, (-0.0695, 0.1568)),
        (8, 14, 0, 0, 0.6364, 0.0001, (0.3931, 0.8027)),
        (10, 0, 0, 10, 0.0, 1.0, (-0.1611, 0.1611)),
    ],
)
def test_a_binary_gain_has_the_exact_p_and_tangos_interval(both, rescued, harmed, neither, gain, p, interval):
    estimate = paired_gain(differences(rescued, harmed, both + neither), binary=True)
    assert (estimate.mean, estimate.p, *estimate.interval) == approx((gain, p, *interval), abs=5e-5)


def test_the_sign_test():
    assert [sign_test(5, 3), sign_test(7, 2), sign_test(2, 0)] == approx([0.73, 0.18, 0.5], abs=0.005)
    assert sign_test(8, 1) == sign_test(1, 8) == approx(0.039, abs=0.0005)


@pytest.mark.parametrize(("rescued", "harmed"), [(4, 0), (5, 0), (7, 1)])
def test_tango_can_exclude_zero_where_the_exact_test_does_not_reject(rescued, harmed):
    estimate = paired_gain(differences(rescued, harmed, 50 - rescued - harmed), binary=True)
    assert estimate.interval[0] > 0 and estimate.p > 0.05


def test_wilsons_interval():
    assert wilson(12, 20) == approx((0.39, 0.78), abs=0.005)
    assert wilson(14, 20) == approx((0.48, 0.85), abs=0.005)
    assert wilson(0, 7)[0] == 0 and wilson(7, 7)[1] == 1


def test_no_harm_in_six_tasks_is_no_proof_of_safety():
    assert clopper_pearson(0, 6) == approx((0, 1 - 0.025 ** (1 / 6)))
    assert clopper_pearson(5, 20) == approx((0.0866, 0.4910), abs=5e-5)


def test_pass_hat_k_uses_the_tasks_that_have_k_trials():
    chances = pass_hat_k(successes=np.array([3, 2, 0, 1]), trials=np.array([3, 3, 2, 1]))
    assert chances == approx({1: (1 + 2 / 3 + 0 + 1) / 4, 2: (1 + 1 / 3 + 0) / 3, 3: 1 / 2})


def test_holm_steps_down_and_never_falls():
    assert holm([0.04, 0.01, 0.03, 0.6]) == approx([0.09, 0.04, 0.09, 0.6])
    assert holm([0.7, 0.6]) == [1, 1]


@pytest.mark.parametrize(("harm", "tasks"), [(0, [157, 78, 39]), (0.05, [498, 168, 61])])
def test_tasks_needed_for_80_percent_power(harm, tasks):
    assert [power.tasks_needed(gain, harm) for gain in (0.05, 0.10, 0.20)] == tasks
    assert power.detectable_gain(tasks[1], harm) == 0.10


def test_five_tasks_can_detect_nothing():
    assert power.detectable_gain(5) is None and power.detectable_mean(5, error=0.01) is None
    assert power.power(6, gain=1) == approx(1) and power.fewest_units() == 6


def test_the_approximation_for_many_tasks_is_within_a_percent():
    needed = power.tasks_needed(0.02, 0.15)
    assert power.power(round(needed * 0.99), 0.02, 0.15) < 0.8 < power.power(round(needed * 1.01), 0.02, 0.15)
    assert power.tasks_needed(1e-5, 0.2) is None and power.tasks_needed(1e-300) is None


@settings(max_examples=60)
@given(
    st.lists(st.integers(-6, 6), min_size=1, max_size=10), st.sampled_from([1, 3, 7, 15, 1000]), st.randoms()
)
def test_the_sign_flip_p_is_exact_on_a_lattice_in_any_order(steps, denominator, random):
    values = [step / denominator for step in steps]
    p = sign_flip_test(np.array(values))
    assert p == approx(enumerated_p(values), abs=1e-12)
    assert p == sign_flip_test(np.array(random.sample(values, len(values))))


def test_the_sign_flip_p_is_close_to_exact_off_a_lattice():
    values = np.random.default_rng(1).normal(0.15, 0.3, 14)
    assert sign_flip_test(values) == approx(enumerated_p(values), abs=2e-4)


def test_the_normal_curve_takes_over_smoothly_for_many_differences():
    values = np.random.default_rng(2).normal(0.03, 0.3, 400)
    assert sign_flip_test(np.append(values, 1e-8)) == approx(sign_flip_test(values), rel=0.03)


def test_rounding_error_is_not_a_difference():
    estimate = paired_gain([0.1 + 0.2 - 0.3] * 30)
    assert (estimate.mean, estimate.p) == (0, 1)


def test_the_adjusted_interval_is_bonett_and_prices_on_binary_data():
    rescued, harmed = (9 + 1) / 52, (2 + 1) / 52
    half = 1.959964 * math.sqrt((rescued + harmed - (rescued - harmed) ** 2) / 52)
    assert paired_gain(differences(9, 2, 39)).interval == approx((7 / 52 - half, 7 / 52 + half), abs=1e-7)


def test_a_cluster_of_copies_counts_as_one_task():
    values = differences(7, 1, 4)
    alone, copied = (
        paired_gain(values),
        paired_gain(np.repeat(values, 5), np.repeat(range(12), 5), binary=True),
    )
    assert (copied.units, copied.p, *copied.interval) == approx((12, alone.p, *alone.interval))


def test_a_single_cluster_is_descriptive_only():
    estimate = paired_gain([1] * 30, ["sequence"] * 30)
    assert (estimate.mean, estimate.interval, estimate.p) == (1, None, None)


def test_the_bootstrap_is_seeded_and_ignores_order():
    values = np.random.default_rng(3).normal(0.1, 0.3, 60)
    interval = paired_gain(values, bootstrap_seed=5).interval
    assert interval == paired_gain(values[::-1], bootstrap_seed=5).interval
    assert interval != paired_gain(values, bootstrap_seed=6).interval
    half = 1.96 * values.std() / math.sqrt(60)
    assert interval == approx((values.mean() - half, values.mean() + half), abs=0.005)


def test_a_cost_ratio_is_of_totals_with_a_jackknife_interval():
    found = ratio_of_totals(np.array([2.0, 6, 4]), np.array([1.0, 2, 3]))
    left_out = np.log([10 / 5, 6 / 4, 8 / 3])
    half = 4.302653 * math.sqrt(2 / 3 * np.square(left_out - left_out.mean()).sum())
    assert (found.ratio, *found.interval) == approx((2, 2 / math.exp(half), 2 * math.exp(half)))


def test_a_ratio_needs_both_terms():
    assert ratio_of_totals(np.array([1, np.nan]), np.ones(2)) is None
    assert ratio_of_totals(np.ones(2), np.zeros(2)) is None
    assert ratio_of_totals(np.ones(2), np.array([0.0, 1])).interval is None
