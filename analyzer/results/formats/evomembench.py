"""The result files of EvoMemBench's six settings."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from memtoll.analyzer.results.formats.format import ResultFormat
from memtoll.analyzer.tables import Table

_JUDGE_FAILURES = ("API call failed", "JSON parse failed", "Unknown error", "No model output")


def _know_errors(table: Table, paths: Sequence[Path]) -> Table:
    """The grader scores 0 when it cannot grade, and says so only in its rationale."""

    def error(row: dict[str, Any]) -> str | None:
        rationale = str(row.get("grading_rationale"))
        return next((failure for failure in _JUDGE_FAILURES if rationale.startswith(failure)), None)

    rows = [row | {"error": error(row)} for row in table.rows]
    return replace(table, columns=(*table.columns, "error"), rows=rows)


def _memorization(table: Table, paths: Sequence[Path]) -> Table:
    """Memory's tokens are a running total of a context, and the file does not say where contexts begin.

    They cannot be added up, and the queries' tokens alone would show memory as free.
    """
    if not any(row.get("memorization_input_len") for row in table.rows):
        return table
    note = "This runner's memory tokens cannot be added up, so the cost is unknown. Record the run to get it."
    return table.renamed({name: f"query_{name}" for name in ("input_len", "output_len")}).with_notes([note])


def _web_judgements(table: Table, paths: Sequence[Path]) -> Table:
    """As the benchmark counts it, a task that ended in an error, its own or its judge's, has failed."""

    def judged(row: dict[str, Any]) -> dict[str, Any]:
        if row.get("judgement") == "error":
            return row | {"judgement": "incorrect", "error": "The judge gave no verdict"}
        return row | {"judgement": "incorrect"} if row.get("error") else row

    columns = tuple(dict.fromkeys((*table.columns, "error")))
    return replace(table, columns=columns, rows=list(map(judged, table.rows)))


def _alfworld_indexes(table: Table, paths: Sequence[Path]) -> Table:
    """The file says `alfworld_2420` where the runner's calls are tagged `2420`."""
    rows = [row | {"item_id": str(row.get("item_id", "")).removeprefix("alfworld_")} for row in table.rows]
    return replace(table, rows=rows)


_WEB = ResultFormat(
    name="EvoMemBench CROSSEP-WEB (xbench)",
    signature=("task_id", "score", "golden_answer", "grader_explanation"),
    task="task_id",
    scores=("score",),
    tokens={"task_input": ("metrics.prompt_tokens",), "task_output": ("metrics.completion_tokens",)},
    latency="metrics.elapsed_time",
    keep=("metrics.api_calls",),
    caveat="This runner counts memory's calls with the task's. Record the run to tell them apart.",
)

FORMATS = (
    ResultFormat(
        name="EvoMemBench per_sample.csv",
        signature=("id", "success", "input_tokens_inference", "output_tokens_inference"),
        task="id",
        scores=("success",),
        tokens={
            "task_input": ("input_tokens_inference",),
            "task_output": ("output_tokens_inference",),
            "memory_input": ("input_tokens_memory",),
            "memory_output": ("output_tokens_memory",),
            "embedding": ("embedding_tokens",),  # in neither the memory columns nor the totals
        },
        latency="latency_s_total",
        derived=("total_tokens_inference", "total_tokens_memory", "*_tokens_total", "latency_s_*"),
    ),
    ResultFormat(
        name="EvoMemBench CROSSEP-KNOW",
        signature=("idx", "score", "grading_rationale"),
        task="idx",
        scores=("score",),
        tokens={
            "task_input": ("stats.tokens.inference.prompt_tokens",),
            "task_output": ("stats.tokens.inference.completion_tokens",),
            "memory_input": ("stats.tokens.extract_llm.prompt_tokens",),
            "memory_output": ("stats.tokens.extract_llm.completion_tokens",),
            "embedding": (
                "stats.tokens.retrieve_embed.total_tokens",
                "stats.tokens.extract_embed.total_tokens",
            ),
        },
        latency="stats.latency.total_s",
        keep=("metadata.context_id", "metadata.context_category", "metadata.sub_category"),
        prepare=_know_errors,
    ),
    ResultFormat(
        name="EvoMemBench INEP-KNOW",
        signature=("query_id", "input_len", "output_len"),
        task="query_id",
        scores=("eventqa_recall", "substring_exact_match"),
        tokens={"task_input": ("input_len",), "task_output": ("output_len",)},
        latency="query_time_len",
        keep=(
            "*exact_match",
            "f1",
            "rouge*",
            "query_*_len",
            "memorization_*",
            "memory_construction_time",
            "qa_pair_id",
        ),
        prepare=_memorization,
    ),
    _WEB,
    replace(
        _WEB,
        name="EvoMemBench CROSSEP-WEB (WebWalkerQA)",
        signature=("item_index", "judgement"),
        task="item_index",
        scores=("judgement",),
        keep=("metrics.api_calls", "domain", "difficulty", "language", "type"),
        prepare=_web_judgements,
    ),
    ResultFormat(
        name="EvoMemBench CROSSEP-EMB",
        signature=("item_id", "reward", "success", "conversations"),
        task="item_id",
        scores=("success",),
        tokens={
            "task_input": ("agent_prompt_tokens",),
            "task_output": ("agent_completion_tokens",),
            "memory_input": ("memory_input_tokens",),
            "memory_output": ("memory_output_tokens",),
            "embedding": ("inject_embedding_tokens", "update_embedding_tokens"),
        },
        latency="latency",
        keep=("reward", "num_rounds"),
        prepare=_alfworld_indexes,
    ),
)
