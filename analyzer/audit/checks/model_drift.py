"""`model-drift`: for one requested model, the gateway reported different models or fingerprints."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from memtoll.analyzer.audit.finding import Finding, NotRun, Severity, evidence
from memtoll.analyzer.audit.subject import AuditData
from memtoll.analyzer.document.numbers import counted

CODE = "model-drift"

_ANSWERS = """
    SELECT cell, coalesce(request_model, 'an unnamed model'), model, fingerprint, count(*)
    FROM audit_calls WHERE is_task AND outcome = 'ok' AND model IS NOT NULL GROUP BY ALL
"""

CallsByAnswer = dict[tuple[str, str], Counter[int]]
"""Each cell's calls, by (requested model, reported model) or by (model, fingerprint)."""


def check(subject: AuditData) -> Iterator[Finding | NotRun]:
    models: CallsByAnswer = defaultdict(Counter)
    fingerprints: CallsByAnswer = defaultdict(Counter)
    for cell, requested, model, fingerprint, calls in subject.rows(_ANSWERS):
        models[requested, model][cell] += calls
        if fingerprint:
            fingerprints[model, fingerprint][cell] += calls
    if not models:
        yield subject.not_run(CODE, "no task call was answered by a named model")
        return
    # Only budgets are compared along their values: any other factor may be meant to change the model.
    compared = [
        *({cell} for cell in subject.recorded),
        *map(set, subject.scope.pairs),
        *({step.low, step.high} for step in subject.steps if subject.budget(step)),
    ]
    kinds: list[tuple[CallsByAnswer, Severity, str, str]] = [
        (models, "serious", "model", "{} was answered by {}"),
        (fingerprints, "warning", "fingerprint", "{} had the fingerprint {}"),
    ]
    for seen, severity, what, wording in kinds:
        if drifted := _drifted(seen, compared):
            yield Finding(
                CODE,
                severity,
                f"The {what} that the gateway reported changed within a comparison, "
                "so the arms may not have met the same model.",
                evidence(
                    f"{wording.format(*key)} in {counted(calls.total(), 'call')} of {subject.named(calls)}"
                    for key, calls in sorted(seen.items())
                    if key[0] in drifted
                ),
                "Ask for a dated snapshot of the model, and run the arms at the same time.",
            )


def _drifted(seen: CallsByAnswer, compared: list[set[int]]) -> set[str]:
    drifted: set[str] = set()
    for cells in compared:
        answers = Counter(name for (name, _), calls in seen.items() if not cells.isdisjoint(calls))
        drifted |= {name for name, number in answers.items() if number > 1}
    return drifted
