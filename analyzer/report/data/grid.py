"""Scores and costs for each cell and task, as arrays indexed [cell, task]. NaN is unknown."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from duckdb import DuckDBPyConnection
from numpy.typing import NDArray

from memtoll.analyzer.report.data.episodes import gather_episodes
from memtoll.analyzer.report.data.names import natural_order
from memtoll.analyzer.report.options import ReportOptions
from memtoll.analyzer.stats import Floats, Integers
from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.common.errors import InputError

_COUNTS = ("episodes", "trials", "passes", "errors", "crashes", "costed", "averaged", "owner")
_MEANS = ("score", "held_out_score", "input_tokens", "output_tokens", "cost_usd")

Mask = NDArray[np.bool_]
TaskSubset = Mask | Integers
"""Some of the tasks, as a mask or as indexes."""


def tasks_passed(passes: Integers, trials: Integers) -> Mask:
    """A task passes when at least half of its trials do."""
    return np.asarray((passes > 0) & (2 * passes >= trials))


@dataclass(frozen=True)
class ScoreGrid:
    tasks: NDArray[np.object_]
    episodes: Integers
    """Every episode, scored or not. Held-out trials are in none of the counts or scores."""
    trials: Integers
    """Scored episodes."""
    passes: Integers
    errors: Integers
    crashes: Integers
    """Episodes with no score and an error that may be the agent's, unless those were declared failures."""
    score: Floats
    held_out_score: Floats
    graded: bool
    input_tokens: Floats
    output_tokens: Floats
    cost_usd: Floats
    """These three are means per episode, of the calls that name the task."""
    averaged: Integers
    """The episodes in those means."""
    costed: Integers
    """The episodes whose cost is on record, if only in calls with no task. Held-out trials are in both."""
    unscored: Mask
    """No arm scored the task, and the cell has others to share its cost."""
    owner: Integers
    owner_numbers: dict[str | None, int]
    """0 stands for no owner."""

    def owners_and_uses(self, cell: int) -> tuple[int, int]:
        """How many memories the cell has, and how many episodes they served."""
        uses = np.where(self.unscored[cell], 0, self.costed[cell])
        return max(int(np.count_nonzero(np.unique(self.owner[cell][uses > 0]))), 1), int(uses.sum())

    def scored(self, cell: int) -> Mask:
        return np.asarray(self.trials[cell] > 0)

    def passed(self, cell: int, tasks: TaskSubset | slice = slice(None)) -> Mask:
        return tasks_passed(self.passes[cell][tasks], self.trials[cell][tasks])

    def names(self, chosen: Mask) -> tuple[str, ...]:
        return tuple(self.tasks[chosen])


def load_grid(db: DuckDBPyConnection, cells: Sequence[CellKey], options: ReportOptions) -> ScoreGrid:
    """Also leaves the temporary tables `report_episodes` and `report_task_costs`."""
    low, high = options.score_range
    gather_episodes(db, cells, options)
    # Scores are summed as integers, so that the order of the trials cannot change the last digit.
    db.execute(
        """CREATE OR REPLACE TEMP TABLE report_task_scores AS
        WITH scaled AS (
            SELECT *, round((value - $low) / ($high - $low) * 1e15)::BIGINT AS scaled FROM report_episodes
        )
        SELECT cell, task,
            count(*) FILTER (NOT held_out) AS episodes,
            count(value) FILTER (NOT held_out) AS trials,
            count(*) FILTER (NOT held_out AND value >= $mark) AS passes,
            count(*) FILTER (NOT held_out AND error <> '') AS errors,
            count(*) FILTER (NOT (held_out OR in_outage OR $errors_fail) AND error <> '' AND value IS NULL)
                AS crashes,
            sum(scaled) FILTER (NOT held_out) / 1e15 / trials AS score,
            sum(scaled) FILTER (held_out) / 1e15 / count(value) FILTER (held_out) AS held_out_score,
            bool_or(value NOT IN ($low, $high)) AS graded,
            count(cost_source) AS costed, bool_or(is_unscored) AS unscored, min(owner) AS owner
        FROM scaled GROUP BY cell, task""",
        {"low": low, "high": high, "mark": options.passing_value, "errors_fail": options.errors_fail},
    )
    db.execute("""CREATE OR REPLACE TEMP TABLE report_task_costs AS
        SELECT cell, task, episodes AS averaged,
            coalesce(input_tokens, if(cost_unknown, NULL, 0)) / episodes AS input_tokens,
            coalesce(output_tokens, if(cost_unknown, NULL, 0)) / episodes AS output_tokens,
            if(cost_unknown, NULL, coalesce(round(cost_usd, 12), 0)) / episodes AS cost_usd
        FROM task_costs JOIN report_cells USING (arm, factors)
    """)
    grid = _as_grid(db, len(cells))
    for index, cell in enumerate(cells):
        if not grid.scored(index).any() and not np.isnan(grid.held_out_score[index]).all():
            raise InputError(
                f"Every trial of {cell.label} is held out for tiers, so nothing is left to compare. "
                "Run one more trial of the baseline, and hold out that one.",
                settings=("tier_trials",),
            )
    return grid


def _as_grid(db: DuckDBPyConnection, cells: int) -> ScoreGrid:
    [(names, owners, graded)] = db.sql(
        """SELECT list(DISTINCT task), list(DISTINCT owner) FILTER (owner IS NOT NULL), bool_or(graded)
        FROM report_task_scores"""
    ).fetchall()
    tasks, owners = sorted(names or (), key=natural_order), sorted(owners or ())
    columns = [f"coalesce({name}::BIGINT, 0) AS {name}" for name in (*_COUNTS, "unscored")]
    columns += [f"coalesce({name}::DOUBLE, 'nan') AS {name}" for name in _MEANS]
    rows = db.sql(
        f"""SELECT cell, place, {", ".join(columns)} FROM (
            SELECT * EXCLUDE (owner, number), number AS owner
            FROM report_task_scores LEFT JOIN report_task_costs USING (cell, task)
            JOIN (SELECT unnest($1::VARCHAR[]) AS task, generate_subscripts($1::VARCHAR[], 1) - 1 AS place)
                USING (task)
            LEFT JOIN (SELECT unnest($2::VARCHAR[]) AS owner, generate_subscripts($2::VARCHAR[], 1) AS number)
                USING (owner)
        )""",
        params=[tasks, owners],
    ).fetchnumpy()

    def spread(column: str, absent: float) -> NDArray[Any]:
        values = np.full((cells, len(tasks)), absent, rows[column].dtype)
        values[rows["cell"], rows["place"]] = rows[column]
        return values

    arrays = {name: spread(name, 0) for name in _COUNTS} | {name: spread(name, np.nan) for name in _MEANS}
    return ScoreGrid(
        tasks=np.array(tasks, object),
        graded=bool(graded),
        unscored=spread("unscored", 0) > 0,
        owner_numbers={name: number for number, name in enumerate([None, *owners])},
        **arrays,
    )
