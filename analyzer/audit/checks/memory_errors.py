"""`memory-errors`: memory calls failed, were cut off or went unread, while tasks were scored as normal."""

from collections.abc import Iterator

from memtoll.analyzer.audit.finding import Finding, NotRun, evidence
from memtoll.analyzer.audit.subject import IS_CUT_OFF, AuditData
from memtoll.analyzer.audit.unread_replies import ADVICE, unread_replies
from memtoll.analyzer.document.numbers import counted, series

CODE = "memory-errors"

_SERIOUS_SHARE = 0.05

# A request is all the attempts at one prompt in one episode. It has failed if the last of them did.
_FAILURES = """
    WITH requests AS (
        SELECT cell, root, task, trial, purpose, is_memory, min(owner) AS owner,
               arg_max(outcome <> 'ok' OR cut_off AND is_memory, (started_at, outcome = 'ok')) AS failed,
               arg_max(CASE WHEN status >= 400 THEN 'HTTP ' || status
                            WHEN cut_off THEN 'cut off at the token limit' ELSE 'a broken response' END,
                       (started_at, status)) AS cause
        FROM audit_calls WHERE is_memory OR purpose = 'untagged'
        GROUP BY cell, root, task, trial, purpose, is_memory, prompt
    ),
    normal AS (SELECT cell, task, trial, owner FROM audit_episodes WHERE score IS NOT NULL AND error IS NULL),
    scored AS (SELECT task FROM audit_episodes WHERE score IS NOT NULL OR error IS NOT NULL),
    users AS (SELECT DISTINCT cell, owner FROM normal),
    judged AS (
        SELECT r.*, normal.cell IS NOT NULL AS is_normal, failed AND CASE
            WHEN r.task IS NULL THEN r.cell IN (SELECT cell FROM normal)
            WHEN $teaching AND r.task NOT IN (FROM scored) THEN EXISTS (  -- it teaches its owner's memory
                FROM users u WHERE u.cell = r.cell AND (u.owner <> r.owner) IS NOT true
            )
            ELSE is_normal END AS hidden
        FROM requests r LEFT JOIN normal USING (cell, task, trial)
    )
    SELECT is_memory, cell, count(*), count(*) FILTER (hidden),
           count(DISTINCT task) FILTER (hidden AND is_normal),
           list_sort(list(DISTINCT purpose) FILTER (hidden)), list_sort(list(DISTINCT cause) FILTER (hidden))
    FROM judged GROUP BY ALL HAVING bool_or(hidden) ORDER BY cell
"""
_BUILD_FAILURES = f"""
    WITH requests AS (
        SELECT root, arg_max(outcome <> 'ok' OR {IS_CUT_OFF}, (started_at, outcome = 'ok')) AS failed
        FROM calls WHERE builds AND is_model_call AND origin NOT IN ('replay', 'miss')
        GROUP BY root, prompt_hash
    ),
    users AS (
        SELECT DISTINCT cell, built.root
        FROM (SELECT cell, unnest(uses) AS run FROM audit_runs JOIN audit_cells USING (arm, factors))
        JOIN audit_runs built USING (run)
    )
    SELECT cell, count(*), count(*) FILTER (failed)
    FROM users JOIN requests USING (root) GROUP BY cell HAVING bool_or(failed) ORDER BY cell
"""


def check(subject: AuditData) -> Iterator[Finding | NotRun]:
    if not (subject.has_calls and subject.rows("SELECT 1 FROM audit_episodes WHERE has_outcome LIMIT 1")):
        yield subject.not_run(CODE, "no outcomes were recorded")
        return
    baselines = {baseline for baseline, _ in subject.scope.pairs}
    memory, untagged, serious = [], [], []
    failures = subject.rows(_FAILURES, teaching=not subject.scope.first_edition)
    for is_memory, cell, requests, failed, tasks, purposes, causes in failures:
        line = (
            f"{subject.label(cell)}: {failed:,} of {counted(requests, 'request')} failed "
            f"({series(purposes)}; {series(causes)})"
            + (f", in {counted(tasks, 'scored task')}" if tasks else "")
        )
        if is_memory:
            memory.append((cell, line))
            if failed >= _SERIOUS_SHARE * requests:
                serious.append(cell)
        elif cell not in baselines:
            untagged.append((cell, line))
    was_built = subject.rows("SELECT 1 FROM audit_runs WHERE kind = 'build'")
    for cell, requests, failed in subject.rows(_BUILD_FAILURES) if was_built else ():
        line = f"{failed:,} of {counted(requests, 'request')} failed while its memory was built"
        memory.append((cell, f"{subject.label(cell)}: {line}"))
        if failed >= _SERIOUS_SHARE * requests:
            serious.append(cell)
    if memory:
        yield Finding(
            CODE,
            "serious" if serious else "warning",
            f"Memory calls failed in {subject.named(cell for cell, _ in memory)}, "
            "and the tasks were scored as if memory had worked.",
            evidence(line for _, line in memory),
            'Read the errors with `memtoll sql "SELECT DISTINCT error FROM calls WHERE is_memory"`, '
            "mend the cause or raise memory's limit on output tokens, and run these cells again.",
            subject.keys(serious),
        )
    if unread := unread_replies(subject):
        serious = [cell for cell, (lost, total) in unread.items() if lost >= _SERIOUS_SHARE * total]
        yield Finding(
            CODE,
            "serious" if serious else "warning",
            f"Replies of the builder could not be read in {subject.named(unread)}, "
            "and the tasks were scored as if memory had worked.",
            evidence(
                f"{subject.label(cell)}: {lost:,} of {counted(total, 'reply', 'replies')} could not be read"
                for cell, (lost, total) in unread.items()
            ),
            ADVICE,
            subject.keys(serious),
        )
    if untagged:
        yield Finding(
            CODE,
            "warning",
            f"Untagged calls failed in {subject.named(cell for cell, _ in untagged)} while the tasks were "
            "scored as normal. They may be memory's.",
            evidence(line for _, line in untagged),
            "Give them a purpose (`memtoll tags suggest` drafts rules), then report again.",
        )
