import shutil

from memtoll.analyzer.audit.run import CHECKS, audit
from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.db.saved_rows import open_rows, save_rows
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import RunStart
from memtoll.proxy.store.writer import Tape
from tests.support.audits import MARKERS, Verdict, add, failure, scope_of, task_calls
from tests.support.tapes import chat_call

CELLS = ("none budget=1000", "none budget=2000", "ace budget=1000", "ace budget=2000")


def faulty_calls(label):
    if label.startswith("none"):
        return task_calls(body={"temperature": 1})
    return task_calls(answer={"model": "m-2"}) + task_calls("?", purpose="curation", **failure())


def test_findings_do_not_depend_on_run_names_their_order_or_the_prompts_text(store, tmp_path):
    shards = Store.at(tmp_path / "shards")
    for label in CELLS:
        add(store, label, faulty_calls(label), rules=MARKERS)
    for label in reversed(CELLS):
        for task in ("t4", "t3", "t2", "t1"):
            calls = [call for call in faulty_calls(label) if call["task"] == task]
            add(shards, label, calls, {task: 1}, run=f"{label} {task}", rules=MARKERS)
    with connect(store) as db:
        whole = audit(db, scope_of(*CELLS))
    with connect(shards) as db:
        save_rows(db, tmp_path / "rows")
    with open_rows(tmp_path / "rows") as db:
        assert audit(db, scope_of(*CELLS)) == whole

    assert [(finding.code, finding.severity) for finding in whole.findings] == [
        ("params-differ", "serious"),
        ("factor-inert", "serious"),
        ("memory-inert", "serious"),
        ("memory-errors", "serious"),
        ("model-drift", "serious"),
        ("incomplete", "warning"),
    ]
    assert all(finding.advice and finding.evidence for finding in whole.findings)
    assert {entry.code for entry in (*whole.findings, *whole.not_run)} | set(whole.passed) == set(CHECKS)
    assert "tape-damaged" in whole.passed


def test_damaged_interrupted_and_open_segments_are_reported(store, tmp_path):
    add(store, "none", task_calls())
    path = store.segments("none")[0].path
    path.write_bytes(path.read_bytes()[:-40])
    for where, run in ((Store.at(tmp_path / "elsewhere"), "killed"), (store, "live")):
        with Tape(where, RunStart(run=run, arm=run)) as tape:
            tape.begin()
            tape.append(chat_call(run, arm=run))
            if run == "killed":  # a copy has no writer, as if its writer had died
                shutil.copy(where.segments()[0].path, store.tape)
            else:
                with connect(store) as db:
                    result = audit(db, scope_of("none"))

    damage = Verdict(result.findings, "tape-damaged")
    assert damage.severities == ["serious"]
    assert damage.findings[0].evidence[0].startswith("none: ")
    assert "A recording was interrupted" in Verdict(result.findings, "incomplete").text
    assert "still being recorded" in Verdict(result.findings, "incomplete").text
