"""The simulations that τ²-bench saves."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from memtoll.analyzer.results.formats.format import ResultFormat
from memtoll.analyzer.tables import Table

_NOT_THE_AGENTS_FAULT = "infrastructure_error"  # the benchmark leaves these out of its figures
_COUNTS = ("prompt_tokens", "completion_tokens")


def _row(row: dict[str, Any]) -> dict[str, Any]:
    """The simulated user's tokens are no cost of the agent's."""
    messages = row.get("messages") or []
    usage = [it["usage"] for it in messages if it.get("role") == "assistant" and it.get("usage")]
    tokens = {count: sum(it.get(count) or 0 for it in usage) for count in _COUNTS if usage}
    if row.get("termination_reason") == _NOT_THE_AGENTS_FAULT:
        return row | tokens | {"reward_info": {"reward": None}, "error": _NOT_THE_AGENTS_FAULT}
    return row | tokens


def _simulations(table: Table, paths: Sequence[Path]) -> Table:
    return table.with_rows(list(map(_row, table.rows)))


FORMATS = (
    ResultFormat(
        name="τ²-bench",
        signature=("task_id", "termination_reason", "reward_info", "messages"),
        records="simulations",
        task="task_id",
        scores=("reward_info.reward",),
        tokens={"task_input": ("prompt_tokens",), "task_output": ("completion_tokens",)},
        latency="duration",
        prepare=_simulations,
        usd="agent_cost",
    ),
)
