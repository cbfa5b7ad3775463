"""How often the 95% intervals hold the truth. `pytest -s` prints the figures in docs/statistics.md."""

import itertools
import math

import numpy as np
import pytest

from memtoll.analyzer.stats.intervals import adjusted_wald, bootstrap, tango
from memtoll.analyzer.stats.paired import by_unit

STUDIES = 1000
RATES = [(0, 0), (0.01, 0), (0.02, 0.02), (0.05, 0), (0.1, 0.05), (0.18, 0), (0.3, 0.1), (0.4, 0.4), (0.6, 0)]
"""The shares of tasks that memory rescues and harms."""


def exact_coverage(interval, tasks, rescue, harm):
    """Summed over every possible table."""
    covered = 0
    for rescued in range(tasks + 1):
        for harmed in range(tasks + 1 - rescued):
            chance = math.comb(tasks, rescued) * math.comb(tasks - rescued, harmed)
            chance *= rescue**rescued * harm**harmed * (1 - rescue - harm) ** (tasks - rescued - harmed)
            if chance > 1e-6:
                low, high = interval(rescued, harmed, tasks)
                covered += chance * (low <= rescue - harm <= high)
    return covered


def as_units(rescued, harmed, tasks):
    return by_unit(np.repeat([1.0, -1, 0], [rescued, harmed, tasks - rescued - harmed]), None)


def bonett_price(*table):
    return adjusted_wald(*as_units(*table), 1)


def percentile_bootstrap(*table):
    return bootstrap(*as_units(*table), seed=0)


def effects(generator, shape, rescue, harm):
    return generator.choice([1.0, -1, 0], shape, p=[rescue, harm, 1 - rescue - harm])


def coverage(studies, truth, bound=1, clusters=None):
    found = np.array([adjusted_wald(*by_unit(study, clusters), bound) for study in studies])
    return np.mean((found[:, 0] <= truth) & (truth <= found[:, 1]))


def require(name, tasks, coverages):
    print(f"\n{name}, {tasks} tasks: worst {min(coverages):.1%}, mean {np.mean(coverages):.1%}")
    assert min(coverages) >= 0.92


@pytest.mark.parametrize(
    ("tasks", "rescue", "harm", "of_tango", "of_bonett_price"),
    [
        (20, 0.05, 0, 100, 100),
        (20, 0.18, 0, 97.6, 98.0),
        (20, 0.3, 0.1, 94.7, 95.9),
        (50, 0.05, 0, 98.8, 99.9),
    ],
)
def test_exact_coverage_matches_the_reference(tasks, rescue, harm, of_tango, of_bonett_price):
    found = [100 * exact_coverage(interval, tasks, rescue, harm) for interval in (tango, bonett_price)]
    assert found == pytest.approx([of_tango, of_bonett_price], abs=0.06)


@pytest.mark.parametrize(
    ("tasks", "rescue", "reference"), [(20, 0.05, 63.9), (20, 0.18, 88.0), (50, 0.05, 91.1)]
)
def test_the_bootstrap_undercovers_when_few_tasks_differ(tasks, rescue, reference):
    assert 100 * exact_coverage(percentile_bootstrap, tasks, rescue, 0) == pytest.approx(reference, abs=1)


@pytest.mark.parametrize("tasks", [20, 50])
class TestDefaultIntervalsCover92Percent:
    def test_one_trial(self, tasks):
        require("one trial", tasks, [exact_coverage(tango, tasks, *rates) for rates in RATES])

    def test_three_trials(self, tasks):
        """A task that memory affects passes 10% of its trials on one side and 90% on the other."""
        generator, coverages = np.random.default_rng(tasks), []
        for rescue, harm in RATES:
            effect = effects(generator, (STUDIES, tasks), rescue, harm)
            usual = generator.choice([0, 0.5, 1], effect.shape, p=[0.45, 0.1, 0.45])
            arm, baseline = (
                generator.binomial(3, np.where(effect == 0, usual, 0.5 + 0.4 * side * effect)) / 3
                for side in (1, -1)
            )
            coverages.append(coverage(arm - baseline, 0.8 * (rescue - harm)))
        require("three trials", tasks, coverages)

    def test_graded_scores(self, tasks):
        generator, coverages = np.random.default_rng(tasks), []
        for rescue, harm in RATES:
            sizes = generator.beta(3, 1, (STUDIES, tasks))
            studies = sizes * effects(generator, sizes.shape, rescue, harm)
            coverages.append(coverage(studies, 0.75 * (rescue - harm)))
        require("graded", tasks, coverages)

    def test_a_change_of_gain(self, tasks):
        """The two gains are independent, or else every affected task reverses: the hardest case."""
        generator, coverages = np.random.default_rng(tasks), []
        for (rescue, harm), reverses in itertools.product(RATES, (False, True)):
            first = effects(generator, (STUDIES, tasks), rescue, harm)
            second = -first if reverses else effects(generator, first.shape, rescue / 3, harm / 3)
            truth = (rescue - harm) * (-2 if reverses else -2 / 3)
            coverages.append(coverage(second - first, truth, bound=2))
        require("change of gain", tasks, coverages)

    def test_ten_unequal_clusters(self, tasks):
        """Four in five tasks follow their cluster."""
        generator, coverages = np.random.default_rng(tasks), []
        sizes = {20: [1, 1, 1, 1, 1, 2, 2, 3, 3, 5], 50: [2, 2, 2, 3, 3, 4, 5, 7, 9, 13]}
        clusters = np.repeat(range(10), sizes[tasks])
        for rescue, harm in RATES:
            shared = effects(generator, (STUDIES, 10), rescue, harm)[:, clusters]
            own = effects(generator, shared.shape, rescue, harm)
            studies = np.where(generator.random(shared.shape) < 0.8, shared, own)
            coverages.append(coverage(studies, rescue - harm, clusters=clusters))
        require("ten clusters", tasks, coverages)
