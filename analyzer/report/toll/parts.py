"""Each cell's toll by cause, and the memory libraries behind it."""

from collections.abc import Sequence

from duckdb import DuckDBPyConnection
from msgspec.structs import replace

from memtoll.analyzer.db.queries import exact_sum, named_rows
from memtoll.analyzer.report.arithmetic import share, total
from memtoll.analyzer.report.costs.purposes import CellCosts
from memtoll.analyzer.report.model.cells import Cell
from memtoll.analyzer.report.toll.latency import load_times
from memtoll.analyzer.report.toll.model import LibraryVersion, Toll


def _dollars(column: str, where: str, unknown: str = "cost_unknown") -> str:
    """SQL for the known dollars of some calls. If those are none, and some are unknown, so is the sum."""
    known = exact_sum(f"if({where}, {column}, NULL)")
    return f"coalesce(nullif({known}, 0), if(bool_or({where} AND {unknown}), NULL, 0))"


_PARTS = f"""
    SELECT cell,
        {_dollars("cost_usd", "cause = 'own_calls'")} AS own_calls_usd,
        {_dollars("cost_usd", "cause = 'tool_turns'")} AS tool_turns_usd,
        {_dollars("cost_usd", "cause = 'services'")} AS services_usd,
        {_dollars("memory_tool_usd", "cause IS NULL")} AS tool_definitions_usd,
        if(bool_or(shows_injected), {_dollars("injected_usd", "cause IS NULL")}, NULL) AS injected_usd
    FROM report_calls GROUP BY cell
"""
_LIBRARIES = """
    SELECT DISTINCT name, version FROM step_libraries JOIN report_cells USING (arm, factors) ORDER BY ALL
"""

Parts = dict[str, float | None]
"""Dollars by the name of a `Toll`'s part."""


def load_parts(db: DuckDBPyConnection) -> dict[int, Parts]:
    """For each cell with recorded calls."""
    return {row.pop("cell"): row for row in named_rows(db, _PARTS)}


def toll_from(parts: Parts, whole_usd: float, is_partial: bool) -> Toll:
    """`is_partial` says that `whole_usd` is only a lower bound."""
    usd = total(parts.values()) or (None if is_partial else 0.0)
    return Toll(**parts, usd=usd, share=None if is_partial else share(usd, whole_usd))


def with_tolls(db: DuckDBPyConnection, cells: Sequence[Cell], costs: Sequence[CellCosts]) -> tuple[Cell, ...]:
    parts = load_parts(db)
    times = load_times(db) if parts else {}
    return tuple(
        replace(cell, toll=_toll(cell, costs[index], parts.get(index, {})), memory_time=times.get(index))
        for index, cell in enumerate(cells)
    )


def _toll(cell: Cell, costs: CellCosts, parts: Parts) -> Toll | None:
    if cell.cost_usd is None:
        return None
    # A runner's own columns give memory's calls, and nothing of what is inside a task's prompt.
    if costs.runner_memory_usd or not parts:
        parts = parts | {"own_calls_usd": (parts.get("own_calls_usd") or 0) + costs.runner_memory_usd}
    return toll_from(parts, cell.cost_usd, cell.unknown_cost > 0)


def load_libraries(db: DuckDBPyConnection) -> tuple[LibraryVersion, ...]:
    return tuple(LibraryVersion(*row) for row in db.execute(_LIBRARIES).fetchall())
