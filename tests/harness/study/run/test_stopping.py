"""Studies that stop early, through a small kind whose scores are known and that calls no model."""

import json
import re
from collections import Counter
from functools import cache
from unittest.mock import Mock

import duckdb
import pytest
import tomli_w
from msgspec.structs import replace

from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.render import render
from memtoll.analyzer.render.html.grid import grid_of
from memtoll.analyzer.report.build import build_report
from memtoll.analyzer.report.model.costs import Spending
from memtoll.analyzer.report.options import ReportOptions
from memtoll.analyzer.report.stopping.savings import _unbuilt
from memtoll.harness.study.plan import load
from memtoll.harness.study.plan.history import StudyHistory
from memtoll.harness.study.plan.kind import ArmSetup, Build, RunningKind
from memtoll.harness.study.plan.schema import Plan
from memtoll.harness.study.run import expected_spend, pilot
from memtoll.harness.study.run.blocks import next_units
from memtoll.harness.study.run.building_cost import arm_memories
from memtoll.harness.study.run.coordinator import run_study
from memtoll.harness.study.run.schedule import Shard, pilot_run
from memtoll.harness.study.verdict.analysis import analyse
from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.store.records import Outcome
from tests.support.studies import CALL_USD, Folder, answer, study_cli
from tests.support.upstream import Upstream


class KnownKind(RunningKind):
    """`good` passes every task, and the others none."""

    shape, template = Plan, None
    size, owners, names, carries_over = 40, 0, ("none", "good", "idle", "safe"), False

    def __init__(self, plan, file):
        super().__init__(plan, file)
        self.ran = Counter()

    def arms(self):
        return self.names

    def tasks(self, split):
        return {f"t{number}": {} for number in range(self.size)} if split == "test" else {}

    def inputs(self):
        return {}

    def identity(self, cell, split):
        return []

    def setup(self, arm):
        return ArmSetup(carries_over=self.carries_over)

    def owner_of(self, task):
        return f"o{int(task[1:]) % self.owners}" if self.owners else None

    def build_of(self, cell, task):
        owner = self.owner_of(task)
        return Build(cell.arm, owner, owner) if owner and cell.arm == "good" else None

    def execute(self, job):
        self.ran[job.cell.arm] += len(job.tasks)
        return (Outcome(task=task, score=float(job.cell.arm == "good")) for task in job.tasks)


@pytest.fixture
def planned(tmp_path, monkeypatch):
    def plan(kind=None, **settings):
        monkeypatch.setattr(load, "kind_named", lambda name: type("Kind", (KnownKind,), kind or {}))
        common = {
            "name": "s",
            "baseline": "none",
            "upstream": "http://127.0.0.1:1/v1",
            "stopping": {"looks": 2},
        }
        (tmp_path / "study.toml").write_text(tomli_w.dumps(common | settings))
        return load.load_study(tmp_path)

    return plan


def test_each_arm_stops_by_its_own_rule_whatever_the_pilot_ran_and_a_plain_report_agrees(planned, store):
    study = planned(
        claims=[{"kind": "gain", "arm": "good"}, {"kind": "harm-under", "arm": "safe", "rate": 0.1}]
    )
    run_study(study, store, rounds=lambda _: pilot_run(study, "test", 25), stage="pilot")
    run_study(study, store)
    assert study.kind.ran == {"good": 25, "idle": 25, "safe": 40, "none": 40}

    with connect(store) as db:
        with pytest.raises(InputError, match="with the task as the unit"):
            build_report(db, ReportOptions(cluster="group"))
        with pytest.raises(InputError, match="by their scores against 'none'"):
            build_report(db, ReportOptions(baseline="idle"))
        plain = build_report(db, ReportOptions())
        result = analyse(db, study.snapshot, None, "test")
    report = result.report
    stops = {c.arm: (c.stop and c.stop.reason, c.tasks, c.p) for c in report.comparisons}
    assert stops == {"good": ("helps", 20, None), "idle": ("futile", 20, None), "safe": (None, 40, 1)}
    assert (result.verdict.verdict, result.verdict.unfinished) == ("SUPPORTED", ())
    assert (report.findings, report.stopping.saved_episodes) == ((), 30)
    assert not any(c.if_missing or c.only_in_baseline or c.caveats for c in report.comparisons)
    assert report.comparisons[0].stop.alpha == pytest.approx(0.05 / 3)
    assert plain.comparisons == report.comparisons
    marks = Counter(mark.state for row in grid_of(report).rows for mark in row.marks)
    assert (marks["unrun"], marks["missing"]) == (30, 0)
    assert "It stopped at look 1 of 2: a gain is shown." in render(report, "markdown")


def test_a_shortfall_between_stopped_arms_is_judged_on_the_blocks_that_both_ran(planned, store):
    def execute(self, job):
        passing = {"none": 0, "good": 120, "half": 60}[job.cell.arm]
        return (Outcome(task=task, score=float(int(task[1:]) < passing)) for task in job.tasks)

    study = planned({"size": 120, "names": ("none", "good", "half"), "execute": execute})
    run_study(study, store)
    with connect(store) as db:
        report = build_report(db, ReportOptions())
    assert [(c.verdict, c.tasks) for c in report.comparisons] == [("helps", 60)] * 2
    assert report.recommendation.arm == "good" and "shown to beat the other arms" in report.answer
    assert "Main weakness: It stopped early" in report.answer


def test_a_block_is_whole_owners_and_needs_only_their_memories(planned, store):
    study = planned({"owners": 20})
    units = next_units(study, store, StudyHistory(()), "test")
    assert len({unit.build for unit in units if unit.build}) == len({unit.owner for unit in units}) == 10
    assert {len(unit.tasks) for unit in units} == {2}
    rule = study.snapshot.stopping
    assert (rule.cluster, {rule.block_of(unit.owner) for unit in units}) == ("owner", {1})


def test_a_pilot_projects_the_memories_that_it_has_not_built(planned, monkeypatch):
    monkeypatch.setattr(expected_spend, "simulate", cache(expected_spend.simulate))  # for speed
    study = planned({"owners": 20, "names": ("none", "good")})
    runs = [Mock(start=Mock(arm="good"), labels=Mock(memory=memory)) for memory in ("a", "b", "b")]
    with duckdb.connect() as db:  # two cells show the memory b
        db.sql("CREATE TABLE build_costs (build_run TEXT, purpose TEXT, cost_usd DOUBLE)")
        db.sql("INSERT INTO build_costs VALUES ('a', 'write', 2), ('b', 'write', 4), ('b', 'write', 4)")
        memories = arm_memories(db, study, "test", runs)
    results = [Mock(task=task, cost_usd=0.5) for task in ("t0", "t1")]
    cells = [Mock(key=it.key, cost_per_task_usd=0.5, task_results=results) for it in study.snapshot.cells]
    report = Mock(cells=cells, spending=Spending(arms_usd=2, build_usd=6))

    building = pilot._building(study, report, memories)
    whole = pilot._projection(study, "test", report, building)
    assert (building.usd, whole.usd) == (20 * 3, 20 * 3 + 80 * 0.5)
    assert 6 <= building.interval[0] < 60 < building.interval[1] < whole.interval[1]

    def expected(rule):
        sentence = pilot._stopping_sentence(rule, report, whole.usd, building.usd, memories)
        return [float(usd) for usd in re.findall(r"\$([\d.]+)", sentence)]

    # The one comparison runs half of the study or all of it. By task, every memory is taken to be needed.
    by_owner = expected(study.snapshot.stopping)
    assert len(by_owner) == 3 and 50 <= min(by_owner) < max(by_owner) <= 100
    by_task = expected(replace(study.snapshot.stopping, cluster="task"))
    assert by_task == pytest.approx([60 + 0.4 * usd for usd in by_owner], abs=0.01)


def test_stopping_saves_the_memories_that_no_cell_of_a_stopped_arm_went_on_to_need():
    def built(arm, level, owners, partial=False):  # at $3 for each owner
        key = CellKey(arm, {"budget": level})
        return Mock(arm=arm, key=key, owners=range(owners), cost_usd=3.0 * owners, cost_is_partial=partial)

    early, late, whole = built("a", "1", 5), built("a", "2", 10), built("a", "3", 20)
    assert _unbuilt([late, early], 20, {early.key, late.key}) == [30]
    assert _unbuilt([whole, early], 20, {early.key}) == []
    assert _unbuilt([built("a", "1", 5, partial=True)], 20, {early.key}) == [None]


@pytest.mark.parametrize(
    ("kind", "settings", "why"),
    [
        ({"owners": 10}, {}, "it has 10 owners"),
        ({"size": 12}, {}, "it has 12 tasks"),
        ({"carries_over": True}, {}, "memory carries over"),
        ({}, {"analysis": {"cluster": "topic"}}, "has no 'topic'"),
        ({"owners": 40}, {"builds": 3}, "counts builds"),
    ],
)
def test_a_plan_that_cannot_validly_stop_is_refused_with_the_reason(planned, kind, settings, why):
    with pytest.raises(InputError, match=why):
        planned(kind, **settings)


def test_a_shard_is_refused(planned, store):
    with pytest.raises(InputError, match="Shards cannot see"):
        run_study(planned(), store, shard=Shard(1, 2))


def test_a_coupled_study_that_is_cut_short_and_resumed_stops_as_planned_and_verifies(tmp_path):
    with Upstream(answer) as upstream:
        folder = Folder(tmp_path, upstream, tasks=20, stopping={"looks": 2}, couple=True)
        folder.change(max_spend=25 * CALL_USD)
        assert "Shards cannot see" in folder.cli("lock").output
        assert folder.run().unfinished
        folder.change(max_spend=None)
        folder.cli("lock", "--reason", "more money")
        assert not folder.run().unfinished
    assert len(upstream.requests) == 10 * 4  # of each task's five calls, one is shared
    folder.cli("bundle", "--no-bodies", "--output", tmp_path / "bundle")
    shown = study_cli("verify", tmp_path / "bundle").output
    assert "It stopped at look 1 of 2: a gain is shown." in shown and "Verdict: SUPPORTED" in shown
    assert "Spent upstream in the runs reported" in (tmp_path / "bundle" / "report.md").read_text()
    assert "saved 20 episodes" in (tmp_path / "bundle" / "RECEIPT.md").read_text()
    assert json.loads((tmp_path / "bundle" / "report.json").read_text())["stopping"][
        "saved_usd"
    ] == pytest.approx(10 * 5 * CALL_USD)
