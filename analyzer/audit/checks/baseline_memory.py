"""`baseline-memory`: a baseline that is named as having no memory has some in its prompts, or may have."""

from collections.abc import Iterator
from typing import NamedTuple

from memtoll.analyzer.audit.finding import Finding, NotRun, evidence
from memtoll.analyzer.audit.names import says_no_memory, says_only_baseline
from memtoll.analyzer.audit.subject import IS_OUTSIDE_A_STUDY, AuditData
from memtoll.analyzer.document.numbers import counted, series
from memtoll.proxy.store.runs import move_command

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
# A run whose memory is still empty has nothing to remove, and then its rules find none in its prompts.
# A study gives all of a cell's runs the same settings.
_RUNS = f"""
    SELECT cell, root, without_memory, count(*), root IN (SELECT root FROM audit_episodes WHERE has_outcome),
        without_memory AND NOT bool_or(had_memory_removed) AND coalesce(max(injected_tokens) > 0, true)
    FROM audit_calls
    WHERE counted AND NOT (is_embedding OR is_memory)
        AND {IS_OUTSIDE_A_STUDY}
    GROUP BY cell, root, without_memory ORDER BY ALL
"""


class _Run(NamedTuple):
    cell: int
    name: str
    without_memory: bool
    calls: int
    is_scored: bool
    kept_memory: bool


def check(subject: AuditData) -> Iterator[Finding | NotRun]:
    runs = [_Run(*row) for row in subject.rows(_RUNS)]
    untouched = dict(subject.rows(_NOTHING_REMOVED))
    if untouched:
        roots = [run.name for run in runs if run.cell in untouched and run.without_memory]
        forget = f" First remove what was recorded: {subject.forget_command(roots)}." if roots else ""
        yield Finding(
            CODE,
            "serious",
            f"No memory was found to remove from {subject.named(untouched)}, so it may be no baseline.",
            evidence(
                f"{subject.label(cell)}: {counted(calls, 'call')} sent unchanged"
                for cell, calls in untouched.items()
            ),
            "Read one with `memtoll view`. Mark the memory with an [[injected]] or [[memory_tool]] "
            f"rule, and record the baseline again with those rules.{forget}",
            subject.keys(untouched),
        )
    scored = [run for run in runs if run.is_scored]  # a phase, such as judging, needs no memory removed
    if kept := [run for run in scored if run.kept_memory and run.cell not in untouched]:
        yield _kept_memory(subject, kept)
    cells_with_memory = {run.cell for run in scored if not run.without_memory}
    mixed = {run.cell for run in scored if run.without_memory} & cells_with_memory
    if mixed:
        yield _mixed(subject, [run for run in scored if run.cell in mixed])
    yield from _injected(subject, explained={*untouched, *mixed, *(run.cell for run in kept)})


def _kept_memory(subject: AuditData, runs: list[_Run]) -> Finding:
    cells, names = [run.cell for run in runs], [run.name for run in runs]
    return Finding(
        CODE,
        "serious",
        f"Memory was not removed from {series(names)}, which {subject.named(cells)} pools with other runs.",
        evidence(
            f"{subject.label(run.cell)}: {run.name} had no rule for the memory in its "
            f"{counted(run.calls, 'call')}"
            for run in runs
        ),
        f"Rules given afterwards cannot change what was sent. Use {subject.forget_command(names)}.",
        subject.keys(cells),
    )


def _mixed(subject: AuditData, runs: list[_Run]) -> Finding:
    cells = [run.cell for run in runs]
    removed = [run.name for run in runs if run.without_memory]
    return Finding(
        CODE,
        "serious",
        f"Runs with memory and runs without it are pooled in {subject.named(cells)}.",
        evidence(
            f"{subject.label(run.cell)}: {run.name} ran {'without' if run.without_memory else 'with'} memory"
            for run in runs
        ),
        f"Give each side an arm of its own, as with {move_command(removed, 'ARM')}.",
        subject.keys(cells),
    )


def _injected(subject: AuditData, explained: set[int]) -> Iterator[Finding | NotRun]:
    """In the `explained` cells, another finding says where the memory came from."""
    baselines = {baseline for baseline, _ in subject.scope.pairs}
    rows = subject.rows(_INJECTED)
    if not baselines & {cell for cell, *_ in rows}:
        if not explained:
            reason = "no [[injected]] rule says how to find memory in the baseline's calls"
            yield subject.not_run(CODE, reason)
        return
    largest = max(most for _, _, _, most, _ in rows)
    lines, serious = {}, []
    for cell, calls, holding, most, has_memory_calls in rows:
        name = subject.arm(cell)
        assumed = says_only_baseline(name) and subject.scope.baseline_assumed and not has_memory_calls
        if cell in baselines - explained and holding and (says_no_memory(name) or assumed):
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
            "Read one with `memtoll view`. Empty the store that it reads and run it again; or, if it is "
            "meant to have memory, name the arm after that memory.",
            subject.keys(serious),
        )
