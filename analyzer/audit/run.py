"""The table of checks, and running them.

Invariants:
- A check reads no prompt or response text, so a bundle without bodies gets the same findings.
- Wording and order depend on the data alone: no ids or times. A run is named only for the user to act on it,
  and a study's never is.
- A check that lacks its data says so. It never passes for want of evidence.
"""

from collections.abc import Callable, Iterator
from typing import get_args

from duckdb import DuckDBPyConnection

from memtoll.analyzer.audit.checks import (
    answers_cut,
    baseline_memory,
    baseline_strata,
    cache_broken,
    cached_trials,
    factor_inert,
    incomplete,
    judge_differs,
    memory_errors,
    memory_inert,
    model_drift,
    params_differ,
    prompts_cut,
    studies_mixed,
    tape_damaged,
    tasks_differ,
    uneven_trials,
    usage_mismatch,
)
from memtoll.analyzer.audit.finding import Audit, Finding, NotRun, Scope, Severity
from memtoll.analyzer.audit.subject import AuditData, examine

CHECKS: dict[str, Callable[[AuditData], Iterator[Finding | NotRun]]] = {
    module.CODE: module.check
    for module in (
        tape_damaged,
        studies_mixed,
        params_differ,
        factor_inert,
        memory_inert,
        memory_errors,
        usage_mismatch,
        model_drift,
        cached_trials,
        cache_broken,
        answers_cut,
        prompts_cut,
        judge_differs,
        baseline_memory,
        tasks_differ,
        uneven_trials,
        baseline_strata,
        incomplete,
    )
}


def audit(db: DuckDBPyConnection, scope: Scope) -> Audit:
    with examine(db, scope) as subject:
        results = [result for check in CHECKS.values() for result in check(subject)]
    findings = [result for result in (*scope.found, *results) if isinstance(result, Finding)]
    reported = {result.code for result in results}
    return Audit(
        findings=tuple(sorted(findings, key=lambda finding: get_args(Severity).index(finding.severity))),
        not_run=tuple(result for result in results if isinstance(result, NotRun)),
        passed=tuple(code for code in CHECKS if code not in reported),
    )
