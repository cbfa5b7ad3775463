"""Audit small cells. A test module records all of its cells in one store, since a sync takes a second."""

import json

import pytest

from memtoll.analyzer.audit.finding import Finding, NotRun, Scope
from memtoll.analyzer.audit.run import CHECKS
from memtoll.analyzer.audit.subject import examine
from memtoll.analyzer.db.connect import connect
from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import Removed
from tests.support.tapes import record, score

MARKERS = ('truncation_markers = ["[CUT]"]\n[[injected]]\nstart = "<memory>"\nend = "</memory>"\n',)
REMOVED = Removed()
TASKS = ("t1", "t2", "t3", "t4")


def task_calls(suffix="", tasks=TASKS, **fields):
    """One call for each task, whose prompt ends in `suffix`."""
    return [{"task": task, "purpose": "task", "prompt": f"do {task}{suffix}"} | fields for task in tasks]


def cell(label):
    arm, *factors = label.split()
    return arm, dict(factor.split("=") for factor in factors)


def add(store, label, calls=(), outcomes=None, run=None, **start):
    """Record and score the cell `arm name=value`. Unless told otherwise, it passes every task."""
    arm, factors = cell(label)
    made = record(store, run or label, calls, arm=arm, factors=factors, **start) if calls else []
    outcomes = dict.fromkeys(TASKS, 1) if outcomes is None else outcomes
    if outcomes:
        score(store, run or label, arm, outcomes, factors=factors, trial=start.get("trial"))
    return made


class Verdict:
    """What one check said."""

    def __init__(self, results, code):
        results = [result for result in results if result.code == code]
        self.findings = [result for result in results if isinstance(result, Finding)]
        self.not_run = [result.reason for result in results if isinstance(result, NotRun)]
        self.passed = not results
        self.severities = [finding.severity for finding in self.findings]
        self.text = "\n".join(line for f in self.findings for line in (f.message, *f.evidence, f.advice))


def scope_of(*labels, **more):
    """The first label's arm is the baseline."""
    cells = [CellKey(*cell(label)) for label in labels]
    pairs = [
        (cells.index(baseline), cells.index(arm))
        for baseline in cells
        for arm in cells
        if baseline.arm == cells[0].arm != arm.arm and baseline.factors.items() <= arm.factors.items()
    ]
    return Scope(cells=tuple(cells), pairs=tuple(pairs), **more)


def checker(code, fill):
    """A fixture that gives one check's `Verdict` on some of the cells that `fill(store)` recorded."""

    @pytest.fixture(scope="module")
    def check(tmp_path_factory):
        store = Store.at(tmp_path_factory.mktemp("store"))
        fill(store)
        with connect(store) as db:
            for view in ("calls", "episodes", "runs"):  # planned once, not once a test
                db.execute(f"CREATE TEMP TABLE copy AS FROM {view}; ALTER TABLE temp.copy RENAME TO {view}")

            def run(*labels, **more):
                with examine(db, scope_of(*labels, **more)) as subject:
                    return Verdict(CHECKS[code](subject), code)

            yield run

    return check


def failure(status=500):
    return {"status": status, "response": json.dumps({"error": {"message": "no"}}).encode()}


def cut_off():
    """An answer that ended at its token limit."""
    choice = {"index": 0, "message": {"role": "assistant", "content": "It is"}, "finish_reason": "length"}
    return {"answer": {"choices": [choice]}}
