"""`judge-differs`: an arm and its baseline were graded by different judge models, settings or prompts."""

from collections.abc import Iterator
from typing import NamedTuple

from memtoll.analyzer.audit.finding import Finding, NotRun, evidence
from memtoll.analyzer.audit.subject import AuditData
from memtoll.analyzer.document.numbers import counted, series

CODE = "judge-differs"

_FEWEST_CALLS = 3  # from which what they all share is taken to be the judge's instructions

# An episode that was graded again counts by its last grading.
_GRADING = """
    SELECT * FROM audit_calls WHERE purpose = 'judge' AND outcome = 'ok' AND NOT is_embedding
    QUALIFY run = arg_max(run, started_at) OVER (PARTITION BY cell, task, trial)
"""
_JUDGES = f"""
    SELECT cell, list_sort(list(DISTINCT coalesce(model, 'an unnamed model'))),
        list_sort(list(DISTINCT coalesce(params ->> 'temperature', 'not set'))),
        if(count(DISTINCT prompt) >= {_FEWEST_CALLS}, list_sort(list(DISTINCT first_message)), [])
    FROM ({_GRADING}) GROUP BY cell
"""
# Where both sides gave the very same answers, one judge is sent the very same prompt.
_SAME_ANSWERS = f"""
    WITH answers AS (
        SELECT cell, task, trial, list(reply_id ORDER BY started_at) AS replies
        FROM audit_calls WHERE is_task AND outcome = 'ok' GROUP BY ALL
    ),
    graded AS (
        SELECT cell, task, replies, list(prompt) AS prompts
        FROM ({_GRADING}) JOIN answers USING (cell, task, trial) GROUP BY ALL
    )
    SELECT a.cell, b.cell, count(DISTINCT task), bool_or(list_has_any(a.prompts, b.prompts))
    FROM graded a JOIN graded b USING (task, replies) WHERE a.cell <> b.cell GROUP BY ALL
"""


class _Judge(NamedTuple):
    models: list[str]
    temperatures: list[str]
    openings: list[int]
    """The first messages of its prompts. If there is only one, it holds the instructions."""


def check(subject: AuditData) -> Iterator[Finding | NotRun]:
    if subject.scope.rejudged:
        return
    rows = subject.rows(_JUDGES) if subject.has_calls else []
    judges = {cell: _Judge(*judge) for cell, *judge in rows}
    pairs = [pair for pair in subject.scope.pairs if judges.keys() >= set(pair)]
    if not pairs:
        yield subject.not_run(CODE, "no comparison has judge calls recorded on both sides")
        return
    reworded = {
        (one, other): tasks
        for one, other, tasks, alike in subject.rows(_SAME_ANSWERS)
        if tasks >= _FEWEST_CALLS and not alike
    }
    lines = []
    for baseline, arm in pairs:
        ours, theirs, both = judges[baseline], judges[arm], (subject.label(baseline), subject.label(arm))
        for what, before, after in (
            ("model", ours.models, theirs.models),
            ("temperature", ours.temperatures, theirs.temperatures),
        ):
            if before != after:
                lines.append((arm, f"{what}: {series(before)} in {both[0]}; {series(after)} in {both[1]}"))
        if len(ours.openings) == len(theirs.openings) == 1 and ours.openings != theirs.openings:
            lines.append((arm, f"prompt: {series(both)} give the judge different instructions"))
        elif tasks := reworded.get((baseline, arm)):
            alike = f"{series(both)} gave the same answer to {counted(tasks, 'task')}"
            lines.append((arm, f"prompt: {alike}, and the judge was never asked the same"))
    if lines:
        arms = [arm for arm, _ in lines]
        yield Finding(
            CODE,
            "serious",
            f"The judge of {subject.named(arms)} is not the baseline's, so a gain may come from the grading.",
            evidence(line for _, line in lines),
            "Grade every arm again with one model and one prompt, which shows nothing of the arm. Where the "
            "answers are stored, `memtoll judge` does that.",
            subject.keys(arms),
        )
