"""Checks on whether a report's result can be trusted. `checks.py` lists them."""

from memtoll.analyzer.audit.checks import audit
from memtoll.analyzer.audit.finding import Audit, Finding, NotRun, Scope, Severity

__all__ = ["Audit", "Finding", "NotRun", "Scope", "Severity", "audit"]
