"""What `study run` would do and what `study lock` did, in words."""

import tomllib
from collections.abc import Iterator

from memtoll.analyzer.document import numbers
from memtoll.analyzer.report.stopping.model import StoppingRule
from memtoll.harness.study.plan.history import read_study_history
from memtoll.harness.study.plan.load import Study
from memtoll.harness.study.plan.lock import lock_in_force
from memtoll.harness.study.plan.lock_file import Revision, read_lock
from memtoll.harness.study.plan.privacy import Redactor
from memtoll.harness.study.plan.schema import Split
from memtoll.harness.study.plan.snapshot import checkout_state
from memtoll.harness.study.plan.stopping import NO_SHARDS
from memtoll.harness.study.run import schedule
from memtoll.harness.study.run.blocks import next_units
from memtoll.harness.study.run.schedule import WHOLE, Shard
from memtoll.harness.study.verdict.statements import statement
from memtoll.proxy.store import Store


def describe_run(study: Study, store: Store, split: Split, shard: Shard) -> Iterator[str]:
    plan, snapshot = study.plan, study.snapshot
    state = "locked" if lock_in_force(study) else "exploratory: not locked"
    tasks = numbers.counted(len(study.tasks(split)), f"{split} task")
    yield f"{plan.name} ({state})"
    trials = numbers.counted(plan.trials, "order" if plan.orders else "build" if plan.builds else "trial")
    yield f"{numbers.counted(len(snapshot.cells), 'cell')}, {tasks}, {trials}"
    yield from (f"Claim: {statement(claim, plan)}" for claim in plan.claims)
    if snapshot.imported:
        yield from (f"Reads {label}" for label in snapshot.inputs)
        return
    cap = "no cap on spend" if plan.max_spend is None else f"a cap of {numbers.usd(plan.max_spend)}"
    share = "" if shard == WHOLE else f", of which shard {shard} gets its part"
    coupled = ", coupled" if plan.couple else ""
    yield f"{study.runner.parallel()} at a time{coupled}, with {cap}{share}"
    history = read_study_history(store, plan.name)
    units = next_units(study, store, history, split, shard)
    if rule := snapshot.rule_for(split):
        yield from _describe_stopping(rule)
        yield "Only the next block is listed, since its scores decide what follows."
    work = list(schedule.left_to_do(units, history, snapshot.scorers[split]))
    left, planned = sum(len(it.tasks) for it in work), sum(len(unit.tasks) for unit in units)
    yield f"\nTo run: {left:,} of {numbers.counted(planned, 'episode')}{', in this order' if work else ''}"
    for build in dict.fromkeys(it.build for it in work if it.build):
        yield f"  {build.label}: build its memory, unless that is done"
    redactor = Redactor(tomllib.loads(study.text))
    for it in work:
        how = ", scored again" if it.earlier else ", resumed" if it.resumes else ""
        yield f"  {it.label}: {numbers.counted(len(it.tasks), 'task')}{how}"
        if command := study.runner.describe(it.cell.key, it.trial, it.tasks):
            yield f"    {redactor.without_keys(command)}"


def _describe_stopping(rule: StoppingRule) -> Iterator[str]:
    first = numbers.counted(rule.tasks[0], "task")
    yield f"An arm may stop at any of {numbers.counted(rule.looks, 'look')}, the first after {first}."
    if rule.in_full:
        yield f"A claim needs all the tasks of {numbers.series(cell.label for cell in rule.in_full)}."
    yield f"It must be run whole. {NO_SHARDS}"


def describe_lock(study: Study, revision: Revision | None) -> Iterator[str]:
    """What `lock_study` did."""
    lock = read_lock(study.lock_file)
    if not (lock and revision):
        yield f"{study.lock_file} already holds this plan."
        return
    snapshot, before = revision.snapshot, numbers.counted(revision.episodes_before, "test episode")
    if len(lock.revisions) > 1:
        yield f"Recorded deviation {len(lock.revisions) - 1} in {study.lock_file}, after {before}:"
        yield from (f"  {change}" for change in revision.changes or ["the plan itself is as it was"])
        return
    yield f"Locked plan {snapshot.design[:12]} in {study.lock_file}. Publish that file to pre-register it."
    yield from (f"  claim: {statement(claim, study.plan)}" for claim in study.plan.claims)
    yield from (f"  code in {label}: {checkout_state(it)}" for label, it in snapshot.checkouts.items())
    if snapshot.stopping:
        yield from _describe_stopping(snapshot.stopping)
    if snapshot.imported or revision.episodes_before:
        existing = "Its results" if snapshot.imported else before
        yield f"{existing} existed before the lock, so this is no pre-registration. The report says so."
