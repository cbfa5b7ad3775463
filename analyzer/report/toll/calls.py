"""The temporary table `report_calls`: the report's counted calls, each with what memory takes of it.

A call is memory's whole, with a `cause`, or else it is a task call that may hold memory's text and tools.
"""

from duckdb import DuckDBPyConnection

_CALLS = """
CREATE OR REPLACE TEMP TABLE report_calls AS
SELECT cell, root, task, trial, owner, model, purpose, is_memory, is_background, cost_unknown,
    epoch(started_at) AS began_s, latency_s, input_tokens, output_tokens, cost_usd,
    NOT is_memory AND api <> 'embeddings' AS is_task_call,
    CASE WHEN is_service THEN 'services' WHEN is_memory THEN 'own_calls' WHEN is_memory_turn THEN 'tool_turns'
        END AS cause,
    injected_tokens IS NOT NULL AS shows_injected, injected_usd, memory_tool_usd,
    if(cause IS NULL, coalesce(injected_usd, 0) + coalesce(memory_tool_usd, 0), cost_usd) AS toll_usd,
    cost_unknown AND (cause IS NOT NULL OR injected_tokens > 0 OR memory_tool_tokens > 0) IS true
        AS toll_unknown,
    cause IS NOT NULL AND coalesce(memory_use = 'write', is_memory AND purpose <> 'retrieval') AS writes
FROM step_placed_calls JOIN report_cells USING (arm, factors)
WHERE counted
"""


def gather_calls(db: DuckDBPyConnection, condition: str = "true") -> None:
    """Of the cells in `report_cells`. `condition` is SQL that keeps fewer calls."""
    db.execute(f"{_CALLS} AND {condition}")
