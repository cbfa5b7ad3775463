"""The toll of what a proxy has just recorded or replayed. It needs no outcomes, tasks or baseline."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from duckdb import DuckDBPyConnection

from memtoll.analyzer.db.queries import exact_sum
from memtoll.analyzer.db.scope import narrow
from memtoll.analyzer.report.costs.purposes import load_uncaptured
from memtoll.analyzer.report.toll.calls import gather_calls
from memtoll.analyzer.report.toll.model import LibraryVersion, Toll
from memtoll.analyzer.report.toll.parts import load_parts, toll_from
from memtoll.proxy.common.cell import CellKey

_ROOTS = "CREATE TEMP TABLE own_roots AS SELECT root FROM step_runs WHERE list_contains(?::TEXT[], run)"
_IS_OWN = "root IN (FROM own_roots)"
_CELLS = f"""
    CREATE OR REPLACE TEMP TABLE report_cells AS
    SELECT row_number() OVER (ORDER BY arm, factors) AS cell, arm, factors
    FROM (SELECT DISTINCT arm, factors FROM step_call_groups WHERE {_IS_OWN})
"""
_DOLLARS = f"""
    SELECT cell, arm, factors, {exact_sum("cost_usd")}, bool_or(cost_unknown)
    FROM report_calls JOIN report_cells USING (cell) GROUP BY cell, arm, factors ORDER BY cell
"""
_LIBRARIES = f"""
    SELECT name, version, bool_and(is_tested) FROM step_libraries WHERE {_IS_OWN} GROUP BY ALL ORDER BY ALL
"""
# Where memory was removed, its own calls are not counted, and so are not in `report_calls`.
_MEMORY_AT_WORK = f"""
    SELECT 1 FROM report_calls WHERE cause IS NOT NULL OR toll_usd > 0 OR toll_unknown
    UNION ALL
    SELECT 1 FROM step_placed_calls
    WHERE {_IS_OWN} AND without_memory AND (is_memory OR is_service OR removed_id IS NOT NULL)
    LIMIT 1
"""
_UNPRICED = "SELECT DISTINCT model FROM report_calls WHERE cause = 'services' AND cost_unknown ORDER BY ALL"


@dataclass(frozen=True)
class RecordingToll:
    libraries: dict[LibraryVersion, bool]
    """Each with whether memtoll was tested with that version."""
    cells: dict[CellKey, tuple[Toll, float]]
    """Each cell with dollars: its toll, and all its dollars."""
    unpriced_services: list[str]
    shows_memory: bool
    """Some call was memory's, or held its text or tools. If not, a library may only have been imported."""


def load_recording_toll(db: DuckDBPyConnection, runs: Sequence[str]) -> RecordingToll:
    """Of these runs with their lineages, so a resume gives the toll of the whole."""
    db.execute(_ROOTS, [list(runs)])
    if db.execute(f"SELECT 1 FROM step_unscored_runs WHERE is_abandoned AND {_IS_OWN}").fetchall():
        narrow(db, runs, None)  # alone, nothing replaces it
    db.execute(_CELLS)
    gather_calls(db, _IS_OWN)
    parts, uncaptured = load_parts(db), load_uncaptured(db, _IS_OWN)
    return RecordingToll(
        {
            LibraryVersion(name, version): tested
            for name, version, tested in db.execute(_LIBRARIES).fetchall()
        },
        {
            CellKey(arm, json.loads(factors)): (
                toll_from(parts[cell], usd, is_partial or cell in uncaptured),
                usd,
            )
            for cell, arm, factors, usd, is_partial in db.execute(_DOLLARS).fetchall()
            if usd
        },
        [name for (name,) in db.execute(_UNPRICED).fetchall() if name],
        bool(db.execute(_MEMORY_AT_WORK).fetchall()),
    )
