"""Scores and costs for each cell and task, as arrays indexed [cell, task]. NaN is unknown."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from duckdb import DuckDBPyConnection
from numpy.typing import NDArray

from memtoll.analyzer.db.answers import METRIC_PREFIX, judges
from memtoll.analyzer.report.data.outages import void_outages
from memtoll.analyzer.report.data.pairing import quoted_names
from memtoll.analyzer.report.options import SCORE, ReportOptions
from memtoll.analyzer.results.direction import LOSS_COLUMN
from memtoll.analyzer.stats import Floats, Integers
from memtoll.analyzer.tables import column_key
from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.settings import did_you_mean

_COUNTS = ("episodes", "trials", "passes", "errors", "crashes", "costed", "averaged", "owner")
_MEANS = ("score", "held_out_score", "input_tokens", "output_tokens", "cost_usd")

Mask = NDArray[np.bool_]
TaskSubset = Mask | Integers
"""Some of the tasks, as a mask or as indexes."""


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
        """A task passes when at least half of its trials do."""
        passes = self.passes[cell][tasks]
        return np.asarray((passes > 0) & (2 * passes >= self.trials[cell][tasks]))

    def names(self, chosen: Mask) -> tuple[str, ...]:
        return tuple(self.tasks[chosen])


def json_pointer(key: str) -> str:
    """The path to a top-level key, whatever it holds."""
    return "/" + key.replace("~", "~0").replace("/", "~1")


def find_name(name: str, names: Iterable[str]) -> str | None:
    """`name` however it is spelled. `context_id` and `metadata.context_id` find each other."""
    names = sorted(names)
    for spelling in (str, column_key, lambda text: column_key(text.rpartition(".")[2])):
        if fitting := [other for other in names if spelling(other) == spelling(name)]:
            return fitting[0]
    return None


def natural_order(text: str) -> tuple[list[tuple[int, str]], str]:
    """A sort key that puts `task-2` before `task-10`."""
    parts = re.split(r"0*([0-9]+)", text)
    return [(len(part) if index % 2 else 0, part) for index, part in enumerate(parts)], text


def gather_episodes(db: DuckDBPyConnection, cells: Sequence[CellKey], options: ReportOptions) -> None:
    """Make the temporary table `report_episodes`."""
    db.execute(
        """CREATE OR REPLACE TEMP TABLE report_episodes AS
        SELECT cell, task, trial, root, owner, error, metrics, attributes, cost_source, runner_latency_s,
            has_outcome, score AS value, false AS is_unscored, false AS in_outage, false AS was_voided,
            detail ->> 'asked' AS asked, detail ->> $loss AS loss_column,
            list_contains($trials::BIGINT[], trial) IS true AS held_out
        FROM episodes JOIN report_cells USING (arm, factors)""",
        {"trials": list(options.tier_trials), "loss": LOSS_COLUMN},
    )
    if options.metric:
        _use_metric(db, options.metric, options.partial)
    _check_range(db, cells, options)
    if options.lower_is_better:
        db.execute(
            "UPDATE report_episodes SET value = if(value = $1, $2, $1 + ($2 - value))",
            list(map(float, options.score_range)),
        )
    if options.methods >= 2:
        void_outages(db, options.passing_value)
    if options.errors_fail:  # an answer that reached a judge is no error of the agent's
        db.execute(
            """UPDATE report_episodes SET value = $1
            WHERE value IS NULL AND error <> '' AND NOT in_outage
            AND (cell, task, coalesce(trial, 0)) NOT IN (
                SELECT (cell, task, coalesce(trial, 0)) FROM calls JOIN report_cells USING (arm, factors)
                WHERE purpose = 'judge' AND task IS NOT NULL AND NOT abandoned
            )""",
            [options.score_range[0]],
        )
    if options.methods >= 2:
        db.execute(
            """WITH scored AS (
                SELECT task FROM step_outcomes WHERE is_current AND score IS NOT NULL
                UNION SELECT task FROM report_episodes WHERE value IS NOT NULL
            )
            UPDATE report_episodes SET is_unscored = true
            WHERE task NOT IN (FROM scored)
                AND cell IN (SELECT cell FROM report_episodes SEMI JOIN scored USING (task))"""
        )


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


def _use_metric(db: DuckDBPyConnection, name: str, partial: bool) -> None:
    keys = db.execute("SELECT DISTINCT unnest(json_keys(metrics)) FROM report_episodes").fetchall()
    by_judges = {METRIC_PREFIX + judge: judge for judge in judges(db)}
    known = [*(key for (key,) in keys), *by_judges]
    if name in by_judges:
        _use_verdicts(db, by_judges[name])
        return
    found = find_name(name, (key for (key,) in keys))
    if not found and name == SCORE:
        return
    if not found and not partial:
        choices = f"Choose from: {quoted_names(known)}." if known else "Name no metric."
        raise InputError(
            f"No outcome has the metric {name!r}.{did_you_mean(name, known)} {choices}", settings=("metric",)
        )
    db.execute("UPDATE report_episodes SET value = (metrics ->> $1)::DOUBLE", [json_pointer(found or name)])


def _use_verdicts(db: DuckDBPyConnection, judge: str) -> None:
    """An answer that has no verdict is missing, and its old scorer's error is none of the agent's."""
    db.execute("UPDATE report_episodes SET value = NULL")
    db.execute(
        """UPDATE report_episodes AS e SET value = v.correct::INT, error = NULL
        FROM step_answers AS a JOIN report_cells AS c USING (arm, factors)
        LEFT JOIN (FROM step_verdicts WHERE judge = $1) AS v USING (answer_id)
        WHERE (e.cell, e.task) = (c.cell, a.task) AND e.trial IS NOT DISTINCT FROM a.trial""",
        [judge],
    )


def _check_range(db: DuckDBPyConnection, cells: Sequence[CellKey], options: ReportOptions) -> None:
    low, high = options.score_range
    outside = db.execute(
        """SELECT cell, task, value FROM report_episodes WHERE value NOT BETWEEN $1 AND $2
        ORDER BY abs(value) DESC, cell, task LIMIT 1""",
        [low, high],
    ).fetchall()
    if outside:
        cell, task, value = outside[0]
        marker = (
            "If it marks a judge's failure, it is missing and must not be averaged in: empty such cells, and "
            "import the file again into the same run. If it is a real score, declare"
        )
        raise InputError(
            f"Task {task!r} of {cells[cell].label} has {options.metric or SCORE} {value:.15g}, outside the "
            f"range {low:g} to {high:g}. {marker if value < 0 == low else 'Declare'} the least and "
            "greatest possible.",
            settings=("range",),
        )
