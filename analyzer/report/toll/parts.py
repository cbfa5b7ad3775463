"""Each cell's toll by cause, and the memory libraries behind it."""

from collections.abc import Sequence
from typing import Any

from duckdb import DuckDBPyConnection
from msgspec.structs import replace

from memtoll.analyzer.report.costs import CellCosts, exact_sum, fetch, share, total, totals
from memtoll.analyzer.report.model import Cell
from memtoll.analyzer.report.toll.latency import load_times
from memtoll.analyzer.report.toll.model import Library, Toll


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
    SELECT name, version, bool_and(is_tested)
    FROM tape_libraries JOIN (SELECT run, root FROM step_runs) USING (run)
    WHERE root IN (
        SELECT root FROM step_call_groups JOIN report_cells USING (arm, factors)
        UNION SELECT builders.root
        FROM (SELECT unnest(uses) AS run FROM step_runs JOIN report_cells USING (arm, factors))
        JOIN step_runs AS builders USING (run)
    )
    GROUP BY ALL ORDER BY ALL
"""


def with_tolls(db: DuckDBPyConnection, cells: Sequence[Cell], costs: Sequence[CellCosts]) -> tuple[Cell, ...]:
    tolls, times = load_tolls(db, costs), load_times(db)
    return tuple(replace(cell, toll=tolls[i], memory_time=times.get(i)) for i, cell in enumerate(cells))


def load_tolls(db: DuckDBPyConnection, costs: Sequence[CellCosts]) -> list[Toll | None]:
    """None for a cell with no dollars."""
    parts = {row.pop("cell"): row for row in fetch(db, _PARTS)}
    return [_toll(own, parts.get(cell, {})) for cell, own in enumerate(costs)]


def _toll(costs: CellCosts, parts: dict[str, Any]) -> Toll | None:
    sums = totals([costs])
    if sums.cost_usd is None:
        return None
    # A runner's own columns give memory's calls, and nothing of what is inside a task's prompt.
    if costs.runner_memory_usd or not parts:
        parts["own_calls_usd"] = (parts.get("own_calls_usd") or 0) + costs.runner_memory_usd
    usd = total(parts.values()) or (None if sums.unknown_cost else 0.0)
    return Toll(**parts, usd=usd, share=None if sums.unknown_cost else share(usd, sums.cost_usd))


def load_libraries(db: DuckDBPyConnection) -> dict[Library, bool]:
    """Those that the report's runs used, each with whether memtoll was tested with that version."""
    return {Library(name, version): tested for name, version, tested in db.sql(_LIBRARIES).fetchall()}
