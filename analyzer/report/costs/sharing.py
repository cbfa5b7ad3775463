"""Sharing out what no scored task paid for itself: the calls of unscored tasks, and calls with no task.

They go in equal parts to the episodes of their owner's other tasks, or else to the cell's. An episode that
ran and is missing its score takes its part too, so that a missing score does not make others cost more.
"""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
from duckdb import DuckDBPyConnection

from memtoll.analyzer.db.queries import exact_sum, named_rows
from memtoll.analyzer.report.data.grid import ScoreGrid
from memtoll.analyzer.stats import Floats

Measure = Literal["input_tokens", "output_tokens", "cost_usd"]

_UNTASKED = f"""
    SELECT cell, owner, coalesce(sum(input_tokens), 0)::DOUBLE AS input_tokens,
        coalesce(sum(output_tokens), 0)::DOUBLE AS output_tokens,
        if(bool_or(cost_unknown), 'nan', coalesce({exact_sum("cost_usd")}, 0)) AS cost_usd
    FROM report_calls WHERE task IS NULL GROUP BY cell, owner ORDER BY cell, owner
"""


@dataclass(frozen=True)
class Shared:
    """What is added to one episode of a cell, in one measure. NaN is unknown."""

    from_owner: Floats
    """For an episode of each task, from that task's owner."""
    from_unscored: Floats
    """For any episode, from each unscored task that has no owner to go to."""
    from_untasked: float
    """For any episode, from the calls with neither a task nor such an owner."""

    @property
    def per_episode(self) -> Floats:
        return np.asarray(self.from_owner + self.from_unscored.sum() + self.from_untasked)


@dataclass(frozen=True)
class CellSharing:
    shared: dict[Measure, Shared]
    has_untasked: bool


def load_sharing(db: DuckDBPyConnection, grid: ScoreGrid) -> list[CellSharing | None]:
    """For each cell. None if it has nothing to share out."""
    untasked = named_rows(db, _UNTASKED)
    found: list[CellSharing | None] = []
    for cell, unscored in enumerate(grid.unscored):
        rows = [row for row in untasked if row["cell"] == cell]
        if rows or unscored.any():
            shared = {measure: _share_out(grid, cell, measure, rows) for measure in get_args(Measure)}
            found.append(CellSharing(shared, bool(rows)))
        else:
            found.append(None)
    return found


def _share_out(grid: ScoreGrid, cell: int, measure: Measure, untasked: list[dict[str, Any]]) -> Shared:
    owners, unscored = grid.owner[cell], grid.unscored[cell]
    episodes = np.where(unscored, 0, grid.costed[cell])
    uses = np.bincount(owners, episodes, len(grid.owner_numbers)).astype(float)
    # Number 0 stands for no owner. The only owner in a cell is as good as none.
    uses[0] = 0
    uses[uses == episodes.sum()] = 0

    has_cost = unscored & (grid.averaged[cell] > 0)
    amounts = np.where(has_cost, getattr(grid, measure)[cell] * grid.averaged[cell], 0.0)
    is_owned = uses[owners] > 0
    owed = np.bincount(owners, np.where(is_owned, amounts, 0.0), len(uses)).astype(float)
    loose = 0.0
    for row in untasked:
        if uses[owner := grid.owner_numbers.get(row["owner"], 0)]:
            owed[owner] += row[measure]
        else:
            loose += row[measure]
    everyone = float(episodes.sum()) or np.nan
    per_use = owed / np.maximum(uses, 1)
    return Shared(per_use[owners], np.where(is_owned, 0.0, amounts) / everyone, loose / everyone)
