"""The corrected interval's coverage, from the drawing of the sample to the report's figure."""

import numpy as np
import pytest

from memtoll.analyzer.db.answers import Answer
from memtoll.analyzer.report.gains.judging import marked_differences
from memtoll.analyzer.stats import Z
from memtoll.analyzer.stats.correction import allocate, corrected_gain
from memtoll.harness.judging.sample import answers_to_mark, draw_sample
from memtoll.proxy.common.cell import CellKey

CELLS = CellKey("none"), CellKey("memory")
ACCEPTS_WRONG = np.array([[0.1], [0.3]])
STUDIES = 300


def coverage(tasks, rescue, harm, share_marked, studies=STUDIES):
    """How often the corrected interval, and the judged one, hold the true gain."""
    random, gain = np.random.default_rng(0), rescue - harm
    names = [f"t{task}" for task in range(tasks)]
    answers = [Answer(cell.arm + task, cell, task, 1, None, task, "", "") for cell in CELLS for task in names]
    ids, covered = [answer.id for answer in answers], []
    for seed in range(studies):
        kind = random.choice(4, tasks, p=[rescue, harm, 0.5, 0.5 - rescue - harm])
        right = np.array([np.isin(kind, (1, 2)), np.isin(kind, (0, 2))])
        judged = right | (random.random(right.shape) < ACCEPTS_WRONG)
        truth, verdicts = (dict(zip(ids, each.ravel().tolist(), strict=True)) for each in (right, judged))
        sample = draw_sample(answers, *CELLS, size=100, seed=seed, judge="lenient", verdicts=verdicts)
        sheet = answers_to_mark(answers, [sample], seed)
        marks = {answer.id: truth[answer.id] for answer in sheet[: int(share_marked * len(sheet))]}
        found = corrected_gain(sample.sizes, marked_differences(sample, marks))
        error = np.diff(judged.astype(int), axis=0).std() / tasks**0.5
        covered.append(
            (found and found[1][0] <= gain <= found[1][1], abs(sample.judged_gain - gain) <= Z * error)
        )
    return np.mean(np.array(covered, bool), axis=0)


@pytest.mark.parametrize(("rescue", "harm", "share_marked"), [(0.08, 0.08, 1), (0.15, 0.05, 0.5)])
def test_the_corrected_interval_covers_where_the_judged_one_does_not(rescue, harm, share_marked):
    corrected, judged = coverage(500, rescue, harm, share_marked)
    assert corrected >= 0.93
    assert judged < 0.5


def test_the_sample_favours_tasks_that_tell_the_arms_apart():
    assert allocate([100, 600, 100], 100) == [20, 60, 20]
    assert allocate([3, 1000, 8], 100) == [3, 92, 5]
    assert allocate([0, 10, 4], 100) == [0, 10, 4]


def test_the_variance_is_as_worked_by_hand():
    # The counts (0.5, 2.5, 0.5) have the variance 2/7, and (0.5, 1.5, 1.5) have 24/49.
    gain, (low, high) = corrected_gain([0, 50, 50], [[], [0, 0], [0, 1]])
    variance = 0.25 * (2 / 7) / 2 + 0.25 * (24 / 49) / 2 + 0.25**2 / 100
    assert (gain, high - low) == pytest.approx((0.25, 2 * Z * variance**0.5))
