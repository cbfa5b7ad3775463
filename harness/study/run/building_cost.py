"""What the memories that a pilot built cost, and how many more the study needs."""

from collections.abc import Sequence
from dataclasses import dataclass

from duckdb import DuckDBPyConnection

from memtoll.harness.study.plan.history import StudyRun
from memtoll.harness.study.plan.load import Study
from memtoll.harness.study.plan.schema import Split

_COSTS = """
    SELECT build_run, fsum(cost_usd) FROM (SELECT DISTINCT build_run, purpose, cost_usd FROM build_costs)
    GROUP BY build_run
"""


@dataclass(frozen=True)
class ArmMemories:
    costs: tuple[float, ...]
    """Of each memory that was built. One that cells share counts once."""
    needed: int
    """For one trial of all the tasks."""


def arm_memories(
    db: DuckDBPyConnection, study: Study, split: Split, runs: Sequence[StudyRun]
) -> dict[str, ArmMemories]:
    """For each arm whose `runs` used a built memory."""
    cost_of = dict(db.sql(_COSTS).fetchall())
    used: dict[str, set[str]] = {}
    for run in runs:
        if run.labels.memory and run.start.arm:
            used.setdefault(run.start.arm, set()).add(run.labels.memory)
    tasks = study.tasks(split)
    needed = {study.runner.build_of(cell.key, task) for cell in study.snapshot.cells for task in tasks}
    return {
        arm: ArmMemories(
            tuple(cost_of.get(memory) or 0.0 for memory in sorted(memories)),
            max(sum(build.arm == arm for build in needed if build), len(memories)),
        )
        for arm, memories in used.items()
    }
