"""Tokens and dollars by purpose, and memory's share of them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any, Literal

from duckdb import DuckDBPyConnection
from msgspec import Struct, convert

from memtoll.analyzer.db.queries import exact_sum, named_rows
from memtoll.analyzer.report.arithmetic import share, total
from memtoll.analyzer.report.data.names import natural_order
from memtoll.analyzer.report.model.cells import CostPlaces, Prompt, PurposeCost, Shares, TaskCost, Totals
from memtoll.analyzer.report.options import ReportOptions
from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.rules.purposes import TASK

_PURPOSE_COLUMNS = f"""
    purpose, is_memory,
    sum(calls) AS calls,
    {exact_sum("round(latency_s, 6)")} AS latency_s,
    sum(coalesce(unknown_usage_calls, (input_tokens + output_tokens IS NULL)::INT)) AS unknown_usage,
    sum(coalesce(unknown_usage_calls + unpriced_calls, cost_unknown::INT)) AS unknown_cost,
    coalesce(sum(input_tokens), if(unknown_usage = 0, 0, NULL)) AS input_tokens,
    coalesce(sum(output_tokens), if(unknown_usage = 0, 0, NULL)) AS output_tokens,
    coalesce({exact_sum("cost_usd")}, if(unknown_cost = 0, 0, NULL)) AS cost_usd
"""
"""A call that was turned down has no usage and no price, and is known to have cost nothing."""
_PROMPT_PARTS = ("instruction", "tool_definition", "history", "tool_result", "injected", "hidden")
_EPISODES = f"""
    SELECT cell, count(cost_source) AS costed, count(value) FILTER (cost_source IS NULL) AS uncosted,
        count(*) FILTER (is_unscored AND NOT has_outcome AND NOT held_out) AS teaching,
        {exact_sum("runner_latency_s")} AS latency_s
    FROM report_episodes GROUP BY cell
"""
_PLACED_COSTS = """
    SELECT *, CASE
        WHEN task IS NULL THEN 'no_task_usd'
        WHEN is_unscored THEN 'unscored_usd'
        WHEN value IS NOT NULL OR trial IS NULL THEN 'scored_usd'
        ELSE 'missing_usd' END AS place
    FROM costs JOIN report_cells USING (arm, factors)
    LEFT JOIN (SELECT cell, task, trial, is_unscored, value FROM report_episodes) USING (cell, task, trial)
"""
_UNCAPTURED = """
    SELECT cell, sum(list_sum(map_values(uncaptured::MAP(TEXT, BIGINT)))) AS calls
    FROM (SELECT root, uncaptured FROM runs WHERE kind <> 'replay')
    JOIN (SELECT arm, factors, root FROM calls UNION SELECT arm, factors, root FROM episodes) USING (root)
    JOIN report_cells USING (arm, factors) WHERE {roots} GROUP BY cell HAVING calls > 0
"""


class CellCosts(Struct, frozen=True, kw_only=True):
    purposes: tuple[PurposeCost, ...]
    source: Literal["calls", "runner"] | None
    prompt: Prompt | None
    cache_hit_rate: float | None
    latency_s: float | None
    costed_episodes: int
    uncosted_episodes: int
    """Scored, but with neither calls nor token columns."""
    teaching_episodes: int
    """Those of unscored tasks that have no outcome at all, so that no score is missing."""
    places: CostPlaces | None
    runner_memory_usd: float
    uncaptured: int
    """Model calls that went round the proxy. Their usage and their cost are unknown."""


def load_uncaptured(db: DuckDBPyConnection, roots: str = "true") -> dict[int, int]:
    """For each cell with any, the calls that went round the proxy. `roots` is a condition on lineages."""
    any_at_all = db.execute("FROM tape_run_ends WHERE uncaptured::TEXT <> '{}' LIMIT 1").fetchall()
    return dict(db.execute(_UNCAPTURED.format(roots=roots)).fetchall()) if any_at_all else {}


def _purposes(rows: Iterable[dict[str, Any]]) -> tuple[PurposeCost, ...]:
    costs = convert(list(rows), list[PurposeCost])
    return tuple(sorted(costs, key=lambda cost: (cost.is_memory, cost.purpose != TASK, cost.purpose)))


def load_costs(db: DuckDBPyConnection, cells: int, options: ReportOptions) -> list[CellCosts]:
    parts = ", ".join(f"sum({part}_tokens) AS {part}_tokens" for part in _PROMPT_PARTS)
    places = ", ".join(
        exact_sum(f"if(place = '{place}', cost_usd, 0)") + f" AS {place}"
        for place in CostPlaces.__struct_fields__
    )
    rows = defaultdict(list)
    for row in named_rows(
        db,
        f"""SELECT cell, {_PURPOSE_COLUMNS}, {parts}, {places}, sum(cache_read_tokens) AS cache_read_tokens,
            {exact_sum("if(source = 'runner' AND is_memory, cost_usd, 0)")} AS runner_memory_usd,
            (SELECT token_counter FROM derivation) AS counter
        FROM ({_PLACED_COSTS}) GROUP BY cell, purpose, is_memory ORDER BY ALL""",
    ):
        rows[row["cell"]].append(row)
    episodes = {row["cell"]: row for row in named_rows(db, _EPISODES)}
    uncaptured = load_uncaptured(db) if options.methods >= 2 else {}
    return [
        _cell_costs(rows[cell], episodes.get(cell, {}), uncaptured.get(cell, 0), options)
        for cell in range(cells)
    ]


def _cell_costs(
    rows: Sequence[dict[str, Any]], episodes: dict[str, Any], uncaptured: int, options: ReportOptions
) -> CellCosts:
    def summed(column: str, among: Sequence[dict[str, Any]] = rows) -> Any:
        return total(row[column] for row in among)

    recorded = any(row["calls"] for row in rows)
    of_tasks = [row for row in rows if not row["is_memory"]]
    parts = {f"{part}_tokens": summed(f"{part}_tokens", of_tasks) for part in _PROMPT_PARTS}
    cacheable = of_tasks if options.methods >= 2 else rows
    places = {place: summed(place) or 0.0 for place in CostPlaces.__struct_fields__}
    return CellCosts(
        purposes=_purposes(rows),
        source="calls" if recorded else "runner" if rows else None,
        prompt=None if parts["history_tokens"] is None else Prompt(**parts, counter=rows[0]["counter"]),
        cache_hit_rate=share(summed("cache_read_tokens", cacheable), summed("input_tokens", cacheable)),
        latency_s=summed("latency_s") if recorded else episodes.get("latency_s"),
        costed_episodes=episodes.get("costed", 0),
        uncosted_episodes=episodes.get("uncosted", 0),
        teaching_episodes=episodes.get("teaching", 0),
        places=CostPlaces(**places) if summed("cost_usd") else None,
        runner_memory_usd=summed("runner_memory_usd") or 0.0,
        uncaptured=uncaptured,
    )


def _sums(costs: Sequence[PurposeCost]) -> tuple[int | None, int | None, float | None]:
    """Input, output and dollars. A sum of zero that leaves out unknown calls is itself unknown."""
    no_tokens = None if any(cost.unknown_usage for cost in costs) else 0
    no_dollars = None if any(cost.unknown_cost for cost in costs) else 0.0
    return (
        total(cost.input_tokens for cost in costs) or no_tokens,
        total(cost.output_tokens for cost in costs) or no_tokens,
        total(cost.cost_usd for cost in costs) or no_dollars,
    )


def totals(cells: Sequence[CellCosts]) -> Totals:
    """One cell's totals, or several pooled."""
    everything = [cost for cell in cells for cost in cell.purposes]
    if not everything:
        return Totals()
    memory = [cost for cost in everything if cost.is_memory]
    uncosted = sum(cell.uncosted_episodes + cell.uncaptured for cell in cells)
    unknown_usage = uncosted + sum(cost.unknown_usage for cost in everything)
    unknown_cost = uncosted + sum(cost.unknown_cost for cost in everything)
    input_tokens, output_tokens, cost_usd = _sums(everything)
    memory_input, memory_output, memory_usd = _sums(memory)
    injected = [cell.prompt.injected_tokens if cell.prompt else None for cell in cells]
    injected_tokens = None if None in injected else total(injected)
    return Totals(
        calls=total(cost.calls for cost in everything),
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        memory_input_tokens=memory_input,
        memory_output_tokens=memory_output,
        injected_tokens=injected_tokens,
        cost_usd=cost_usd,
        memory_cost_usd=memory_usd,
        unknown_usage=unknown_usage,
        unknown_cost=unknown_cost,
        memory_share=Shares(
            input=None if unknown_usage else share(memory_input, input_tokens),
            output=None if unknown_usage else share(memory_output, output_tokens),
            cost=None if unknown_cost else share(memory_usd, cost_usd),
            injected=None if unknown_usage else share(injected_tokens, input_tokens),
        ),
    )


def load_task_costs(db: DuckDBPyConnection, cells: Sequence[CellKey]) -> tuple[TaskCost, ...]:
    rows = named_rows(
        db,
        f"""SELECT cell, task, {_PURPOSE_COLUMNS} FROM costs JOIN report_cells USING (arm, factors)
        WHERE task IS NOT NULL GROUP BY cell, task, purpose, is_memory""",
    )
    rows.sort(key=lambda row: (row["cell"], natural_order(row["task"])))
    return tuple(
        TaskCost(cells[cell].arm, cells[cell].factors, task=task, purposes=_purposes(group))
        for (cell, task), group in groupby(rows, key=lambda row: (row["cell"], row["task"]))
    )
