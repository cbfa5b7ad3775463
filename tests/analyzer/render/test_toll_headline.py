"""Whose toll the answer states."""

from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.render import render
from memtoll.analyzer.report.build import build_report
from memtoll.analyzer.report.options import ReportOptions
from memtoll.proxy.accounting.user_prices import Prices
from tests.support.tapes import record, score

TASKS = [f"t{number}" for number in range(12)]


def test_it_is_the_recommended_arms_though_another_has_a_larger_share(store):
    for arm, memory_calls, passed in (("none", 0, 0), ("lean", 1, 1), ("heavy", 3, 0)):
        purposes = ["task", *["extraction"] * memory_calls]
        calls = [
            {"task": task, "purpose": purpose, "prompt": f"{arm} {task} {number}"}
            for task in TASKS
            for number, purpose in enumerate(purposes)
        ]
        record(store, arm, calls, arm=arm)
        score(store, arm, arm, dict.fromkeys(TASKS, passed))
    with connect(store, prices=Prices.from_options("10000,0", None)) as db:
        report = build_report(db, ReportOptions(baseline="none"))
        text = " ".join(render(report, "text", db).split())
    assert report.recommendation.arm == "lean"
    assert "Memory is 50.0% of what lean spends" in text and "of what heavy spends" not in text
