"""`memory-inert`: an arm's memory never reached a task prompt."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from memtoll.analyzer.audit.finding import Finding, NotRun, Severity, evidence
from memtoll.analyzer.audit.subject import AuditData
from memtoll.analyzer.audit.unread_replies import ADVICE, unread_replies
from memtoll.analyzer.document.numbers import counted

CODE = "memory-inert"

_SHORTENED = 0.8  # below this share of the baseline's mean prompt, the arm has compressed its history

_CELLS = """
    SELECT cell, count(*) FILTER (is_task), avg(input_tokens) FILTER (is_task),
           sum(injected_tokens) FILTER (is_task), count(*) FILTER (is_memory),
           count(*) FILTER (purpose = 'compression' AND outcome = 'ok'), bool_or(purpose = 'task'),
           bool_or(is_task AND task IS NULL)
    FROM audit_calls WHERE counted GROUP BY cell
"""
# Tasks that only one side ran are left out. Where either side names no tasks, its prompts are one pool.
_OVERLAP = """
    WITH sent AS (
        SELECT cell, task, prompt,
               started_at = min(started_at) OVER (PARTITION BY cell, task, trial) AS opens
        FROM (SELECT * REPLACE (CASE WHEN $by_task THEN task END AS task) FROM audit_calls)
        WHERE is_task AND cell IN ($baseline, $arm)
    ),
    shared AS (
        SELECT * FROM sent
        QUALIFY min(cell) OVER (PARTITION BY task) <> max(cell) OVER (PARTITION BY task)
    ),
    prompts AS (
        SELECT bool_or(cell = $baseline) AS in_baseline, bool_or(cell = $arm) AS in_arm,
               bool_or(cell = $arm AND opens) AS opens
        FROM shared GROUP BY task, prompt
    )
    SELECT count(*) FILTER (in_baseline AND in_arm), count(*) FILTER (NOT in_baseline),
           count(*) FILTER (NOT in_arm), count(*) FILTER (opens AND NOT in_baseline)
    FROM prompts
"""

_CAUSES = (
    "Look for a missing dependency, an empty store, a model's replies that memory could not read, or a "
    "memory scope that ends before it is read."
)
_PROBLEMS: dict[str, tuple[Severity, str, str]] = {
    "unread": (
        "serious",
        "No memory reached the task prompts of {}, where the builder's replies could not be read.",
        ADVICE,
    ),
    "same": (
        "serious",
        "The task prompts of {} are exactly the baseline's, so memory was not tested there.",
        _CAUSES,
    ),
    "empty": (
        "serious",
        "No memory was injected into any task prompt of {}, so memory was not tested there.",
        _CAUSES,
    ),
    "unmarked": (
        "warning",
        "No injected memory was found in the task prompts of {}, although they differ from the baseline's.",
        "Read one with `memtoll view`. If memory is there, add its marker as an [[injected]] rule.",
    ),
    "repeated": (
        "warning",
        "Every prompt of the baseline was sent unchanged by {}, so memory may never have reached a task.",
        "Tag the other calls, as with `memtoll tags suggest`: if they are memory's own, memory was inert.",
    ),
}


@dataclass(frozen=True)
class _MemoryUse:
    calls: int
    mean_prompt: float | None
    injected: int | None
    """None: no rule says how to find injected memory."""
    memory_calls: int
    compressions: int
    tagged: bool
    pooled: bool
    """Some task calls name no task."""


@dataclass(frozen=True)
class _Overlap:
    """Counts of distinct task prompts."""

    both: int = 0
    only_arm: int = 0
    only_baseline: int = 0
    new_openings: int = 0
    """First prompts of an episode that the baseline never sent. The model's answers cannot explain these."""


def check(subject: AuditData) -> Iterator[Finding | NotRun]:
    pairs = [(baseline, arm) for baseline, arm in subject.scope.pairs if arm in subject.recorded]
    if not pairs:
        yield subject.not_run(CODE, "no arm with a baseline has task calls recorded")
        return
    if unchecked := [arm for _, arm in subject.scope.pairs if arm not in subject.recorded]:
        yield NotRun(CODE, f"no task calls were recorded for {subject.named(unchecked)}")
    cells = {cell: _MemoryUse(*figures) for cell, *figures in subject.rows(_CELLS)}
    found: dict[str, dict[int, str]] = defaultdict(dict)
    for baseline, arm in pairs:
        if cells[arm].injected:
            continue
        if arm in subject.scope.only_first_tasks:
            found["too-early"][arm] = ""
            continue
        by_task = not any(cells[cell].pooled for cell in (baseline, arm) if cell in cells)
        overlap = _Overlap(*subject.rows(_OVERLAP, baseline=baseline, arm=arm, by_task=by_task)[0])
        if problem := _diagnose(cells[arm], cells.get(baseline), overlap):
            if problem in ("same", "empty") and arm in unread_replies(subject):
                problem = "unread"
            found[problem][arm] = f"{subject.label(arm)}: {_describe(cells[arm], overlap)}"
    for problem, (severity, message, advice) in _PROBLEMS.items():
        if lines := found.get(problem):
            weakened = subject.keys(lines if severity == "serious" else ())
            yield Finding(
                CODE,
                severity,
                message.format(subject.named(lines)),
                evidence(lines.values()),
                advice,
                weakened,
            )
    if early := found.get("too-early"):
        yield NotRun(CODE, f"{subject.named(early)} has run only first tasks, which have nothing to recall")
    if unknown := found.get("unknown"):
        yield NotRun(CODE, f"no [[injected]] rule says how to find memory in {subject.named(unknown)}")


def _diagnose(arm: _MemoryUse, baseline: _MemoryUse | None, overlap: _Overlap) -> str | None:
    """Why an arm shows no injected memory: a key of `_PROBLEMS`, `unknown`, or None if all is well."""
    if overlap.both and not overlap.only_arm:
        return "same"
    if arm.compressions or (
        baseline and arm.mean_prompt and arm.mean_prompt < _SHORTENED * (baseline.mean_prompt or 0)
    ):
        return None
    if arm.injected == 0:
        return "unmarked" if overlap.new_openings and arm.tagged else "empty"
    if not arm.tagged and overlap.both and not overlap.only_baseline:
        return "repeated"
    return None if overlap.new_openings else "unknown"


def _describe(arm: _MemoryUse, overlap: _Overlap) -> str:
    facts = [f"0 tokens injected in {counted(arm.calls, 'task call')}"] if arm.injected == 0 else []
    if distinct := overlap.both + overlap.only_arm:
        facts.append(f"{overlap.both:,} of {counted(distinct, 'distinct prompt')} also sent by the baseline")
    if arm.memory_calls:
        facts.append(f"{counted(arm.memory_calls, 'memory call')} made all the same")
    return "; ".join(facts)
