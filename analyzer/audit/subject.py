"""What every check looks at: the scope's cells, numbered, and their calls and episodes.

`examine` scans the calls once, into temporary tables that the checks then aggregate:

    audit_cells      cell (its place in the scope), arm, factors
    audit_calls      the model calls of those cells that were not abandoned or replayed, with
                     `prompt`, a hash of the messages alone, and `is_task`
    audit_episodes   their episodes, with `value`: the score as the report counts it
    audit_runs       the `runs` view, which is slow to ask twice

Untagged calls stand for a cell's task calls only when it has no call tagged `task`.
"""

import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from duckdb import DuckDBPyConnection

from memtoll.analyzer.audit.finding import NotRun, Scope
from memtoll.analyzer.document.numbers import series
from memtoll.proxy.common.cell import CellKey, value_order
from memtoll.proxy.wire.values import canonical

_BUDGET_NAME = re.compile(r"budget|context|ctx|window|(input|prompt|history)[-_ ]?(tokens|limit|len)", re.I)
_LEAST_BUDGET = 100  # a smaller number counts turns or records, not tokens

IS_CUT_OFF = """(
    lower(finish_reason) IN ('length', 'max_tokens', 'max_output_tokens') AND output_tokens > 1
) IS true"""
"""SQL for a call whose answer ended at its token limit. One that asks for a single token is meant to."""
IS_OUTSIDE_A_STUDY = "root NOT IN (SELECT root FROM audit_runs WHERE (labels ->> 'study') IS NOT NULL)"
"""SQL for a row whose lineage no study ran."""

_TABLES = {
    "audit_cells": """
        SELECT unnest($cell::INTEGER[]) AS cell, unnest($arm::TEXT[]) AS arm,
               unnest($factors::TEXT[]) AS factors
    """,
    "audit_calls": f"""
        SELECT cell, root, task, trial, owner, purpose, is_memory, counted, origin, started_at, status,
               api = 'embeddings' AS is_embedding, request_model, model, fingerprint, params::TEXT AS params,
               hash(response_id) AS response_key, response_id IS NOT NULL AS has_response_id, reply_id,
               coalesce(prompt_hash, request_hash) AS prompt, outcome,
               input_tokens, output_tokens, usage_source, usage_inconsistent, billable, cost_unknown,
               cost_usd, injected_tokens, context_truncated, request_bytes, run, provider, sent_tokens,
               without_memory, removed_id IS NOT NULL AS had_memory_removed,
               message_ids[1] AS first_message, message_ids[-1] AS last_message,
               {IS_CUT_OFF} AS cut_off,
               counted AND NOT is_embedding AND purpose = 'task' AS is_task
        FROM step_placed_calls JOIN audit_cells USING (arm, factors)
        WHERE is_model_call AND NOT abandoned AND NOT builds AND origin NOT IN ('replay', 'miss')
            AND NOT (without_memory AND is_memory)
            AND NOT (origin = 'refused' AND (root, arm, factors) IN (  -- they stopped a run with no scores
                SELECT (root, arm, factors) FROM step_unscored_runs
            ))
    """,
    "audit_episodes": """
        SELECT * EXCLUDE (metrics, attributes, detail), score AS value
        FROM episodes JOIN audit_cells USING (arm, factors)
    """,
    "audit_runs": "SELECT * FROM runs",
}


@dataclass(frozen=True)
class FactorStep:
    """Two cells of one arm, at neighbouring values of one factor."""

    factor: str
    low: int
    high: int


@dataclass(frozen=True)
class AuditData:
    db: DuckDBPyConnection
    scope: Scope
    recorded: frozenset[int]
    """The cells that have task calls."""
    has_calls: bool

    def not_run(self, code: str, reason: str) -> NotRun:
        """Say that a check cannot run for `reason`, or because no calls were recorded at all."""
        return NotRun(code, reason if self.has_calls else "no calls were recorded")

    def rows(self, query: str, **parameters: Any) -> list[tuple[Any, ...]]:
        return self.db.execute(query, parameters).fetchall()

    def arm(self, cell: int) -> str:
        return self.scope.cells[cell].arm

    def factors(self, cell: int) -> dict[str, str]:
        return self.scope.cells[cell].factors

    def label(self, cell: int) -> str:
        return self.scope.cells[cell].label

    def keys(self, cells: Iterable[int]) -> tuple[CellKey, ...]:
        return tuple(self.scope.cells[cell] for cell in sorted(set(cells)))

    def named(self, cells: Iterable[int]) -> str:
        """List cells for a sentence. If all of an arm's cells are given, only the arm is named."""
        chosen = set(cells)
        left_out = {key.arm for cell, key in enumerate(self.scope.cells) if cell not in chosen}
        names = (self.label(c) if self.arm(c) in left_out else self.arm(c) for c in sorted(chosen))
        return series(dict.fromkeys(names))

    def forget_command(self, roots: Iterable[str]) -> str:
        """A run cannot be forgotten without its replays and resumes."""
        query = "SELECT run FROM audit_runs WHERE list_contains($roots, root) ORDER BY run"
        runs = [run for (run,) in self.rows(query, roots=list(roots))]
        return f"`{shlex.join(['memtoll', 'forget', *runs])}`"

    @property
    def steps(self) -> list[FactorStep]:
        lines: dict[tuple[str, CellKey], list[int]] = {}
        for cell, key in enumerate(self.scope.cells):
            for name in key.factors:
                others = CellKey(key.arm, key.factors | {name: ""})
                lines.setdefault((name, others), []).append(cell)
        steps = []
        for (name, _), cells in lines.items():
            ordered = [cell for _, cell in sorted((value_order(self.factors(c)[name]), c) for c in cells)]
            steps += [FactorStep(name, low, high) for low, high in pairwise(ordered)]
        return steps

    def budget(self, step: FactorStep) -> float | None:
        """The step's smaller value in tokens, if its factor reads as a context budget."""
        is_text, size, _ = value_order(self.factors(step.low)[step.factor])
        return size if _BUDGET_NAME.search(step.factor) and not is_text and size >= _LEAST_BUDGET else None


@contextmanager
def examine(db: DuckDBPyConnection, scope: Scope) -> Iterator[AuditData]:
    cells = {
        "cell": list(range(len(scope.cells))),
        "arm": [cell.arm for cell in scope.cells],
        "factors": [canonical(cell.factors) for cell in scope.cells],
    }
    try:
        for name, query in _TABLES.items():
            db.execute(f"CREATE TEMP TABLE {name} AS {query}", cells if name == "audit_cells" else None)
        db.execute("""UPDATE audit_calls SET is_task = true
            WHERE counted AND NOT is_embedding AND purpose = 'untagged'
                AND cell NOT IN (SELECT cell FROM audit_calls WHERE counted AND purpose = 'task')""")
        if scope.scores_from_report:
            db.execute("""UPDATE audit_episodes AS a SET value = r.value FROM report_episodes AS r
                WHERE a.cell = r.cell AND a.task = r.task AND a.trial = r.trial""")
        called = db.execute("SELECT DISTINCT cell, is_task FROM audit_calls").fetchall()
        yield AuditData(db, scope, frozenset(cell for cell, is_task in called if is_task), bool(called))
    finally:
        for name in _TABLES:
            db.execute(f"DROP TABLE IF EXISTS temp.{name}")
