"""Handing out a study that stops early, a block at a time.

Nothing is remembered between rounds: each decision is made again from the tape, as a report makes it. So a
resume or a pilot cannot change one.
"""

from functools import cache

from memtoll.analyzer.db.connect import connect
from memtoll.harness.study.plan.history import StudyHistory, names
from memtoll.harness.study.plan.load import Study
from memtoll.harness.study.plan.schema import Split
from memtoll.harness.study.plan.stopping import NO_SHARDS
from memtoll.harness.study.run import schedule
from memtoll.harness.study.run.schedule import WHOLE, Shard, Unit
from memtoll.harness.study.verdict.analysis import blocks_to_run, narrowed
from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.store import Store


def next_units(
    study: Study, store: Store, history: StudyHistory, split: Split, shard: Shard = WHOLE
) -> list[Unit]:
    """The whole shard; or in a study that stops early, the first unfinished block of the cells that go on."""
    if not study.snapshot.rule_for(split):
        return schedule.full_run(study, split, shard)
    if shard != WHOLE:
        raise InputError(f"{NO_SHARDS} Run the study whole, or remove [stopping].", settings=("shard",))
    needed = cache(lambda: _blocks_needed(study, store, history))  # the first block waits for no decision
    for number, tasks in enumerate(study.snapshot.blocks, 1):
        cells = [cell for cell in study.snapshot.cells if number == 1 or needed()[cell.key] >= number]
        units = schedule.block_run(study, split, cells, tasks)
        if any(schedule.left_to_do(units, history, study.snapshot.scorers[split])):
            return units
    return []


def _blocks_needed(study: Study, store: Store, history: StudyHistory) -> dict[CellKey, int]:
    snapshot = study.snapshot
    runs = history.of({cell.identities["test"] for cell in snapshot.cells})
    runs = [run for run in runs if run.labels.trial <= study.plan.trials]
    with connect(store, prices=study.prices) as db:
        return blocks_to_run(db, snapshot, narrowed(db, snapshot, "test", names(runs)))
