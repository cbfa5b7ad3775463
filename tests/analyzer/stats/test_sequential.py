"""The group-sequential test, against reference values and against brute force."""

import itertools

import numpy as np
import pytest

from memtoll.analyzer.stats.sequential import BlockedSample, Boundary, Design, decide, look_sizes
from memtoll.analyzer.stats.signflip import sign_flip_test
from tests.analyzer.stats.stopping_table import PUBLISHED, figures, in_random_orders

UNEQUAL = [[1, 3, 2], [2, 2, 1], [3, 1, 1], [2, 3, 1]]


def walk(blocks):
    boundary, cutoffs = Boundary(), []
    for look, sizes in enumerate(blocks, 1):
        boundary.look(np.array(sizes, float), look / len(blocks))
        cutoffs.append(boundary.cutoff)
    return boundary, cutoffs


def sample(differences, looks, binary=True):
    blocks = np.arange(len(differences)) * looks // len(differences) + 1
    return BlockedSample(np.array(differences, float), blocks, np.full(len(blocks), binary))


@pytest.mark.parametrize(
    ("blocks", "cutoffs", "used"),
    [
        ([[1]] * 10, [2, 3, 4, 5, 6, 7, 6, 7, 8, 7], 0.029296875),
        ([[1] * 10] * 10, [11, 15, 17, 17, 19, 21, 21, 21, 21, 23], 0.042490952),
        (UNEQUAL, [7, 12, 13, 15], 0.037109375),
    ],
)
def test_the_cutoffs_are_the_reference_ones(blocks, cutoffs, used):
    boundary, found = walk(blocks)
    assert found == cutoffs and boundary.used == pytest.approx(used, abs=1e-9)


@pytest.mark.parametrize("blocks", [UNEQUAL, [[1, 1, 1], [0.5, 1, 0], [1 / 3, 0.5, 1], [0.07, 0.25, 1]]])
def test_the_level_used_is_the_share_of_all_signs_that_cross(blocks):
    boundary, cutoffs = walk(blocks)
    signs = np.array(list(itertools.product((-1, 1), repeat=12)))
    sums = (signs * np.ravel(blocks)).cumsum(axis=1)[:, 2::3]
    assert 0 < boundary.used == pytest.approx((abs(sums) >= np.array(cutoffs) - 1e-9).any(axis=1).mean())


def test_one_look_is_the_ordinary_test():
    generator = np.random.default_rng(0)
    for _ in range(100):
        differences = generator.integers(-2, 5, 14) / 4
        assert bool(walk([differences])[0].sign) == (sign_flip_test(differences) < 0.05)


def test_the_intervals_widen_by_the_reference_boundaries():
    design = Design(look_sizes(200, 10), 200)
    expected = [3.481, 3.152, 2.951, 2.794, 2.661, 2.545, 2.441, 2.345, 2.257, 2.174]
    assert [design.z(look) for look in range(1, 11)] == pytest.approx(expected, abs=6e-4)
    assert Design((200,), 200).z(1) == pytest.approx(1.959964)


@pytest.mark.parametrize(
    ("study", "shown", "spent"), [((50, 18, 0), 90, 76), ((200, 12, 6), 44, 76), ((500, 8, 8), 4.3, 67)]
)
def test_a_simulation_gives_the_reference_power_and_spend(study, shown, spent):
    found = figures(*study, studies=250)
    assert found[0] == pytest.approx(shown, abs=3 * (shown * (100 - shown) / 250) ** 0.5)
    assert found[1] == pytest.approx(spent, abs=4)


@pytest.mark.parametrize("arm", ["rag", "mem0", "langmem"])
def test_published_locomo_losses_are_shown_on_a_quarter_of_their_tasks(arm):
    reasons, spent = in_random_orders(*PUBLISHED[arm])
    assert reasons == {"harms"} and spent <= 25


def test_with_a_margin_equal_arms_go_on_until_they_are_shown_to_be_equivalent():
    same, sizes = sample([0] * 100, 10), look_sizes(100, 10)
    assert decide(Design(sizes, 100), 10, same).reason == "futile"
    assert decide(Design(sizes, 100, margin=0.07), 10, same).reason == "equivalent"


def test_a_gain_that_the_missing_scores_could_undo_does_not_stop():
    design, scored = Design(look_sizes(80, 2), 80), sample([1, 0] * 40, 2)
    assert decide(design, 1, scored).reason == "helps"
    assert decide(design, 1, scored, [sample([1, -1] * 40, 2), scored]).reason == "undecided"


def test_many_small_gains_do_not_stop_while_an_unseen_disaster_could_cancel_them():
    assert (
        decide(Design(look_sizes(40, 2), 40), 1, sample([0.03] * 40, 2, binary=False)).reason == "undecided"
    )
