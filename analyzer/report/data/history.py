"""What the runs say of themselves: their study, that a memory carried over, or that they are unfinished."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from duckdb import DuckDBPyConnection

from memtoll.analyzer.audit.finding import Finding
from memtoll.analyzer.document.numbers import series
from memtoll.analyzer.report.data.attributes import Attributes, Values
from memtoll.analyzer.report.gains.caveats import PROVISIONAL
from memtoll.analyzer.report.options import OWNER, WHOLE_RUN, ReportOptions
from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.common.errors import InputError

_RUNS = """
    SELECT cell, run, root, started_at, labels::JSON AS labels FROM tape_runs
    JOIN (SELECT run, root FROM step_runs) USING (run)
    JOIN (SELECT DISTINCT cell, root FROM report_episodes) USING (root)
"""
# A study labels its runs with the episodes that each cell is to have.
_MAY_BE_UNFINISHED = """
    SELECT 1 FROM tape_runs WHERE (labels ->> 'episodes') IS NOT NULL
    UNION ALL SELECT 1 FROM tape_segments WHERE state <> 'closed'
"""
_UNFINISHED = f"""
    WITH own AS ({_RUNS}),
    done AS (SELECT cell, count(*) FILTER (has_outcome) AS episodes FROM report_episodes GROUP BY cell),
    states AS (
        SELECT cell, root, max(TRY_CAST(labels ->> 'episodes' AS BIGINT)) AS planned,
            bool_or(state = 'recording') AS recording,
            arg_max(state, (started_at, segment)) = 'interrupted' AS interrupted
        FROM own JOIN segments USING (run) GROUP BY cell, root
    )
    SELECT cell, episodes FROM states JOIN done USING (cell) GROUP BY cell, episodes
    HAVING coalesce(episodes < max(planned), bool_or(recording OR interrupted)) ORDER BY cell
"""


def study_notes(db: DuckDBPyConnection, options: ReportOptions) -> list[str]:
    """A plain report cannot see a study's plan, and says what it therefore lacks."""
    if options.carries_over is not None:
        return []
    query = f"SELECT DISTINCT labels ->> 'study' AS study FROM ({_RUNS}) WHERE study IS NOT NULL ORDER BY 1"
    if not (studies := [study for (study,) in db.execute(query).fetchall()]):
        return []
    return [
        f"These runs are from a study ({series(studies)}). Only `memtoll study report` has its claims, "
        "its deviations and the cautions that go with its plan."
    ]


def carried_over(
    db: DuckDBPyConnection, cells: Sequence[CellKey], unit: str | None, options: ReportOptions
) -> frozenset[int]:
    """The cells whose memory passed from one unit to the next. Owners share no memory."""
    if unit == OWNER or options.methods < 2:
        return frozenset()
    return frozenset(cell for cell, scope in _scopes(db, cells, options) if scope != unit)


def _scopes(
    db: DuckDBPyConnection, cells: Sequence[CellKey], options: ReportOptions
) -> list[tuple[int, str]]:
    """Each cell whose memory carries over, and how far."""
    if options.carries_over is None:
        scopes = db.execute(f"SELECT DISTINCT cell, labels ->> 'carries_over' FROM ({_RUNS})").fetchall()
    else:
        scopes = [(index, options.carries_over.get(cell.arm)) for index, cell in enumerate(cells)]
    return [(cell, scope) for cell, scope in scopes if scope]


def only_first_tasks(
    db: DuckDBPyConnection,
    cells: Sequence[CellKey],
    options: ReportOptions,
    attributes: Attributes,
    unfinished: Collection[CellKey],
) -> frozenset[int]:
    """The unfinished cells whose memory carries over, and in which no task has yet followed another."""
    found = set()
    for cell, scope in _scopes(db, cells, options) if unfinished else ():
        if cells[cell] not in unfinished:
            continue
        groups: Values = {}
        with suppress(InputError):  # the study's attributes may not be in the store
            groups = {} if scope == WHOLE_RUN else attributes.values(scope)
        episodes = db.execute(
            "SELECT task, trial, owner FROM report_episodes WHERE cell = ?", [cell]
        ).fetchall()
        if len({(groups.get(task), trial, owner) for task, trial, owner in episodes}) == len(episodes):
            found.add(cell)
    return frozenset(found)


def provisional(
    db: DuckDBPyConnection, cells: Sequence[CellKey], options: ReportOptions, needed: Mapping[CellKey, int]
) -> list[Finding]:
    """`needed`: the tasks that each cell is to run, if the runs could stop early."""
    waiting, trials = options.unfinished, options.stopping.trials if options.stopping else 1
    if waiting is None:
        rows = db.execute(_UNFINISHED).fetchall() if db.execute(_MAY_BE_UNFINISHED).fetchall() else []
        short = {cells[cell]: episodes for cell, episodes in rows}
        waiting = tuple(it for it, done in short.items() if it not in needed or done < needed[it] * trials)
    finding = Finding(
        PROVISIONAL,
        "note",
        f"This is provisional, as the run of {series(cell.label for cell in waiting)} is unfinished.",
        advice="Let the run end as planned. Stopping when a verdict appears makes a false one likelier.",
        cells=waiting,
    )
    return [finding] if waiting else []
