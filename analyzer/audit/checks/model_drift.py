"""`model-drift`: for one requested model, the gateway reported different models, hosts or fingerprints."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from memtoll.analyzer.audit.finding import Finding, NotRun, Severity, evidence
from memtoll.analyzer.audit.subject import AuditData
from memtoll.analyzer.document.numbers import counted, series

CODE = "model-drift"

_ANSWERS = """
    SELECT cell, coalesce(request_model, 'an unnamed model'), model, fingerprint, count(*)
    FROM audit_calls WHERE is_task AND outcome = 'ok' AND model IS NOT NULL GROUP BY ALL
"""
_HOSTS = """
    SELECT cell, provider, count(*) FROM audit_calls
    WHERE is_task AND outcome = 'ok' AND provider IS NOT NULL GROUP BY ALL ORDER BY ALL
"""
_ALIKE = 0.8  # the share of two cells' calls that must have met the same hosts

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
                subject.keys(
                    arm
                    for baseline, arm in subject.scope.pairs
                    if severity == "serious" and _drifted(seen, [{baseline, arm}])
                ),
            )
    yield from _hosts(subject)


def _hosts(subject: AuditData) -> Iterator[Finding]:
    """Hosts of one model differ in precision, context length and templates."""
    hosts: dict[int, Counter[str]] = defaultdict(Counter)
    for cell, host, calls in subject.rows(_HOSTS):
        hosts[cell][host] = calls
    pairs = [(b, a) for b, a in subject.scope.pairs if hosts[b] and hosts[a] and len(hosts[b] | hosts[a]) > 1]
    uneven = [
        arm
        for base, arm in pairs
        if sum(
            min(n / hosts[base].total(), hosts[arm][host] / hosts[arm].total())
            for host, n in hosts[base].items()
        )
        < _ALIKE
    ]
    if pairs:
        yield Finding(
            CODE,
            "serious" if uneven else "warning",
            "The router served a comparison from several hosts"
            + (", and not alike for its arms, so a gain may come from the host." if uneven else "."),
            evidence(
                f"{subject.label(cell)}: {series(f'{host} in {n:,}' for host, n in hosts[cell].items())} of "
                f"{counted(hosts[cell].total(), 'call')}"
                for pair in pairs
                for cell in pair
            ),
            "Pin one host and turn fallbacks off (for OpenRouter, in `provider`), and run again.",
            subject.keys(uneven),
        )


def _drifted(seen: CallsByAnswer, compared: list[set[int]]) -> set[str]:
    drifted: set[str] = set()
    for cells in compared:
        answers = Counter(name for (name, _), calls in seen.items() if not cells.isdisjoint(calls))
        drifted |= {name for name, number in answers.items() if number > 1}
    return drifted
