"""Comparing a bundle's rows with those that its tape gives."""

from collections.abc import Iterator

from duckdb import DuckDBPyConnection

from memtoll.harness.study.bundle.differences import in_rows

_USAGE = "input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, reasoning_tokens"
_PARTS = "instruction_tokens, tool_definition_tokens, history_tokens, tool_result_tokens, injected_tokens"
_RUNNER = ", ".join(
    f"runner_{count}_tokens"
    for count in ("task_input", "task_output", "memory_input", "memory_output", "embedding")
)

_TASK = "nfc_normalize(task) AS task"  # release 0.1.0 kept an id's accents as they came
# What a tag or a rule gave. Which libraries are recognised depends on the release.
_GIVEN = ", ".join(
    f"if(purpose_source IN ('tag', 'rule'), {column}, NULL) AS {column}"
    for column in ("purpose", "is_memory")
)

Checks = tuple[tuple[str, int], ...]
"""Queries, each with the number of its first columns that identify a row."""

# Prices are left out: the rows pin them.
RECORDED = (
    ("SELECT run, root, kind, labels, uses, uncaptured FROM runs", 1),
    ("SELECT segment, state, records FROM segments", 1),
    (
        f"SELECT arm, factors, {_TASK}, trial, scoring_id, run, score, error, metrics, attributes, {_RUNNER}"
        " FROM outcomes",
        5,
    ),
    (
        f"SELECT call_id, run, arm, factors, {_TASK}, trial, {_GIVEN}, origin, status, latency_s, stand_in,"
        " counted AND is_model_call AS counted, if(is_model_call, usage_source, NULL) AS usage_source"
        " FROM calls",
        1,
    ),
    (
        f"SELECT call_id, model, {_USAGE}, billed_usd FROM calls"
        " WHERE is_model_call AND usage_source = 'reported'",
        1,
    ),
)
PARSED = (("SELECT call_id, params, request_hash, reply_id, response_id, context_truncated FROM calls", 1),)
"""Another release may parse a request differently."""
COUNTED = ((f"SELECT call_id, purpose, is_memory, counted, {_USAGE}, {_PARTS} FROM calls", 1),)
"""These also depend on whether tiktoken's vocabulary is at hand."""


def disagreements(rows: DuckDBPyConnection, tape: DuckDBPyConnection, checks: Checks) -> Iterator[str]:
    for query, keys in checks:
        columns = [column[0] for column in rows.execute(query).description]
        stated = rows.fetchall()
        yield from in_rows(stated, tape.execute(query).fetchall(), columns, keys)
