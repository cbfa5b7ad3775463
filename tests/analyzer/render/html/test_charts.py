from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.render.html.cost_charts import cost_charts
from memtoll.analyzer.render.html.svg import WIDE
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
    (bar,) = chart.spec(WIDE)["layer"][0]["data"]["values"]
    assert bar["to"] == 700
