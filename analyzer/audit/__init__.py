"""Checks on whether a report's result can be trusted."""

from duckdb import DuckDBPyConnection

from memtoll.analyzer.audit.finding import Audit, Finding, NotRun, Scope, Severity

__all__ = ["Audit", "Finding", "NotRun", "Scope", "Severity", "audit"]


def audit(db: DuckDBPyConnection, scope: Scope) -> Audit:
    return Audit()
