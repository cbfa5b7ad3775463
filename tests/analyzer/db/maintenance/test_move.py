import shutil

import pytest

from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.db.maintenance.merge import merge
from memtoll.analyzer.db.maintenance.move import move_to_arm
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.store import Store
from memtoll.proxy.store.runs import read_runs
from tests.support.audits import add, task_calls
from tests.support.reports import analyzer
from tests.support.tapes import record


def test_a_mistyped_run_moves_with_its_resume_and_a_merge_carries_that(store, tmp_path):
    add(store, "notes", task_calls())
    add(store, "noets", task_calls(), run="paid")
    record(store, "more", task_calls(" again"), arm="noets", replay_of="paid", resumes=True)
    with connect(store):
        other = Store(shutil.copytree(store.root, tmp_path / "other"))
    assert "paid, more" in analyzer(store, "tags", "apply", "--run", "paid", "--arm", "notes").stdout
    with connect(store) as db:
        assert db.sql("SELECT arm, count(*) FROM calls GROUP BY ALL").fetchall() == [("notes", 12)]
        assert db.sql("SELECT arm, max(trial), sum(score) FROM episodes GROUP BY 1").fetchall() == [
            ("notes", 2, 8)
        ]
    merge(store, [other])
    merge(other, [store])
    for each in (store, other):
        runs = read_runs(each).values()
        assert [(run.start.arm, run.contents.calls) for run in runs] == [("notes", 4)] * 3


def test_a_run_of_several_arms_is_left_as_it_is(store):
    record(store, "both", [{"arm": "a"}, {"arm": "b"}])
    before = store.segments()
    with pytest.raises(InputError, match="several arms"):
        move_to_arm(store, ["both"], "c")
    assert store.segments() == before
