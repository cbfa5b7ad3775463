"""Money beside the arms' own cost: building memory, judging, what went upstream, and the prices used."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from duckdb import DuckDBPyConnection
from msgspec import Struct, convert
from msgspec.structs import asdict

from memtoll.analyzer.db.queries import exact_sum, named_rows
from memtoll.analyzer.report.arithmetic import share
from memtoll.analyzer.report.data.names import natural_order
from memtoll.analyzer.report.model.cells import Cell
from memtoll.analyzer.report.model.costs import BuildCost, ModelPrice, Spending
from memtoll.analyzer.report.model.gains import Comparison
from memtoll.analyzer.report.toll.writing import break_even

# Under a study's `builds`, each trial has its own.
_TIMES_BUILT = """
    SELECT cell, count(DISTINCT trial) FROM step_runs JOIN report_cells USING (arm, factors)
    WHERE (labels ->> 'build') <> '' GROUP BY cell
"""


class StoreSpending(Struct, frozen=True):
    spending: Spending
    stand_in: bool
    models: list[str | None]
    services: list[str]


def _part(name: str, condition: str, column: str = "cost_usd") -> str:
    return (
        f"count(*) FILTER ({condition}) AS {name}_calls, "
        f"{exact_sum(f'if({condition}, {column}, NULL)')} AS {name}_usd"
    )


def load_spending(db: DuckDBPyConnection) -> StoreSpending:
    """One pass over the calls, less those of the cells that the report was asked to leave out."""
    (row,) = named_rows(
        db,
        f"""WITH left_out AS (
            SELECT arm, factors FROM step_recorded
            UNION SELECT arm, factors FROM step_outcomes WHERE is_current
            EXCEPT SELECT arm, factors FROM report_cells
        ),
        chosen AS (
            SELECT *, is_original AND NOT abandoned AS kept,
                without_memory AND (is_memory OR is_service) AND NOT builds AS is_unused
            FROM calls
            WHERE (is_model_call OR is_service) AND if(
                builds,
                arm IN (SELECT arm FROM report_cells) OR NOT EXISTS (FROM left_out)
                OR root IN (SELECT build_run FROM build_costs JOIN report_cells USING (arm, factors)),
                (arm, factors) NOT IN (SELECT (arm, factors) FROM left_out)
            )
        )
        SELECT
            {_part("arms", "counted")},
            {_part("build", "kept AND builds")},
            {_part("judge", "kept AND NOT builds AND purpose = 'judge'")},
            {_part("abandoned", "abandoned AND origin = 'upstream'", "spent_usd")},
            {_part("unplanned", "kept AND NOT (counted OR builds OR is_unused OR purpose = 'judge')")},
            {_part("unused_memory", "kept AND is_unused AND purpose <> 'judge'")},
            {_part("coupled", "kept AND origin = 'coupled'")},
            {_part("spent", "origin = 'upstream'", "spent_usd")},
            {_part("billed", "billed_usd IS NOT NULL", "billed_usd")},
            count(*) FILTER (replayed) AS replayed_calls,
            count(*) FILTER (cost_unknown AND origin = 'upstream') AS unknown_cost,
            bool_or(stand_in) AS stand_in,
            list(DISTINCT model) AS models,
            list(DISTINCT model) FILTER (is_service) AS services
        FROM chosen""",
    )
    return StoreSpending(
        convert(row, Spending), bool(row["stand_in"]), row["models"] or [], row["services"] or []
    )


def load_prices(
    db: DuckDBPyConnection, cells: Sequence[Cell], store_spending: StoreSpending
) -> tuple[ModelPrice, ...]:
    columns = """price, price_source AS source, from_tokens, input_usd_per_mtok AS input,
        output_usd_per_mtok AS output, cache_read_usd_per_mtok AS cache_read,
        cache_write_usd_per_mtok AS cache_write, per_call_usd"""
    of_models = f"SELECT DISTINCT model, {columns}, false AS for_runner FROM model_prices ORDER BY ALL"
    rows = named_rows(db, of_models) if store_spending.models else []
    rows = [
        row | {"is_service": row["model"] in store_spending.services}
        for row in rows
        if row["model"] in store_spending.models
    ]
    if any(cell.cost_source == "runner" for cell in cells):
        rows += named_rows(
            db,
            f"""SELECT NULL AS model, {columns}, true AS for_runner
            FROM price_overrides JOIN price_tiers USING (price_id)
            WHERE model IS NULL AND request_model IS NULL AND from_tokens = 0""",
        )
    return convert(rows, tuple[ModelPrice, ...])


def _build_totals(db: DuckDBPyConnection, keys: str) -> list[dict[str, Any]]:
    return named_rows(
        db,
        f"""SELECT {keys}, sum(calls) AS calls, sum(input_tokens) AS input_tokens,
            sum(output_tokens) AS output_tokens, {exact_sum("cost_usd")} AS cost_usd,
            bool_or(cost_unknown) AS cost_is_partial
        FROM build_costs JOIN report_cells USING (arm, factors) GROUP BY {keys} ORDER BY {keys}""",
    )


def load_builds(
    db: DuckDBPyConnection, cells: Sequence[Cell], comparisons: Sequence[Comparison], uses: int | None
) -> tuple[BuildCost, ...]:
    rows = _build_totals(db, "cell")
    if not rows:
        return ()
    owners = defaultdict(list)
    for row in _build_totals(db, "cell, owner"):
        if row["owner"]:
            owners[row["cell"]].append(row)
    times = dict(db.execute(_TIMES_BUILT).fetchall())
    for row in rows:
        row["builds"] = times.get(row["cell"], 1)
    whole = {  # of one build
        cells[row["cell"]].key: None if row["cost_is_partial"] else (row["cost_usd"] or 0.0) / row["builds"]
        for row in rows
    }
    compared = {comparison.key: comparison for comparison in comparisons}
    builds = []
    for row in rows:
        cell = cells[row["cell"]]
        cost, paired = whole[cell.key], compared.get(cell.key)
        spread_over = uses * row["builds"] if uses else cell.episodes + cell.missing_episodes
        row |= asdict(cell.key) | {"uses": spread_over}
        row["cost_per_use_usd"] = share(cost and cost * row["builds"], spread_over)
        theirs = whole.get(paired.baseline, 0.0) if paired else None
        extra = None if cost is None or theirs is None else cost - theirs
        row["break_even_uses"] = paired and break_even(extra, paired.extra_cost_per_task_usd)
        row["owners"] = sorted(owners[row["cell"]], key=lambda it: natural_order(it["owner"]))
        builds.append(convert(row, BuildCost))
    return tuple(builds)
