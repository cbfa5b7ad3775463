"""Each cell's rate, and each comparison, within the values of a task attribute."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

import numpy as np
from msgspec.structs import asdict

from memtoll.analyzer.report.data.attributes import Values
from memtoll.analyzer.report.data.grid import Mask
from memtoll.analyzer.report.data.loaded import CellPair, ReportData
from memtoll.analyzer.report.data.names import natural_order
from memtoll.analyzer.report.gains.effects import gain_of, measure
from memtoll.analyzer.report.model.gains import RateAt, RatesBy, Stratum
from memtoll.proxy.common.cell import value_order

_DIFFICULTY = ("easy", "medium", "hard")


def stratify(data: ReportData, pairs: Sequence[CellPair], by: Mapping[str, Values]) -> tuple[Stratum, ...]:
    gains = {pair: gain_of(data, pair) for pair in pairs if by}
    strata = []
    for attribute, values in by.items():
        unlabelled = np.array([task not in values for task in data.grid.tasks], np.bool_)
        for pair, gain in gains.items():
            # A task's value may have been lost with its row.
            maybe = unlabelled & ~data.paired(pair)
            strata += [
                Stratum(**asdict(measure(data, pair, gain, tasks, maybe)), attribute=attribute, value=value)
                for value, tasks in _groups(data, values)
                if (tasks & gain.paired).any()
            ]
    return tuple(strata)


def rates_by(data: ReportData, pairs: Sequence[CellPair], by: Mapping[str, Values]) -> tuple[RatesBy, ...]:
    found, shared = [], _shared_tasks(data, pairs) if by else []
    for attribute, values in by.items():
        for index, cell in enumerate(data.cells):
            rates = tuple(
                RateAt(value, len(scores), fmean(scores))
                for value, tasks in _groups(data, values)
                if len(scores := data.grid.score[index][tasks & shared[index]])
            )
            if named := [it.rate for it in rates if it.value is not None]:
                found.append(
                    RatesBy(cell.arm, cell.factors, attribute=attribute, rates=rates, mean=fmean(named))
                )
    return tuple(found)


def _shared_tasks(data: ReportData, pairs: Sequence[CellPair]) -> list[Mask]:
    """For each cell, the tasks that it, its baseline and that baseline's other arms all scored.

    With no baseline, those that every cell at its factor values scored.
    """
    shared = [data.grid.scored(index) for index in range(len(data.cells))]
    groups: dict[object, set[int]] = defaultdict(set)
    for pair in pairs:
        if data.paired(pair).any():
            groups[pair[0]].update(pair)
    for index, cell in enumerate(() if pairs else data.cells):
        if shared[index].any():
            groups[frozenset(cell.factors.items())].add(index)
    for cells in groups.values():
        common = np.logical_and.reduce([shared[index] for index in cells])
        for index in cells:
            shared[index] = common
    return shared


def _groups(data: ReportData, values: Values) -> Iterator[tuple[str | None, Mask]]:
    held = [values.get(task) for task in data.grid.tasks]
    numbers = {value: number for number, value in enumerate(sorted(set(held), key=_stratum_order))}
    numbered = np.array([numbers[value] for value in held])
    return ((value, numbered == number) for value, number in numbers.items())


def _stratum_order(value: str | None) -> tuple[object, ...]:
    """From easy to hard, then numbers by size, then other text, then the tasks with no value."""
    if value is None:
        return (len(_DIFFICULTY) + 1,)
    rank = _DIFFICULTY.index(value.casefold()) if value.casefold() in _DIFFICULTY else len(_DIFFICULTY)
    return rank, value_order(value)[:2], natural_order(value)
