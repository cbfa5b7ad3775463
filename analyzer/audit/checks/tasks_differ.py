"""`tasks-differ`: one id names different questions in an arm and in its baseline."""

from collections import defaultdict
from collections.abc import Iterator

from memtoll.analyzer.audit.finding import Finding, NotRun, evidence
from memtoll.analyzer.audit.subject import AuditData
from memtoll.analyzer.document.numbers import counted, series

CODE = "tasks-differ"

# What each task asks, as a hash: a column of the results, or the last message of the episode's first call.
_ASKED = """
    SELECT cell, key, task, hash(value)
    FROM (
        SELECT cell, task, unnest(map_entries((detail -> 'asked')::MAP(TEXT, TEXT)), recursive := true)
        FROM episodes JOIN audit_cells USING (arm, factors)
    )
    UNION
    SELECT cell, 'the first call', task, arg_min(last_message, started_at) FROM audit_calls
    WHERE is_task AND task IS NOT NULL AND last_message IS NOT NULL GROUP BY cell, task, trial
"""
_WITHOUT_MEMORY = ("question", "query")
"""The other sources may hold memory too. They show a fault only where a task asks what another one did."""

Asked = dict[str, set[int]]


def check(subject: AuditData) -> Iterator[Finding | NotRun]:
    asked: dict[str, dict[int, Asked]] = defaultdict(lambda: defaultdict(lambda: defaultdict(set)))
    for cell, source, task, question in subject.rows(_ASKED):
        asked[source][cell][task].add(question)
    comparable = [
        (source, pair)
        for source in sorted(asked)
        for pair in subject.scope.pairs
        if asked[source].keys() >= set(pair)
    ]
    if not comparable:
        yield NotRun(CODE, "no comparison has the tasks' questions on both sides")
        return
    lines = []
    for source, (baseline, arm) in comparable:
        ours, theirs = asked[source][baseline], asked[source][arm]
        every = set().union(*ours.values())
        changed = [task for task in sorted(ours.keys() & theirs.keys()) if not ours[task] & theirs[task]]
        if tasks := [task for task in changed if source in _WITHOUT_MEMORY or theirs[task] & every]:
            where = f"{subject.label(arm)} against {subject.label(baseline)}, by {source}"
            lines.append((arm, f"{where}: {counted(len(tasks), 'task')} ({series(tasks)})"))
    if lines:
        arms = [arm for arm, _ in lines]
        yield Finding(
            CODE,
            "serious",
            f"Some ids name one question in the baseline and another in {subject.named(arms)}, so unlike "
            "tasks are paired.",
            evidence(line for _, line in lines),
            "Give each question an id that does not depend on the order or the sample, and record it again.",
            subject.keys(arms),
        )
