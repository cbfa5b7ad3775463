"""Each cell's success and cost, and each arm's totals."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import asdict, replace

from memtoll.analyzer.report.arithmetic import share
from memtoll.analyzer.report.costs.purposes import totals
from memtoll.analyzer.report.data.grid import ScoreGrid
from memtoll.analyzer.report.data.loaded import CellPair, ReportData, mean
from memtoll.analyzer.report.model.cells import ArmTotals, Cell, TaskResult
from memtoll.analyzer.stats import Floats, Interval
from memtoll.analyzer.stats.paired import by_unit
from memtoll.analyzer.stats.rates import clustered_rate, effective_units, pass_hat_k, wilson
from memtoll.analyzer.stats.repeats import widened


def describe_cells(data: ReportData) -> tuple[Cell, ...]:
    cells = [_cell(data, index) for index in range(len(data.cells))]
    points = [_point(cell) for cell in cells]
    placed = set(filter(None, points))

    def is_dominated(success: float, cost: float) -> bool:
        return any(other[0] >= success and other[1] <= cost for other in placed - {(success, cost)})

    return tuple(
        replace(cell, on_frontier=not is_dominated(*point)) if point else cell
        for cell, point in zip(cells, points, strict=True)
    )


def _point(cell: Cell) -> tuple[float, float] | None:
    if cell.success_rate is None or cell.cost_per_task_usd is None:
        return None
    return round(cell.success_rate, 12), round(cell.cost_per_task_usd, 12)


def _cell(data: ReportData, index: int) -> Cell:
    grid, costs, name = data.grid, data.costs[index], data.cells[index]
    scored = grid.scored(index)
    trials = grid.trials[index][scored]
    rate = mean(grid.score[index][scored])
    all_pass = pass_hat_k(grid.passes[index][scored], trials)
    cost_per_task = data.cost_per_task(index)
    sums = totals([costs])
    return Cell(
        arm=name.arm,
        factors=name.factors,
        tasks=len(trials),
        trials=int(trials.max(initial=0)),
        min_trials=int(trials.min()) if len(trials) else 0,
        episodes=int(trials.sum()),
        passed=int(grid.passed(index).sum()),
        success_rate=rate,
        interval=None if rate is None else _rate_interval(data, index, rate),
        pass_hat_k={str(k): chance for k, chance in all_pass.items()},
        errored_episodes=int(grid.errors[index].sum()),
        missing_episodes=int(grid.episodes[index].sum() - trials.sum()) - costs.teaching_episodes,
        unscored_tasks=int(grid.unscored[index].sum()),
        costed_episodes=costs.costed_episodes,
        cost_source=costs.source,
        cost_per_task_usd=cost_per_task,
        cost_per_success_usd=share(cost_per_task, all_pass.get(1)),
        latency_s=costs.latency_s,
        cache_hit_rate=costs.cache_hit_rate,
        cost_places=costs.places,
        purposes=costs.purposes,
        prompt=costs.prompt,
        task_results=_task_results(grid, index),
        **asdict(sums),
    )


def _rate_interval(data: ReportData, index: int, rate: float) -> Interval | None:
    scored = data.grid.scored(index)
    scores = data.grid.score[index][scored]
    sums, sizes = by_unit(scores, data.clusters_of(scored))
    if data.units.numbers is not None and len(sizes) == 1:
        return None
    if data.units.large:
        interval = clustered_rate(scores, sums, sizes)
    else:
        units = effective_units(sizes)
        interval = wilson(rate * units, units)
    crossed = data.crossed({index: 1}, scores, scored)
    return widened(interval, rate, crossed, (0.0, 1.0)) if crossed else interval


def _task_results(grid: ScoreGrid, index: int) -> tuple[TaskResult, ...]:
    present = grid.episodes[index] > 0

    def known(values: Floats) -> list[float | None]:
        chosen = values[index][present].round(12)
        result: list[float | None] = np.where(np.isnan(chosen), np.array(None), chosen).tolist()
        return result

    return tuple(
        map(
            TaskResult,
            grid.tasks[present],
            grid.trials[index][present].tolist(),
            known(grid.score),
            np.where(grid.scored(index), grid.passed(index), np.array(None))[present].tolist(),
            grid.errors[index][present].tolist(),
            known(grid.input_tokens),
            known(grid.output_tokens),
            known(grid.cost_usd),
        )
    )


def pool_arms(data: ReportData, pairs: Sequence[CellPair]) -> tuple[ArmTotals, ...]:
    pooled = []
    for arm in dict.fromkeys(cell.arm for cell in data.cells):
        costs = [costs for cell, costs in zip(data.cells, data.costs, strict=True) if cell.arm == arm]
        own = [pair for pair in pairs if data.cells[pair[1]].arm == arm]
        cost, inputs, outputs = (data.ratio(own, of) for of in ("cost_usd", "input_tokens", "output_tokens"))
        pooled.append(ArmTotals(arm, len(costs), cost, inputs, outputs, **asdict(totals(costs))))
    return tuple(pooled)
