"""Writing memory apart from reading it, for each owner, and the uses after which the writing has paid off.

Only *upfront* writing is spread over uses. What is written after each answer comes again with every task.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from duckdb import DuckDBPyConnection

from memtoll.analyzer.db.queries import exact_sum, named_rows
from memtoll.analyzer.report.arithmetic import share
from memtoll.analyzer.report.data.loaded import CellPair, ReportData, mean
from memtoll.analyzer.report.data.names import natural_order
from memtoll.analyzer.report.toll.model import OwnerCost, Writing


def _dollars(where: str) -> str:
    known = exact_sum(f"if({where}, toll_usd, 0)")
    return f"if(bool_or({where} AND toll_unknown), NULL, coalesce({known}, 0))"


# Upfront is in an unscored task, or before the first task call of its episode. With no task, it is before the
# first of its lineage; or, where task calls do name their tasks, between tasks and not in a worker.
_BY_OWNER = f"""
    WITH attempts AS (
        SELECT cell, task, trial, min(began_s) AS attempt_s
        FROM report_calls WHERE is_task_call AND task IS NOT NULL GROUP BY ALL
    ),
    lineages AS (
        SELECT cell, root, min(began_s) AS lineage_s FROM report_calls WHERE is_task_call GROUP BY ALL
    ),
    placed AS (
        SELECT *, writes AND purpose <> 'compression' AND if(
            task IS NULL,
            began_s < coalesce(lineage_s, 'inf')
                OR (NOT is_background AND cell IN (SELECT cell FROM attempts)),
            began_s < coalesce(attempt_s, 'inf') OR is_unscored IS true
        ) AS is_upfront
        FROM report_calls
        LEFT JOIN attempts USING (cell, task, trial)
        LEFT JOIN lineages USING (cell, root)
        LEFT JOIN (SELECT cell, task, trial, is_unscored FROM report_episodes) USING (cell, task, trial)
        WHERE cause IS NOT NULL OR toll_usd > 0 OR toll_unknown
    ),
    uses AS (
        SELECT cell, owner, count(*) AS uses FROM report_episodes
        WHERE NOT is_unscored AND cost_source IS NOT NULL GROUP BY ALL
    )
    SELECT cell, owner, coalesce(any_value(uses), 0) AS uses, {_dollars("writes")} AS write_usd,
        {_dollars("NOT writes")} AS read_usd, {_dollars("is_upfront")} AS upfront_usd
    FROM placed LEFT JOIN uses USING (cell, owner) GROUP BY cell, owner
"""


@dataclass(frozen=True)
class _Upfront:
    """A cell's upfront writing. NaN is unknown."""

    usd: float
    memories: int
    episodes: int

    @property
    def per_memory(self) -> float:
        return self.usd / self.memories

    @property
    def per_episode(self) -> float:
        return self.usd / self.episodes if self.episodes else math.nan


def _sum(rows: Sequence[dict[str, Any]], column: str) -> float:
    return math.fsum(math.nan if row[column] is None else row[column] for row in rows)


def _known(amount: float) -> float | None:
    return None if math.isnan(amount) else amount


def break_even(extra_once: float | None, extra_per_task: float | None) -> int | None:
    """The tasks after which a saving on each has made up for a cost that is paid once."""
    if extra_once is None or extra_per_task is None or extra_per_task >= 0:
        return None
    return max(math.ceil(round(extra_once / -extra_per_task, 6)), 1)


def load_writing(db: DuckDBPyConnection, data: ReportData, pairs: Sequence[CellPair]) -> tuple[Writing, ...]:
    """For each cell whose memory was written to in its own calls."""
    if not db.execute("SELECT 1 FROM report_calls LIMIT 1").fetchall():
        return ()
    by_cell = defaultdict(list)
    for row in named_rows(db, _BY_OWNER):
        by_cell[row["cell"]].append(row)
    upfront = []
    for cell in range(len(data.cells)):
        owners_of_tasks, episodes = data.grid.owners_and_uses(cell)
        # A library may name the owner in memory's calls alone.
        memories = max(owners_of_tasks, sum(row["owner"] is not None for row in by_cell[cell]))
        upfront.append(_Upfront(_sum(by_cell[cell], "upfront_usd"), memories, episodes))
    baselines = {arm: base for base, arm in pairs}
    return tuple(
        _writing(data, cell, baselines.get(cell), rows, upfront)
        for cell, rows in sorted(by_cell.items())
        if _sum(rows, "write_usd") != 0 and any(row["write_usd"] or row["read_usd"] for row in rows)
    )


def _writing(
    data: ReportData, cell: int, base: int | None, rows: Sequence[dict[str, Any]], upfront: Sequence[_Upfront]
) -> Writing:
    own, asked = upfront[cell], data.options.uses

    def at_uses(side: int, per_task: float | None) -> tuple[float, float]:
        """A task's cost without the upfront writing, and with it spread over the uses."""
        written = upfront[side]
        running = (math.nan if per_task is None else per_task) - written.per_episode
        return running, running + (written.per_memory / asked if asked else written.per_episode)

    ratio = uses_to_break_even = None
    if base is not None:
        before, after = map(at_uses, (base, cell), map(mean, data.paired_amounts((base, cell), "cost_usd")))
        ratio = share(_known(after[1]), _known(before[1]))
        extra_once = _known(own.per_memory - upfront[base].per_memory)
        uses_to_break_even = (
            break_even(extra_once, _known(round(after[0] - before[0], 14))) if own.usd else None
        )
    uses = asked or own.episodes / own.memories
    owned = sorted((row for row in rows if row["owner"]), key=lambda row: natural_order(row["owner"]))
    return Writing(
        data.cells[cell].arm,
        data.cells[cell].factors,
        write_usd=_known(_sum(rows, "write_usd")),
        read_usd=_known(_sum(rows, "read_usd")),
        upfront_usd=_known(own.usd),
        memories=own.memories,
        uses=uses,
        upfront_per_use_usd=share(_known(own.per_memory), uses),
        cost_per_task_usd=_known(at_uses(cell, data.cost_per_task(cell))[1]),
        cost_ratio=ratio,
        break_even_uses=uses_to_break_even,
        owners=tuple(OwnerCost(**{name: row[name] for name in OwnerCost.__struct_fields__}) for row in owned),
    )
