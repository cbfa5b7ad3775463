"""What a bundle holds: format 1. Every later release must verify it, so its names and columns are fixed.

The figures come from `rows/`, which fix each call's tokens and price as they were when the bundle was made.
The tape, where there is one, is the evidence for those rows.
"""

import csv
import functools
import hashlib
import io
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection
from msgspec import Struct

from memtoll import analyzer, harness, proxy, sql
from memtoll.analyzer.tables import spreadsheet_safe
from memtoll.harness.study.plan.schema import Plan
from memtoll.harness.study.verdict.publish import HTML, JSON, MARKDOWN, VERDICT

FORMAT = 1

SUMS, MANIFEST = "SHA256SUMS", "bundle.json"
PLAN, SNAPSHOT, LOCK = "study.toml", "plan.json", "study.lock"
RESULTS, PRICES = "results.csv", "prices.json"
RECEIPT, DEVIATIONS = "RECEIPT.md", "DEVIATIONS.md"
ROWS, TAPE = "rows", "tape"

READABLE = (RECEIPT, DEVIATIONS, MARKDOWN, HTML)
REQUIRED = (MANIFEST, PLAN, SNAPSHOT, RESULTS, PRICES, JSON, VERDICT, *READABLE)

RESULT_COLUMNS = ("arm", "factors", "task", "trial", "score", "error", "metrics")


class Manifest(Struct, frozen=True, kw_only=True):
    format: int
    versions: dict[str, str]
    code: str
    """`code_digest` of the memtoll that made it. The same code must give the same words, too."""
    token_counter: str
    bodies: bool
    readable: dict[str, str]
    """The SHA-256 of each file of prose, which another release cannot write again word for word."""
    methods: int = 1
    """The edition of the methods that its figures and verdicts were worked out by."""


@functools.cache
def code_digest() -> str:
    found = hashlib.sha256()
    for package in (proxy, sql, analyzer, harness):
        for source in sorted(Path(package.__path__[0]).rglob("*")):
            if source.suffix in (".py", ".sql"):
                found.update(source.read_bytes())
    return found.hexdigest()


def result_rows(db: DuckDBPyConnection) -> list[tuple[str, ...]]:
    """Each scored episode, as `results.csv` has it."""
    rows = db.execute(
        f"SELECT {', '.join(RESULT_COLUMNS)} FROM episodes WHERE has_outcome ORDER BY ALL"
    ).fetchall()
    return [tuple(map(_cell, row)) for row in rows]


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return spreadsheet_safe(value)
    return "" if value is None else repr(value).removesuffix(".0")


def results_csv(db: DuckDBPyConnection) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([RESULT_COLUMNS, *result_rows(db)])
    return text.getvalue()


def pinned_prices(db: DuckDBPyConnection, plan: Plan) -> dict[str, Any]:
    """The plan's own prices, and the rates of each model and tier that calls used. USD per million tokens."""
    rates = ("input", "output", "cache_read", "cache_write", "cache_write_1h")
    query = db.sql(f"""
        SELECT DISTINCT model, price, price_source AS source, from_tokens,
            {", ".join(f"{rate}_usd_per_mtok AS {rate}" for rate in rates)}, per_call_usd AS per_call
        FROM model_prices ORDER BY ALL
    """)
    used = [dict(zip(query.columns, row, strict=True)) for row in query.fetchall()]
    return {"plan": {"flat": plan.price, "by_model": plan.prices}, "calls": used}
