"""`incomplete`: calls or tasks that the figures cover only in part. Each kind of gap is its own finding."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

from memtoll.analyzer.audit.finding import Finding, NotRun, evidence
from memtoll.analyzer.audit.open_segments import open_segments
from memtoll.analyzer.audit.subject import AuditData
from memtoll.analyzer.audit.unnamed_calls import unnamed_calls
from memtoll.analyzer.audit.unscored_runs import unscored_runs
from memtoll.analyzer.document.numbers import counted, series

CODE = "incomplete"
ERRORS_ADVICE = (
    "Read the errors with `memtoll show TASK`. If they are not the agent's fault, run these tasks again."
)

_SERIOUS_SHARE = 0.5  # of a cell's episodes, errored
_WEAKENING_SHARE = 0.05


@dataclass(frozen=True)
class _Gap:
    condition: str
    message: str
    advice: str
    name: str = "NULL"
    """An expression whose values are listed as evidence."""


_CALL_GAPS = (
    _Gap(
        "purpose = 'untagged'",
        "{} had no purpose, so memory's share of the cost may be too low.",
        "Tag them with a header, a preset or rules. `memtoll tags suggest` drafts rules for recorded runs.",
    ),
    _Gap(
        "cost_unknown AND cost_usd IS NOT NULL",
        "{} had a part with no price, such as a provider's tool, so the dollars are a lower bound.",
        "Compare the totals with the gateway's bill, or price that part with `memtoll report --prices FILE`.",
        "model",
    ),
    _Gap(
        "cost_unknown AND cost_usd IS NULL AND input_tokens IS NOT NULL",
        "{} had no price, and the dollars leave them out.",
        "Use `memtoll report --price IN,OUT` or `memtoll report --prices FILE`.",
        "model",
    ),
    _Gap(
        "usage_source = 'estimated'",
        "{} reported no usage, so their tokens and dollars are estimates.",
        "Use a gateway that reports usage, or quote these costs as estimates.",
        "model",
    ),
    _Gap(
        "usage_source = 'unknown' AND billable",
        "{} had no usage that could be read or estimated, and the tokens and dollars leave them out.",
        "Compare the totals with the gateway's bill.",
        "model",
    ),
    _Gap(
        "usage_inconsistent",
        "{} reported usage whose parts do not add up.",
        "Compare the totals with the gateway's bill.",
        "model",
    ),
)
_ERRORED = _Gap(
    "error IS NOT NULL",
    "{} ended in an error.",
    ERRORS_ADVICE,
    "task",
)
_UNSCORED = _Gap(
    "value IS NULL AND error IS NULL AND is_scored_elsewhere",
    "{} had no score, and the success rates leave them out.",
    "Finish the run, or add its results with `memtoll import`.",
    "task",
)
_NEVER_SCORED = _Gap(
    "has_outcome AND value IS NULL AND error IS NULL AND NOT is_scored_elsewhere",
    "{} had a blank score for a task that no arm scored. The result says nothing of those tasks.",
    "Score them. If they only teach the memory, leave them out of the results.",
    "task",
)
_UNPRICED_SERVICE = _Gap(
    "cost_unknown",
    "{} to a memory service had no price, so the dollars are a lower bound.",
    "Give the service a `per_call` price in a file, and use `memtoll report --prices FILE`.",
    "model",
)
_SERVICE_CALLS = "step_placed_calls JOIN audit_cells USING (arm, factors) WHERE counted AND is_service"

_UNTESTED = """
    SELECT coalesce(name || ' ' || version, 'an unknown version of ' || name) AS library, list(DISTINCT cell)
    FROM step_libraries JOIN audit_cells USING (arm, factors)
    WHERE NOT is_tested GROUP BY library ORDER BY library
"""
_MEMORY_AT_WORK = """
    SELECT 1 FROM step_placed_calls JOIN audit_cells USING (arm, factors)
    WHERE is_service OR is_memory OR is_memory_turn OR injected_tokens > 0 OR memory_tool_tokens > 0 LIMIT 1
"""
_EPISODES = """(
    SELECT *, count(value) OVER (PARTITION BY task) > 0 AS is_scored_elsewhere FROM audit_episodes
)"""
_UNPAIRED = """
    WITH scored AS (SELECT DISTINCT cell, task FROM audit_episodes WHERE value IS NOT NULL),
    pairs AS (SELECT unnest($baseline::INTEGER[]) AS baseline, unnest($arm::INTEGER[]) AS arm),
    sides AS (
        SELECT baseline, arm, task, min(cell) AS cell
        FROM (SELECT *, unnest([baseline, arm]) AS cell FROM pairs) JOIN scored USING (cell)
        GROUP BY ALL HAVING count(*) = 1
    )
    SELECT cell, if(cell = arm, baseline, arm), list(task ORDER BY task)
    FROM sides GROUP BY baseline, arm, cell ORDER BY arm, baseline, cell
"""
_RUNS = """
    SELECT cell, uncaptured::MAP(TEXT, BIGINT), unmatched_rules, kind = 'replay', misses > 0
    FROM audit_runs
    JOIN (SELECT cell, root FROM audit_calls UNION SELECT cell, root FROM audit_episodes) USING (root)
    ORDER BY cell
"""


def check(subject: AuditData) -> Iterator[Finding | NotRun]:
    yield from _runs(subject)
    yield from unscored_runs(subject, CODE)
    yield from _gaps(subject, (_ERRORED, _UNSCORED, _NEVER_SCORED), _EPISODES, "episode")
    yield from _unpaired(subject)
    if subject.has_calls:
        yield from _gaps(subject, _CALL_GAPS, "audit_calls WHERE counted", "call")
    yield from unnamed_calls(subject, CODE)
    yield from _gaps(subject, [_UNPRICED_SERVICE], _SERVICE_CALLS, "call")
    yield from _untested_libraries(subject)
    yield from open_segments(subject, CODE)


def _gaps(subject: AuditData, gaps: Sequence[_Gap], source: str, noun: str) -> Iterator[Finding]:
    tests = ", ".join(f"count(*) FILTER ({gap.condition}) > 0" for gap in gaps)
    [are_present] = subject.rows(f"SELECT {tests} FROM {source}")
    for gap in compress(gaps, are_present):
        rows = subject.rows(f"""
            SELECT cell, count(*), count(*) FILTER ({gap.condition}) AS affected,
                   list_sort(list(DISTINCT {gap.name}) FILTER ({gap.condition} AND {gap.name} IS NOT NULL))
            FROM {source} GROUP BY cell HAVING affected > 0 ORDER BY cell
        """)
        errored = {cell: affected / total for cell, total, affected, _ in rows if gap is _ERRORED}
        mostly = [cell for cell, share in errored.items() if share >= _SERIOUS_SHARE]
        yield Finding(
            CODE,
            "serious" if mostly else "warning",
            gap.message.format(counted(sum(affected for _, _, affected, _ in rows), noun)),
            evidence(
                f"{subject.label(cell)}: {affected:,} of {counted(total, noun)}"
                + (f" ({series(names)})" if names else "")
                for cell, total, affected, names in rows
            ),
            gap.advice,
            subject.keys(mostly or (cell for cell, share in errored.items() if share >= _WEAKENING_SHARE)),
        )


def _unpaired(subject: AuditData) -> Iterator[Finding]:
    pairs, unrun = subject.scope.pairs, subject.scope.unrun
    rows = []
    for cell, other, tasks in subject.rows(
        _UNPAIRED, baseline=[b for b, _ in pairs], arm=[a for _, a in pairs]
    ):
        beyond = {*unrun.get((cell, other), ()), *unrun.get((other, cell), ())}
        if due := [task for task in tasks if task not in beyond]:
            rows.append((cell, other, due))
    if rows:
        unpaired = {task for _, _, tasks in rows for task in tasks}
        yield Finding(
            CODE,
            "warning",
            f"{counted(len(unpaired), 'task')} had a score on one side of a comparison only, "
            "and the gains leave unpaired tasks out.",
            evidence(
                f"in {subject.label(cell)} but not {subject.label(other)}: {series(tasks)}"
                for cell, other, tasks in rows
            ),
            "Run the same tasks in every cell, under the same ids.",
        )


def _runs(subject: AuditData) -> Iterator[Finding]:
    bypassed: Counter[tuple[int, str]] = Counter()
    unmatched, missed = set(), set()
    first_edition = subject.scope.first_edition
    for cell, uncaptured, unmatched_rules, is_replay, misses in subject.rows(_RUNS):
        if is_replay and not first_edition:  # no figure comes from it
            misses, uncaptured = misses or bool(uncaptured), {}
        bypassed.update({(cell, place): calls for place, calls in uncaptured.items()})
        if unmatched_rules:
            unmatched.add(cell)
        if is_replay and misses:
            missed.add(cell)
    if bypassed:
        yield Finding(
            CODE,
            "serious",
            f"Uncaptured model calls of {subject.named(cell for cell, _ in bypassed)} went round the proxy, "
            "and are in no figure.",
            evidence(
                f"{subject.label(cell)}: {counted(calls, 'call')} to {place}"
                for (cell, place), calls in sorted(bypassed.items())
            ),
            "Run again with `memtoll run --capture HOST` for each host.",
            subject.keys(() if first_edition else sorted({cell for cell, _ in bypassed})),
        )
    if unmatched:
        yield Finding(
            CODE,
            "warning",
            f"The purpose rules matched no call of {subject.named(unmatched)}.",
            advice="The runner may differ from the one that the rules were written for. "
            "`memtoll tags suggest` drafts new ones.",
        )
    if missed:
        yield Finding(
            CODE,
            "note",
            f"A replay of {subject.named(missed)} had misses, so its scores were not used.",
            advice="Add [[volatile]] rules for what changes between runs, or replay with "
            "`memtoll run --replay RUN --on-miss record`.",
        )


def _untested_libraries(subject: AuditData) -> Iterator[Finding]:
    if rows := subject.rows(_UNTESTED):
        names = series(library for library, _ in rows)
        message = f"memtoll is untested with {names}, so it may have missed some of memory's cost."
        if not subject.rows(_MEMORY_AT_WORK):
            message = f"The agent imports {names}. If it used that too, its calls were not recognised."
        yield Finding(
            CODE,
            "note",
            message,
            evidence(f"{library}: {subject.named(cells)}" for library, cells in rows),
            "Check each call's purpose with `memtoll view`. Your own rules correct what is wrong.",
        )
