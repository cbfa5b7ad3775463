"""The seconds that memory adds, on a tape whose times are set by hand."""

from pytest import approx

from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.report.build import build_report
from memtoll.analyzer.report.options import ReportOptions
from tests.support.reports import labelled
from tests.support.tapes import record

START = 1_800_000_000


def calls(names_tasks):
    """Task n waits n seconds for two searches that run side by side, and 1 second for an extraction."""
    return [
        {
            "task": f"t{n}" if names_tasks else None,
            "purpose": purpose,
            "at": START + 100 * n + at,
            "latency_s": s,
        }
        for n in range(1, 22)
        for purpose, at, s in [
            ("retrieval", 0, n),
            ("retrieval", 0, n),
            ("task", 30, 9),
            ("extraction", 40, 1),
        ]
    ]


def test_overlapping_calls_count_once_and_an_ingestion_command_blocks_nobody(store):
    record(
        store, "ingest", [{"task": "t1", "purpose": "extraction", "at": START, "latency_s": 50}], arm="ids"
    )
    record(store, "answer", calls(names_tasks=True), arm="ids")
    record(store, "bare", calls(names_tasks=False), arm="bare")
    with connect(store) as db:
        cells = labelled(build_report(db, ReportOptions()).cells)

    time = cells["ids"].memory_time
    assert (time.per, time.blocking.median_s, time.blocking.p95_s) == ("task", 12, approx(21))
    assert (time.blocking.total_s, time.background.total_s) == (sum(range(2, 23)), 50)
    time = cells["bare"].memory_time
    assert (time.per, time.blocking.median_s, time.blocking.total_s) == ("call", 12, sum(range(2, 23)))
