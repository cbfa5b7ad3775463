"""The time that memory adds to a task."""

from duckdb import DuckDBPyConnection

from memtoll.analyzer.db.queries import exact_sum
from memtoll.analyzer.report.toll.model import MemoryTime, Seconds


def _seconds(column: str) -> str:
    quantiles = f"quantile_cont({column}, [0.5, 0.95]) FILTER (is_attempt)"
    return f"{quantiles} || [{exact_sum(column)}]"


# Where task calls name no task, a memory call goes with the task call that follows it, or else the last.
_TIMES = f"""
    WITH lineages AS (
        SELECT cell, root, count(*) FILTER (is_task_call) AS task_calls,
            bool_or(bool_or(is_task_call AND task IS NOT NULL)) OVER same_cell AS by_task,
            bool_or(bool_or(cause IS NOT NULL)) OVER same_cell AS has_memory
        FROM report_calls GROUP BY cell, root WINDOW same_cell AS (PARTITION BY cell)
    ),
    placed AS (
        SELECT *, is_background OR task_calls = 0 AS is_unseen
        FROM report_calls JOIN lineages USING (cell, root) WHERE has_memory
    ),
    in_units AS (
        SELECT *, if(task IS NULL, NULL, hash(task, trial)) AS unit FROM placed WHERE by_task
        UNION ALL
        SELECT *, hash(root, greatest(1, count(*) FILTER (is_task_call AND cause IS NULL) OVER (
            PARTITION BY cell, root ORDER BY began_s DESC ROWS UNBOUNDED PRECEDING
        )))
        FROM placed WHERE NOT by_task
    ),
    timed AS (
        SELECT cell, unit, is_unseen,
            round(greatest(0, latency_s - greatest(0, max(began_s + latency_s) OVER earlier - began_s)), 6)
                AS seconds
        FROM in_units WHERE cause IS NOT NULL
        WINDOW earlier AS (
            PARTITION BY cell, unit, is_unseen ORDER BY began_s, latency_s
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        )
    ),
    spent AS (
        SELECT cell, unit, {exact_sum("if(is_unseen, 0, seconds)")} AS blocking,
            {exact_sum("if(is_unseen, seconds, 0)")} AS background
        FROM timed GROUP BY cell, unit
    ),
    units AS (
        SELECT cell, unit, by_task, bool_or(is_task_call AND unit IS NOT NULL) AS is_attempt
        FROM in_units GROUP BY cell, unit, by_task
    )
    SELECT units.cell, by_task, {_seconds("coalesce(blocking, 0)")}, {_seconds("coalesce(background, 0)")}
    FROM units LEFT JOIN spent ON units.cell = spent.cell AND units.unit IS NOT DISTINCT FROM spent.unit
    GROUP BY units.cell, by_task HAVING bool_or(is_attempt)
"""


def load_times(db: DuckDBPyConnection) -> dict[int, MemoryTime]:
    """For each cell that has both task calls and memory's."""

    def seconds(median_s: float, p95_s: float, total_s: float) -> Seconds:
        return Seconds(median_s=median_s, p95_s=p95_s, total_s=total_s)

    return {
        cell: MemoryTime(
            per="task" if by_task else "call", blocking=seconds(*blocking), background=seconds(*background)
        )
        for cell, by_task, blocking, background in db.execute(_TIMES).fetchall()
    }
