"""Builds for each task's owner, and work in rounds, through a small kind that calls no model."""

from dataclasses import replace

import pytest

from memtoll.harness.study.plan import load
from memtoll.harness.study.plan.kind import Build, RunningKind
from memtoll.harness.study.plan.schema import Plan
from memtoll.harness.study.run.coordinator import run_study
from memtoll.harness.study.run.schedule import Shard, full_run
from memtoll.proxy.common.errors import MemtollError
from memtoll.proxy.store import Store, folder
from memtoll.proxy.store.records import Outcome, Scoring

OWNERS = ("ann", "bo", "cy")


class OwnersKind(RunningKind):
    """A task passes if it was given its own owner's memory."""

    shape = Plan
    template = None

    def __init__(self, plan, file):
        super().__init__(plan, file)
        self.built, self.broken = [], None

    def arms(self):
        return ["none", "notes"]

    def tasks(self, split):
        return {f"{owner}-{n}": {} for n in (1, 2) for owner in OWNERS} if split == "test" else {}

    def inputs(self):
        return {}

    def identity(self, cell, split):
        return []

    def build_of(self, cell, task):
        return Build(cell.arm, task.partition("-")[0]) if cell.arm == "notes" else None

    def build(self, build, work):
        if build.identity == self.broken:
            raise MemtollError("broken")
        self.built.append(build.identity)
        (work.folder / "owner").write_text(build.identity)

    def execute(self, job):
        owner = (job.memory / "owner").read_text() if job.memory else None
        return (Outcome(task=task, score=float(task.partition("-")[0] == owner)) for task in job.tasks)


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.setattr(load, "kind_named", lambda name: OwnersKind)
    (tmp_path / "study.toml").write_text('name = "s"\nbaseline = "none"\nupstream = "http://127.0.0.1:1/v1"')
    return load.load_study(tmp_path)


def by_owner(study, enough):
    """One owner's tasks a round, until `enough` tasks have passed with a memory."""
    units = full_run(study, "test")

    def rounds(history):
        scored = history.scored(study.snapshot.cells[1].identities["test"])
        if sum(it.outcome.score for it in scored.values()) >= enough:
            return []
        owner = OWNERS[len(scored) // 2]
        return [replace(it, tasks=tuple(t for t in it.tasks if t.startswith(owner))) for it in units]

    return rounds


def test_each_owners_memory_is_built_once_and_in_one_shard(study, tmp_path):
    stores = [Store(tmp_path / f"node-{n}") for n in (1, 2)]
    assert sum(run_study(study, it, shard=Shard(n, 2)).finished for n, it in enumerate(stores, 1)) == 12
    assert sorted(study.kind.built) == list(OWNERS)
    records = [
        record for it in stores for segment in it.segments() for record in folder.SegmentReader(segment)
    ]
    scorings = [record for record in records if isinstance(record, Scoring) and record.arm == "notes"]
    assert [outcome.score for scoring in scorings for outcome in scoring.outcomes] == [1] * 6


def test_rounds_stop_by_their_rule_and_build_only_what_they_need(study, store):
    summary = run_study(study, store, rounds=by_owner(study, enough=4))
    assert (summary.finished, summary.unfinished, study.kind.built) == (8, 0, ["ann", "bo"])


def test_no_round_follows_an_unfinished_one_and_a_resume_goes_on_from_it(study, store):
    study.kind.broken = "bo"
    summary = run_study(study, store, rounds=by_owner(study, enough=6))
    assert (summary.finished, summary.unfinished, study.kind.built) == (6, 2, ["ann"])
    study.kind.broken = None
    assert run_study(study, store, rounds=by_owner(study, enough=6)).finished == 6


def test_a_segment_is_not_read_through_again_in_later_rounds(study, store, monkeypatch):
    decode, read, counts = folder.decode, [], []

    def counting(file):
        yield from decode(file)
        read.append(file.name)

    def rounds(history):
        counts.append(read.count(read[0]) if read else 0)
        return by_owner(study, enough=6)(history)

    monkeypatch.setattr(folder, "decode", counting)
    run_study(study, store, rounds=rounds)
    assert counts[1] == counts[2] == counts[3] > 0
