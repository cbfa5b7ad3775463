"""Coverage with orders and builds. `python -m tests.analyzer.placebo.orders` prints docs/orders.md's table.

Studies go onto a tape and through the sync and the report, as in `suite`. Each is then reported again without
its runs' labels, which makes the task the only unit.
"""

import tempfile
from unittest.mock import patch

import numpy as np

from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.report import build
from memtoll.analyzer.report.options import ReportOptions
from memtoll.proxy.store import Store
from tests.analyzer.placebo.designs import Design, lucky_repeats, order_of
from tests.analyzer.placebo.suite import record_repeats

_BATCHES, _STUDIES = 4, 250
_GAIN = 0.1
_RISE = 0.1


def rising(tasks, orders, spread):
    """The gain climbs evenly through each order, so that its last third is `_RISE` above its first."""
    third = tasks // 3
    positions = np.array([order_of(trial, tasks).argsort() for trial in range(orders)]).T
    climb = _RISE * (positions - (tasks - 1) / 2) / (tasks - third)
    draw = lucky_repeats(tasks, orders, spread, 0.1)
    return lambda rng, gain: draw(rng, gain + climb)


DESIGNS = [
    Design("30 tasks, 3 orders", rising(30, 3, 0.1), repeats="orders"),
    Design("60 tasks, 5 orders, no order is lucky", rising(60, 5, 0.0), repeats="orders"),
    Design("60 tasks, 5 orders", rising(60, 5, 0.1), repeats="orders"),
    Design("200 tasks, 5 orders", rising(200, 5, 0.1), repeats="orders"),
    Design("200 tasks, 3 builds", lucky_repeats(200, 3, 0.1, 0.1), repeats="builds"),
    Design(
        "10 owners of 10 tasks, 5 builds",
        lucky_repeats(100, 5, 0.1, 0.1),
        group=("owner", 10),
        repeats="builds",
    ),
]


def _covers(intervals, truth):
    return [low <= truth <= high for low, high in intervals]


def _batch(design, seed):
    """For each study: whether each of three intervals covers the truth, and whether the rise was found."""
    rng = np.random.default_rng([seed, DESIGNS.index(design)])
    studies = {f"study-{number}": design.draw(rng, _GAIN) for number in range(_STUDIES)}
    with tempfile.TemporaryDirectory() as folder, patch.object(build, "contrast_gains", lambda *given: ()):
        record_repeats(store := Store.at(folder), design, studies, "run")
        with connect(store) as db:
            report = build.build_report(db, ReportOptions())
            with patch.object(build, "load_repeated", lambda *given: None):
                by_task = build.build_report(db, ReportOptions())
    return (
        _covers((c.interval for c in report.comparisons), _GAIN),
        _covers((c.interval for c in by_task.comparisons), _GAIN),
        _covers((it.interval for it in report.learning), _RISE),
        [it.interval[0] > 0 for it in report.learning],
    )


def main():
    print("| Design | Gain covered | With tasks alone | Rise covered | Rise found |\n|---|--:|--:|--:|--:|")
    for design in DESIGNS:
        columns = map(np.concatenate, zip(*(_batch(design, seed) for seed in range(_BATCHES)), strict=True))
        shares = (f"{column.mean():.1%}" if len(column) else "" for column in columns)
        print(f"| {design.name} | {' | '.join(shares)} |", flush=True)


if __name__ == "__main__":
    main()
