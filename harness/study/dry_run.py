"""What `run` would do, in words."""

import tomllib
from collections.abc import Iterator

from memtoll.analyzer.render import numbers
from memtoll.harness.study import schedule
from memtoll.harness.study.ledger import read_ledger
from memtoll.harness.study.loading import Study
from memtoll.harness.study.lock import lock_in_force
from memtoll.harness.study.plan import Split
from memtoll.harness.study.privacy import Censor
from memtoll.harness.study.schedule import WHOLE, Shard
from memtoll.harness.study.statements import statement
from memtoll.proxy.store import Store


def describe_run(study: Study, store: Store, split: Split, shard: Shard) -> Iterator[str]:
    plan, snapshot = study.plan, study.snapshot
    state = "locked" if lock_in_force(study) else "exploratory: not locked"
    tasks = numbers.counted(len(study.tasks(split)), f"{split} task")
    yield f"{plan.name} ({state})"
    yield f"{numbers.counted(len(snapshot.cells), 'cell')}, {tasks}, {numbers.counted(plan.trials, 'trial')}"
    yield from (f"Claim: {statement(claim, plan)}" for claim in plan.claims)
    if snapshot.imported:
        yield from (f"Reads {label}" for label in snapshot.inputs)
        return
    cap = "no cap on spend" if plan.max_spend is None else f"a cap of {numbers.usd(plan.max_spend)}"
    share = "" if shard == WHOLE else f", of which shard {shard} gets its part"
    yield f"{study.kind.parallel()} at a time{', coupled' * plan.couple}, with {cap}{share}"
    units = schedule.full_run(study, split, shard)
    work = list(schedule.left_to_do(units, read_ledger(store, plan.name), snapshot.scorers[split]))
    left, planned = sum(len(it.tasks) for it in work), sum(len(unit.tasks) for unit in units)
    yield f"\nTo run: {left:,} of {numbers.counted(planned, 'episode')}{', in this order' * bool(work)}"
    for build in dict.fromkeys(it.unit.build for it in work if it.unit.build):
        yield f"  {build.arm}: build its memory, unless that is done"
    censor = Censor(tomllib.loads(study.text))
    for it in work:
        how = ", scored again" if it.earlier else ", resumed" if it.resumes else ""
        yield f"  {it.unit.label}: {numbers.counted(len(it.tasks), 'task')}{how}"
        if command := study.kind.describe(it.unit.cell.name, it.unit.trial, it.tasks):
            yield f"    {censor.target(command)}"
