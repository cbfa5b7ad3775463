"""What is known about each task: from its outcomes, from side files, and from held-out trials."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from duckdb import DuckDBPyConnection

from memtoll.analyzer.db.queries import json_pointer
from memtoll.analyzer.report.data.grid import ScoreGrid
from memtoll.analyzer.report.data.names import find_name
from memtoll.analyzer.report.data.pairing import Selection, quoted_names
from memtoll.analyzer.report.options import OWNER, TIER, ReportOptions, SideTable
from memtoll.analyzer.tables import column_key, read_table
from memtoll.analyzer.tables.table import ID_COLUMNS
from memtoll.analyzer.tables.values import cell_text
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.settings import did_you_mean

Values = dict[str, str]
"""An attribute's value for each task that has one."""

# A metric is taken for an attribute if two cells agree on it for every task, and it is not a second score.
_CONSTANT_FOR_EACH_TASK = """
    WITH given AS (
        SELECT cell, task, unnest(map_entries(attributes::MAP(TEXT, TEXT)), recursive := true),
            false AS is_metric
        FROM report_episodes
        UNION ALL
        SELECT cell, task, unnest(map_entries(metrics::MAP(TEXT, TEXT)), recursive := true), true
        FROM report_episodes
    ),
    tasks AS (
        SELECT key, task, min(value) AS text, text = max(value) AS constant,
            bool_and(is_metric) AS is_metric, count(DISTINCT cell) AS cells
        FROM given WHERE value <> '' GROUP BY key, task
    )
    SELECT key, list(task ORDER BY task), list(text ORDER BY task) FROM tasks GROUP BY key
    HAVING bool_and(constant)
        AND NOT (bool_and(is_metric) AND (max(cells) < 2 OR max(TRY_CAST(text AS DOUBLE)) <= 1))
"""


def read_side_table(path: str | Path, key: str | None = None) -> SideTable:
    table = read_table(path, expect=[key] if key else ID_COLUMNS).warn_of_notes()
    if key and key not in table.columns:
        raise InputError(f"{table.name} has no column {key!r}. Choose from: {quoted_names(table.columns)}.")
    return SideTable(Path(path).name, table.columns, tuple(table.text_rows()), key)


class Attributes:
    """Held-out tiers come first, then the side files in order, then the outcomes' own columns."""

    def __init__(self, db: DuckDBPyConnection, grid: ScoreGrid, selection: Selection, options: ReportOptions):
        self._db, self._grid, self._selection, self._options = db, grid, selection, options

    def values(self, name: str) -> Values:
        if not len(self._grid.tasks):
            return {}
        if name == TIER and self._options.tier_trials:
            return self._tiers()
        for table in self._options.side_tables:
            if column := find_name(name, table.columns):
                key, keys = self._key(table)
                return keys if column == key else _joined(table, column, key, keys)
        own = self._own_names()
        if found := find_name(name, own):
            return self._own(found)
        if name == OWNER and (owners := self.owners()):
            return owners
        if self._options.partial:
            return {}
        known = [*own, *(column for table in self._options.side_tables for column in table.columns)]
        choices = f"Choose from: {quoted_names(known)}; or give" if known else "Give"
        raise InputError(
            f"No task has the attribute {name!r}.{did_you_mean(name, known)} {choices} a file that has it.",
            settings=("attributes",),
        )

    def owners(self) -> Values:
        """Of the scored tasks that have one."""
        if self._options.methods < 2:
            return {}
        # Arms may name one owner differently. The baseline comes first, and its names matter least.
        rows = self._db.execute("""
            SELECT task, arg_max(owner, (cell, owner)) FILTER (owner IS NOT NULL) AS named
            FROM report_episodes GROUP BY task HAVING count(value) > 0 AND named <> ''""")
        return dict(rows.fetchall())

    def groupings(self) -> dict[str, Values]:
        """Every attribute that puts the tasks in groups of two or more on average, named or not."""
        found: dict[str, Values] = {}
        for name, tasks, values in self._db.execute(_CONSTANT_FOR_EACH_TASK).fetchall():
            found[name] = dict(zip(tasks, values, strict=True))
        for table in self._options.side_tables:
            for column in table.columns:
                with suppress(InputError):  # nobody asked for this column
                    found[column] = self.values(column)
        return {name: it for name, it in sorted(found.items()) if 2 <= len(set(it.values())) <= len(it) / 2}

    def clusters(self, name: str) -> Values:
        values = self.values(name)
        if lacking := [task for task in self._grid.names(self._grid.trials.sum(0) > 0) if task not in values]:
            raise InputError(
                f"Clusters need {name!r} for every task, and it is missing for {quoted_names(lacking, 5)}. "
                "Give it in a file.",
                settings=("cluster", "attributes"),
            )
        return values

    def _tiers(self) -> Values:
        selection = self._selection
        scores = self._grid.held_out_score[[cell.arm == selection.baseline for cell in selection.cells]]
        known = np.isfinite(scores).sum(axis=0) > 0
        if not known.any() and not self._options.partial:
            trials = ", ".join(map(str, self._options.tier_trials))
            raise InputError(
                f"Tiers need the baseline's scores in trial {trials}, and there are none.",
                settings=("baseline", "tier_trials"),
            )
        thirds = (3 * np.nanmean(scores[:, known], axis=0)).round(9)
        tiers = np.select([thirds >= 2, thirds <= 1], ["easy", "hard"], "medium")
        return dict(zip(self._grid.names(known), tiers.tolist(), strict=True))

    def _own_names(self) -> list[str]:
        """An importer cannot tell a numeric attribute from a metric, so both are offered."""
        names = self._db.execute(
            "SELECT DISTINCT unnest(json_keys(attributes) || json_keys(metrics)) FROM report_episodes"
        )
        return [name for (name,) in names.fetchall()]

    def _own(self, name: str) -> Values:
        rows = self._db.execute(
            r"""SELECT task, min(text), max(text)
            FROM (
                SELECT task, coalesce(attributes ->> $1, regexp_replace(metrics ->> $1, '\.0$', '')) AS text
                FROM report_episodes
            )
            WHERE text <> '' GROUP BY task ORDER BY task""",
            [json_pointer(name)],
        ).fetchall()
        for task, first, last in rows:
            if first != last:
                raise InputError(
                    f"{name!r} is both {first!r} and {last!r} for task {task!r}, so it does not describe the "
                    "task. Give one value for each task in a file.",
                    settings=("attributes",),
                )
        return {task: value for task, value, _ in rows}

    def _key(self, table: SideTable) -> tuple[str, Values]:
        """The column to join on, and each task's value of it."""
        ids = {task: task for task in self._grid.tasks}
        own = self._own_names()
        columns = (table.key,) if table.key else table.columns
        shared = [(column, name) for column in columns if (name := find_name(column, own))]
        unique = [pair for pair in shared if len(_column_values(table, pair[0])) == len(table.rows)]
        named_as_ids = [(column, None) for column in columns if column_key(column) in ID_COLUMNS]
        candidates = [*named_as_ids, *unique, *((column, None) for column in columns[:1]), *shared]
        for column, attribute in candidates:
            keys = self._own(attribute) if attribute else ids
            if self._options.partial or _column_values(table, column) & set(map(cell_text, keys.values())):
                return column, keys
        raise InputError(
            f"No row of {table.name} belongs to a task here, such as {quoted_names(ids, 3)}. It needs a "
            "column of task ids, or one named like an attribute that the tasks have. Name it.",
            settings=("attributes_key",),
        )


def _column_values(table: SideTable, column: str) -> set[str]:
    return {cell_text(row[column]) for row in table.rows if column in row}


def _joined(table: SideTable, column: str, key: str, keys: Values) -> Values:
    by_key: Values = {}
    for row in table.rows:
        if key not in row or column not in row:
            continue
        if (first := by_key.setdefault(cell_text(row[key]), row[column])) != row[column]:
            raise InputError(
                f"{table.name} gives {key} {row[key]!r} two values of {column}: "
                f"{first!r} and {row[column]!r}. Keep one, or name another key.",
                settings=("attributes_key",),
            )
    return {task: by_key[text] for task, value in keys.items() if (text := cell_text(value)) in by_key}
