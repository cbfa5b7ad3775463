"""`factor-inert`: two values of a factor gave the same experiment.

A step along a factor is inert when both cells sent the same requests. A sampling model makes requests differ
by chance, so a context budget is also inert when nothing shows that it cut a prompt.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from memtoll.analyzer.audit.finding import Finding, NotRun, evidence
from memtoll.analyzer.audit.subject import AuditData, FactorStep
from memtoll.analyzer.document.numbers import series
from memtoll.proxy.common.cell import value_order

CODE = "factor-inert"

_ALIKE = 2 / 3  # a largest prompt below this share of the other cell's has been cut, even with no marker

_PROMPTS = """
    SELECT cell, count(*) FILTER (is_task), max(input_tokens) FILTER (is_task),
           max(request_bytes) FILTER (is_task),
           sum(context_truncated::INTEGER) FILTER (is_task), count(*) FILTER (purpose = 'compression'),
           bit_xor(DISTINCT hash(request_model, params)) FILTER (is_task)
    FROM audit_calls WHERE counted GROUP BY cell
"""
_SAME_REQUESTS = """
    WITH sent AS (
        SELECT cell, task, bit_xor(DISTINCT hash(prompt, params, request_model, model)) AS requests
        FROM audit_calls WHERE counted AND outcome = 'ok' GROUP BY ALL
    )
    SELECT low, high
    FROM (SELECT unnest($low::INTEGER[]) AS low, unnest($high::INTEGER[]) AS high)
    JOIN sent a ON a.cell = low
    JOIN sent b ON b.cell = high AND a.task IS NOT DISTINCT FROM b.task
    GROUP BY ALL HAVING bool_and(a.requests = b.requests)
"""


@dataclass(frozen=True)
class _Prompts:
    calls: int
    largest: int | None
    largest_bytes: int
    truncated: int | None
    """None: no rule names a truncation marker."""
    compressions: int
    settings: int

    def __str__(self) -> str:
        largest = "unknown" if self.largest is None else f"{self.largest:,} tokens"
        if self.truncated is None:
            return f"largest prompt {largest}, share truncated unknown (no marker in the rules)"
        share = f"{self.truncated / self.calls:.1%}".replace(".0%", "%")
        return f"largest prompt {largest}, {self.truncated:,} of {self.calls:,} truncated ({share})"


def check(subject: AuditData) -> Iterator[Finding | NotRun]:
    steps = [step for step in subject.steps if subject.recorded >= {step.low, step.high}]
    if not steps:
        yield subject.not_run(CODE, "no arm has task calls recorded at two values of a factor")
        return
    prompts = {cell: _Prompts(*figures) for cell, *figures in subject.rows(_PROMPTS)}
    same = set(subject.rows(_SAME_REQUESTS, low=[s.low for s in steps], high=[s.high for s in steps]))
    inert = {
        step
        for step in steps
        if (step.low, step.high) in same
        or _budget_cut_nothing(subject.budget(step), prompts[step.low], prompts[step.high])
    }
    # A gain can still change along the factor while either side of its comparison responds to it.
    baseline_of = {arm: baseline for baseline, arm in subject.scope.pairs}
    effective = {(step.factor, step.low) for step in steps if step not in inert}
    inert_on_both_sides = [
        step
        for step in steps
        if step in inert
        and step.low not in baseline_of.values()
        and (step.factor, baseline_of.get(step.low)) not in effective
    ]
    for factor in sorted({step.factor for step in steps}):
        along = [step for step in steps if step.factor == factor]
        everywhere = inert.issuperset(along)
        if found := along if everywhere else [step for step in inert_on_both_sides if step.factor == factor]:
            baselines = {baseline_of.get(step.low) for step in found}
            found = [step for step in along if step in found or step.low in baselines]
            yield _finding(subject, along, found, prompts, same)


def _budget_cut_nothing(budget: float | None, low: _Prompts, high: _Prompts) -> bool:
    if budget is None or low.largest is None or high.largest is None:
        return False
    if low.truncated or low.compressions or low.settings != high.settings:
        return False
    if low.largest < _ALIKE * high.largest or low.largest_bytes < _ALIKE * high.largest_bytes:
        return False
    if high.largest <= budget:
        return True
    return low.truncated == 0 and low.largest > budget  # beyond the budget, and still left whole


def _finding(
    subject: AuditData,
    along: list[FactorStep],
    inert: list[FactorStep],
    prompts: dict[int, _Prompts],
    same: set[tuple[int, ...]],
) -> Finding:
    factor = along[0].factor
    values: dict[str, set[str]] = defaultdict(set)
    for step in inert:
        values[subject.arm(step.low)] |= {subject.factors(cell)[factor] for cell in (step.low, step.high)}
    arms: dict[str, list[str]] = defaultdict(list)
    for arm, seen in values.items():
        arms[series(sorted(seen, key=value_order))].append(arm)
    where = ", or ".join(f"for {series(names)} between {span}" for span, names in arms.items())
    is_budget = all(subject.budget(step) and not prompts[step.low].truncated for step in inert)

    def line(step: FactorStep) -> str:
        other = f"{factor}={subject.factors(step.high)[factor]}"
        alike = f"; the same requests as at {other}" if (step.low, step.high) in same else ""
        return f"{subject.label(step.low)}: {prompts[step.low]}{alike}"

    return Finding(
        CODE,
        "serious" if len(inert) == len(along) else "warning",
        f"The factor {factor} {'cut no prompt' if is_budget else 'changed no request'} {where}. "
        "Any change of gain there is chance.",
        evidence(map(line, inert + [step for step in along if step not in inert])),
        "Choose a budget below the largest prompts, or use longer tasks."
        if is_budget
        else "Check that the factor reaches the runner, or treat these cells as trials of one.",
    )
