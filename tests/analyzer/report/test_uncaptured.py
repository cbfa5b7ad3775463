from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.report.build import build_report
from memtoll.analyzer.report.options import ReportOptions
from memtoll.analyzer.report.toll.recording import load_recording_toll
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.store.records import RunEnd
from memtoll.proxy.store.writer import add_to_run
from tests.support.audits import add, task_calls
from tests.support.tapes import record


def test_calls_that_went_round_leave_no_share_or_ratio_unless_that_was_in_a_replay(store):
    add(store, "none", task_calls())
    add(store, "mem", task_calls(purpose="retrieval"))
    record(store, "again", [], arm="none", replay_of="none")
    for run in ("mem", "again"):
        add_to_run(store, RunEnd(run=run, uncaptured={"llm.example/v1/chat/completions": 18}))
    with connect(store, prices=Prices.from_options("1,4", None)) as db:
        report, released = (build_report(db, ReportOptions(baseline="none", methods=n)) for n in (2, 1))
        [(closing, _)] = load_recording_toll(db, ["mem"]).cells.values()
    cells, [comparison] = {cell.arm: cell for cell in report.cells}, report.comparisons
    assert (cells["none"].unknown_cost, cells["mem"].unknown_cost) == (0, 18)
    assert cells["mem"].toll.share is closing.share is comparison.cost_ratio is comparison.input_ratio is None
    assert "incomplete" in [caveat.code for caveat in comparison.caveats]
    assert released.comparisons[0].cost_ratio.ratio == 1
