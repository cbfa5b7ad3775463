"""Checks on whether a report's result can be trusted. `run.py` lists them."""

from memtoll.analyzer.audit.finding import Audit, Finding, NotRun, Scope, Severity
from memtoll.analyzer.audit.run import audit

__all__ = ["Audit", "Finding", "NotRun", "Scope", "Severity", "audit"]
