"""What stopping early left unrun, and what that would have cost."""

import math
from collections.abc import Sequence

from memtoll.analyzer.report.data.loaded import CellPair, ReportData
from memtoll.analyzer.report.model.cells import Cell
from memtoll.analyzer.report.model.costs import BuildCost
from memtoll.analyzer.report.options import OWNER
from memtoll.analyzer.report.stopping.decisions import blocks_needed
from memtoll.analyzer.report.stopping.model import Stopping
from memtoll.proxy.common.cell import CellKey


def tasks_needed(data: ReportData, pairs: Sequence[CellPair]) -> dict[CellKey, int]:
    """How many tasks each cell of a study that stops early is to run."""
    if not (rule := data.options.stopping):
        return {}
    stops = {data.cells[arm]: look.stop for (_, arm), look in data.looks.items()}
    needed = blocks_needed(rule, [(data.cells[base], data.cells[arm]) for base, arm in pairs], stops)
    return {cell: rule.tasks[blocks - 1] for cell, blocks in needed.items()}


def savings(
    data: ReportData, pairs: Sequence[CellPair], cells: Sequence[Cell], builds: Sequence[BuildCost]
) -> Stopping | None:
    if not (rule := data.options.stopping):
        return None
    needed, episodes, amounts = tasks_needed(data, pairs), 0, []
    planned = next((look.planned for look in data.looks.values()), slice(None))
    for index, cell in enumerate(cells):
        has_run = int(data.grid.episodes[index][planned].sum())  # a pilot may have gone further
        unrun = rule.tasks[-1] * rule.trials - max(
            needed.get(cell.key, rule.tasks[-1]) * rule.trials, has_run
        )
        if unrun > 0:
            episodes += unrun
            amounts.append(None if cell.cost_per_task_usd is None else unrun * cell.cost_per_task_usd)
    if data.units.name == OWNER:
        amounts += _unbuilt(builds, rule.units[-1], {it for it, n in needed.items() if n < rule.tasks[-1]})
    return Stopping(
        looks=rule.looks,
        planned_tasks=rule.tasks[-1],
        in_full=rule.in_full,
        saved_episodes=episodes,
        saved_usd=None if None in amounts else math.fsum(filter(None, amounts)),
    )


def _unbuilt(builds: Sequence[BuildCost], owners: int, stopped: set[CellKey]) -> list[float | None]:
    """An arm's cells share its memories, so only the one that went furthest counts."""
    furthest = {
        built.arm: built for built in sorted(builds, key=lambda it: (len(it.owners), it.key not in stopped))
    }
    return [
        None
        if built.cost_is_partial or built.cost_usd is None
        else built.cost_usd * max(owners / len(built.owners) - 1, 0)
        for built in furthest.values()
        if built.owners and built.key in stopped
    ]
