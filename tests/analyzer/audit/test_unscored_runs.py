"""A run with no scores and no task ids: when its calls are in the cost of another run's tasks."""

import pytest

from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.report.build import build_report
from memtoll.analyzer.report.options import ReportOptions
from memtoll.analyzer.report.toll.recording import load_recording_toll
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import RunEnd
from memtoll.proxy.store.writer import add_to_run
from tests.support.audits import failure
from tests.support.tapes import record, score

A_DOLLAR_A_CALL = Prices.from_options("10000,0", None)
REFUSED = {"purpose": "extraction", "origin": "refused"} | failure(402)


def calls(words, purpose="task"):
    return [{"prompt": word, "purpose": purpose} for word in words]


def fill(store):
    def run(name, made, status=0, scored=False, **start):
        arm = name.split("-")[0]
        made = record(store, name, made, arm=arm, **start)
        add_to_run(store, RunEnd(run=name, exit_status=status))
        if scored:
            score(store, name, arm, dict.fromkeys("abcd", 1))
        return made

    def good(arm):
        run(f"{arm}-good", calls("abcd"), scored=True)

    for arm in ("none", "stopped", "capped", "early", "resumed"):
        good(arm)
    run("stopped-1", calls("xy"), 130)
    run("capped-1", [*calls("xy"), REFUSED])
    run("early-1", calls("x", "extraction"), 1)
    first = run("resumed-1", calls("ab"), 130)
    copies = [{"origin": "replay", "source": call.id} for call in first]
    run("resumed-2", copies + calls("cd"), scored=True, replay_of="resumed-1", resumes=True)
    first = run("repaid-1", calls("ab"), 130)
    copies = [{"origin": "replay", "source": first[0].id, "prompt": "a"}]
    run("repaid-2", copies + calls("bcd"), scored=True, replay_of="repaid-1", resumes=True)
    run("checkpointed-1", calls("wab"), 130)  # each start begins with one and the same call
    run("checkpointed-2", calls("wcd"), scored=True, replay_of="checkpointed-1", resumes=True)

    run("restarted-1", calls("ab"), 1)
    run("continued-1", calls("xy"), 1)
    run("repeated-1", calls("abcd"))
    run("ingested-1", calls("wxyz", "extraction"))
    run("twice-1", calls("wxyz", "extraction"))
    run("twice-2", calls("wxyz", "extraction"))
    run("unclear-1", calls("wxyz"))
    run("study-1", calls("ab"), 1, labels={"study": "s"})
    for arm in ("restarted", "continued", "repeated", "ingested", "twice", "unclear", "study"):
        good(arm)
    run("judged-1", calls("abcd"))
    run("judged-2", calls("abcd", "judge"), scored=True)


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    store = Store.at(tmp_path_factory.mktemp("store"))
    fill(store)
    return store


@pytest.fixture(scope="module")
def report(filled):
    with connect(filled, prices=A_DOLLAR_A_CALL) as db:
        return build_report(db, ReportOptions(baseline="none"))


@pytest.mark.parametrize(
    ("arm", "dollars_a_task", "severity"),
    [
        ("stopped", 1, "note"),
        ("capped", 1, "note"),
        ("early", 1, "note"),
        ("restarted", 1, "note"),
        ("repeated", 1, "note"),
        ("continued", 1, "warning"),
        ("resumed", 1, None),
        ("repaid", 1, None),
        ("checkpointed", 1.5, None),
        ("judged", 1, None),
        ("ingested", 2, None),
        ("twice", 3, "warning"),
        ("unclear", 2, "warning"),
        ("study", 1.5, None),
    ],
)
def test_an_attempt_is_abandoned_a_phase_counts_and_a_doubt_is_said(report, arm, dollars_a_task, severity):
    (cell,) = (cell for cell in report.cells if cell.arm == arm)
    assert cell.cost_per_task_usd == pytest.approx(dollars_a_task)
    found = [it for it in report.findings if any(f"{arm}-1" in line for line in it.evidence)]
    assert [it.severity for it in found] == ([severity] if severity else [])
    if severity == "warning":
        assert "memtoll forget" in found[0].advice and f"{arm}-1" in found[0].advice
        assert cell.key in found[0].cells


def test_abandoned_runs_are_still_spent_and_their_refusals_are_no_failure_of_memory(report):
    assert report.spending.abandoned_usd == pytest.approx(2 + 2 + 1 + 1 + 2 + 2 + 4)
    assert "memory-errors" in report.checks_passed


def test_an_abandoned_run_still_ends_with_its_own_toll(filled):
    with connect(filled, prices=A_DOLLAR_A_CALL) as db:
        toll = load_recording_toll(db, ["early-1"])
    assert toll.shows_memory and [usd for _, usd in toll.cells.values()] == [1]
