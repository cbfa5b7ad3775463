from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.render.html.charts.costs import cost_charts
from memtoll.analyzer.render.html.charts.frames import Axis
from memtoll.analyzer.render.html.charts.labels import fitted, width_of
from memtoll.analyzer.report.build import build_report
from memtoll.analyzer.report.options import ReportOptions
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import Outcome, TokenColumns
from tests.support.reports import add, passes


def test_a_bar_is_per_episode_whose_cost_is_known_whether_or_not_it_is_compared(tmp_path):
    store, tokens = Store.at(tmp_path), TokenColumns(task_input=690, task_output=10)
    lost = Outcome(task="t3", trial=2, score=None, error="timeout")
    add(store, "none", [*passes("10", 1, tokens=tokens), *passes("11", 2, tokens=tokens), lost])
    with connect(store) as db:
        (chart,) = cost_charts(build_report(db, ReportOptions(tier_trials=(1,))))
    assert "<title>none\nTokens per task\ntask: 700</title>" in chart.standalone()


def test_names_that_are_too_long_keep_what_sets_them_apart_wherever_it_is():
    filler = "retrieval-with-a-reranker " * 12
    names = [
        filler + "v1",
        filler + "v2",
        f"{filler}left {filler}",
        f"{filler}right {filler}",
        "記憶" * 90 + "甲",
    ]
    for most_lines in (1, 3):
        lines = fitted(names, 200, most_lines)
        for name, part in zip(names, ("v1", "v2", "left", "right", "甲"), strict=True):
            assert part in "".join(lines[name])
            assert len(lines[name]) <= most_lines and max(map(width_of, lines[name])) <= 200


def test_ticks_are_round_numbers_at_any_size():
    assert [text for _, text in Axis("", -12, 31).ticks(5)] == ["−10", "0", "10", "20", "30"]
    assert [text for _, text in Axis("", 0, 0.00031).ticks(4)] == ["0", "0.0001", "0.0002", "0.0003"]
    assert Axis("", 0, 0).ticks(4) == [(0, "0")]
