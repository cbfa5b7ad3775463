"""The table `report_episodes`: each episode's value, under a report's options."""

from collections.abc import Sequence

from duckdb import DuckDBPyConnection

from memtoll.analyzer.db.answers import METRIC_PREFIX, judges
from memtoll.analyzer.db.queries import json_pointer
from memtoll.analyzer.report.data.names import find_name
from memtoll.analyzer.report.data.outages import void_outages
from memtoll.analyzer.report.data.pairing import quoted_names
from memtoll.analyzer.report.options import SCORE, ReportOptions
from memtoll.analyzer.results.direction import LOSS_COLUMN
from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.settings import did_you_mean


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
