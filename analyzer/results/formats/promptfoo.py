"""The JSON and JSON Lines that `promptfoo eval --output` writes."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from memtoll.analyzer.results.formats.format import ResultFormat
from memtoll.analyzer.tables import Table
from memtoll.analyzer.tables.values import cell_text

_FAILED_ASSERTION, _ERROR = 1, 2  # values of `failureReason`


def _row(row: dict[str, Any]) -> dict[str, Any]:
    """`error` also holds why an assertion failed, which is a plain failure."""
    reason, variables = row.get("failureReason"), row.get("vars") or {}
    was_graded = reason == _FAILED_ASSERTION or (reason != _ERROR and row.get("gradingResult"))
    error = None if was_graded else row.get("error")
    asked = [variables[name] for name in ("question", "query", "input") if name in variables]
    assertions = (row.get("testCase") or {}).get("assert") or []
    keys = [it.get("value") for it in assertions if it.get("type") in ("equals", "contains", "icontains")]
    milliseconds = row.get("latencyMs")
    return row | {
        "error": error,
        "success": None if error else row.get("success"),
        "score": None if error else row.get("score"),
        "question": asked[0] if asked else variables or None,
        "expected": keys[0] if len(keys) == 1 else keys or variables.get("expected"),
        "provider_id": (row.get("provider") or {}).get("id"),
        "latency_s": milliseconds / 1000 if isinstance(milliseconds, int | float) else None,
    }


def _tests(table: Table, paths: Sequence[Path]) -> Table:
    """A row's `id` is new in every run. With `--repeat`, each repeat of a test has an index of its own."""
    rows = [_row(row) | {"test": row.get("testIdx")} for row in table.rows]
    cases = {row["test"]: cell_text([row.get("vars"), row.get("testCase")]) for row in rows}
    repeats = set(Counter(cases.values()).values())
    if len(repeats) == 1 and (count := repeats.pop()) > 1 and count < len(cases):
        order = sorted(cases, key=lambda index: (len(str(index)), str(index)))
        tests: dict[str, list[Any]] = {}
        for index in order:
            tests.setdefault(cases[index], []).append(index)
        places = {
            index: {"test": test, "trial": trial}
            for test, indexes in enumerate(tests.values())
            for trial, index in enumerate(indexes, 1)
        }
        rows = [row | places[row["test"]] for row in rows]
    return table.with_rows(rows)


FORMATS = (
    ResultFormat(
        name="promptfoo",
        signature=("test_idx", "prompt_idx", "success", "vars"),
        needs_objects=("vars",),
        records="results.results",
        task="test",
        scores=("success",),
        tokens={
            "task_input": ("response.tokenUsage.prompt",),
            "task_output": ("response.tokenUsage.completion",),
        },
        latency="latency_s",
        usd="cost",
        keep=("score", "cost", "provider_id", "named_scores.*", "*metadata.*", "vars.category"),
        derived=("response.*", "grading_result.*", "metadata.*"),
        texts={"question": "question", "expected": "expected", "output": "response.output"},
        prepare=_tests,
    ),
)
