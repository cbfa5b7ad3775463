"""An ablation's spending. The ordinary report counts only the arms that it compares, so the rest is added."""

from typing import Any

from duckdb import DuckDBPyConnection
from msgspec.structs import replace

from memtoll.analyzer.db.queries import exact_sum, named_rows
from memtoll.analyzer.report.model import Report
from memtoll.analyzer.report.model.costs import Spending
from memtoll.harness.ablate.asking import ENTRY_TESTS, PLACEBO

CUT_OFF = "cut-off"
"""The arm, in the report's scratch store, of the answers in tasks that a stop left unpaired."""

_PARTS = {ENTRY_TESTS: "entry_test", PLACEBO: "placebo", CUT_OFF: "cut_off"}
_DOLLARS = f"round({exact_sum('spent_usd')}, 12)"
_TOTALS = f"""
    SELECT count(*) AS spent_calls, {_DOLLARS} AS spent_usd, count(*) FILTER (cost_unknown) AS unknown_cost,
        count(billed_usd) AS billed_calls, round({exact_sum("billed_usd")}, 12) AS billed_usd
    FROM calls
"""


def whole_spending(db: DuckDBPyConnection, report: Report) -> Spending:
    shown = {cell.arm for cell in report.cells}
    parts: dict[str, Any] = {}
    for arm, calls, dollars in db.sql(f"SELECT arm, count(*), {_DOLLARS} FROM calls GROUP BY arm").fetchall():
        if arm in _PARTS and arm not in shown:
            parts |= {f"{_PARTS[arm]}_calls": calls, f"{_PARTS[arm]}_usd": dollars}
    (totals,) = named_rows(db, _TOTALS)
    return replace(report.spending, **parts, **totals)
