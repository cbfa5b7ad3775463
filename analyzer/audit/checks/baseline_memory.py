"""`baseline-memory`: a baseline that is named as having no memory has some in its prompts, or may have."""

from collections.abc import Iterator

from memtoll.analyzer.audit.finding import Finding, NotRun, evidence
from memtoll.analyzer.audit.names import says_no_memory, says_only_baseline
from memtoll.analyzer.audit.subject import AuditData
from memtoll.analyzer.document.numbers import counted

CODE = "baseline-memory"

_EMPTY_BLOCK = 12  # tokens: markers around nothing, or around "no memories yet"

_INJECTED = """
    SELECT cell, count(*) FILTER (is_task), count(*) FILTER (is_task AND injected_tokens > 0),
        max(injected_tokens * coalesce(sent_tokens / nullif(input_tokens, 0), 1)) FILTER (is_task),
        bool_or(is_memory)
    FROM audit_calls GROUP BY cell HAVING count(injected_tokens) FILTER (is_task) > 0 ORDER BY cell
"""
_NOTHING_REMOVED = """
    SELECT cell, count(*) FROM audit_calls WHERE counted AND without_memory AND NOT is_embedding
    GROUP BY cell HAVING NOT bool_or(had_memory_removed) ORDER BY cell
"""


def check(subject: AuditData) -> Iterator[Finding | NotRun]:
    if untouched := dict(subject.rows(_NOTHING_REMOVED)):
        yield Finding(
            CODE,
            "serious",
            f"No memory was found to remove from {subject.named(untouched)}, so it may be no baseline.",
            evidence(
                f"{subject.label(cell)}: {counted(calls, 'call')} sent unchanged"
                for cell, calls in untouched.items()
            ),
            "Read one with `memtoll show TASK`. Mark the memory with an [[injected]] or [[memory_tool]] "
            "rule, and record the baseline again.",
            subject.keys(untouched),
        )
    yield from _injected(subject)


def _injected(subject: AuditData) -> Iterator[Finding | NotRun]:
    baselines = {baseline for baseline, _ in subject.scope.pairs}
    rows = subject.rows(_INJECTED)
    if not baselines & {cell for cell, *_ in rows}:
        yield subject.not_run(CODE, "no [[injected]] rule says how to find memory in the baseline's calls")
        return
    largest = max(most for _, _, _, most, _ in rows)
    lines, serious = {}, []
    for cell, calls, holding, most, has_memory_calls in rows:
        name = subject.arm(cell)
        assumed = says_only_baseline(name) and subject.scope.baseline_assumed and not has_memory_calls
        if cell in baselines and holding and (says_no_memory(name) or assumed):
            lines[cell] = f"{subject.label(cell)}: {holding:,} of {counted(calls, 'task call')}"
            if most > min(_EMPTY_BLOCK, largest / 2):
                serious.append(cell)
    if lines:
        yield Finding(
            CODE,
            "serious" if serious else "warning",
            f"The prompts of the baseline, {subject.named(lines)}, hold injected memory, so this may not be "
            "a comparison with no memory.",
            evidence(lines.values()),
            "Read one with `memtoll show TASK`. Empty the store that it reads and run it again; or, if it is "
            "meant to have memory, name the arm after that memory.",
            subject.keys(serious),
        )
