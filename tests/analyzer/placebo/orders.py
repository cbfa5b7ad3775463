"""Coverage with orders and builds. `python -m tests.analyzer.placebo.orders` prints its table.

It calls the functions that a report calls. `suite` takes such studies through the tape as well.
"""

import numpy as np

from memtoll.analyzer.stats.paired import paired_gain
from memtoll.analyzer.stats.repeats import Crossed, Rise, counting_repeats
from tests.analyzer.placebo.designs import lucky_repeats

GAIN = RISE = 0.1
DESIGNS = {
    "30 tasks, 3 orders": {"tasks": 30, "repeats": 3},
    "60 tasks, 5 orders, none of them lucky": {"tasks": 60, "repeats": 5, "luck": 0.0},
    "60 tasks, 5 orders": {"tasks": 60, "repeats": 5},
    "200 tasks, 5 orders": {"tasks": 200, "repeats": 5},
    "200 tasks, 20 orders": {"tasks": 200, "repeats": 20},
    "200 tasks, 3 builds": {"tasks": 200, "repeats": 3, "ordered": False},
    "40 owners of 5 tasks, 5 builds": {"tasks": 200, "repeats": 5, "ordered": False, "owner_size": 5},
}


def _study(rng, tasks, repeats, luck=0.1, ordered=True, owner_size=None):
    """Whether each interval covers the truth, and whether the rise was found."""
    third = tasks // 3
    positions = rng.permuted(np.tile(np.arange(tasks), (repeats, 1)), axis=1)
    climb = ordered * RISE * (positions - (tasks - 1) / 2) / (tasks - third)
    arms = lucky_repeats(tasks, repeats, luck, 0.1)(rng, GAIN + climb.T)
    values = (arms["mem"] - arms["none"]).T
    owners = np.arange(tasks) // owner_size if owner_size else None
    by_task = paired_gain(values.mean(0), owners)
    found = counting_repeats(by_task, Crossed.of(values, owners), 1.0)
    covered = [low <= GAIN <= high for low, high in (found.interval, by_task.interval)]
    if not ordered:
        return covered
    low, high = Rise.of(values, (positions >= tasks - third) * 1 - (positions < third)).interval
    return [*covered, low <= RISE <= high, low > 0]


def shares(name, studies):
    rng = np.random.default_rng(list(DESIGNS).index(name))
    return np.mean([_study(rng, **DESIGNS[name]) for _ in range(studies)], axis=0)


def main():
    print("| Design | Gain covered | With tasks alone | Rise covered | Rise found |\n|---|--:|--:|--:|--:|")
    for name in DESIGNS:
        entries = [f"{share:.1%}" for share in shares(name, 2000)]
        print(f"| {name} | {' | '.join([*entries, '', ''][:4])} |", flush=True)


if __name__ == "__main__":
    main()
