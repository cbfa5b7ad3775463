"""What a task asked, what each episode replied, and what is on record about its score.

An outcome's own texts come first. Where it has none, they are taken from the episode's last task call.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

from duckdb import DuckDBPyConnection
from msgspec import Struct

from memtoll.analyzer.db.conversation import MessageReader
from memtoll.analyzer.db.transcripts import OWN_CALLS, WANTED_EPISODES, Episode, as_parameters
from memtoll.proxy.wire.values import as_object

_EXPLAINS = re.compile(r"(^|[\W_])(reason|explanation|rationale|error_type)$", re.IGNORECASE)
_ANSWERS = "NOT is_memory AND purpose <> 'judge' AND api <> 'embeddings'"  # as in `answering_calls`

_STATED = """
    SELECT task,
        first(detail ->> 'question' ORDER BY arm, factors, trial) FILTER ((detail ->> 'question') <> ''),
        first(detail ->> 'expected' ORDER BY arm, factors, trial) FILTER ((detail ->> 'expected') NOTNULL)
    FROM step_outcomes SEMI JOIN (SELECT unnest($tasks::TEXT[]) AS task) USING (task)
    WHERE is_current GROUP BY task
"""
_LAST_USER_MESSAGES = f"""
    WITH last_calls AS (
        SELECT task,
            arg_max(message_ids, (arm IS NOT DISTINCT FROM $baseline, purpose = 'task', started_at)) AS ids
        FROM calls SEMI JOIN (SELECT unnest($tasks::TEXT[]) AS task) USING (task)
        WHERE counted AND is_model_call AND {_ANSWERS} GROUP BY task
    )
    SELECT task, arg_max(text, position)
    FROM (SELECT task, unnest(ids) AS message_id, generate_subscripts(ids, 1) AS position FROM last_calls)
    JOIN messages USING (message_id) WHERE role = 'user' AND text <> '' GROUP BY task
"""
_OUTCOMES = f"""{WANTED_EPISODES},
    verdicts AS (
        SELECT arm, factors, task, trial, list((judge, correct) ORDER BY given_at) AS verdicts
        FROM step_answers JOIN step_verdicts USING (answer_id) GROUP BY ALL
    )
    SELECT place, detail ->> 'output', detail -> 'fields', attributes, verdicts
    FROM step_outcomes JOIN wanted USING (arm, factors, task, trial)
    LEFT JOIN verdicts USING (arm, factors, task, trial) WHERE is_current
"""
_LAST_REPLIES = f"""{WANTED_EPISODES}
    SELECT place, arg_max(reply_id, (purpose = 'task', started_at)) FILTER ({_ANSWERS}),
        arg_max(reply_id, started_at) FILTER (purpose = 'judge')
    FROM calls c {OWN_CALLS} GROUP BY place
"""


class TaskQuestion(Struct, frozen=True):
    text: str | None = None
    expected: str | None = None
    is_from_prompt: bool = False
    """No outcome states it, so it is the last user message: the baseline's, if that has one."""


class EpisodeReply(Struct):
    text: str | None = None
    is_from_call: bool = False
    fields: dict[str, dict[str, Any]] = {}
    """As in `TextFreeDetail`."""
    explanations: dict[str, str] = {}
    """The imported columns whose names say that they explain the score."""
    judge_reply: str | None = None
    verdicts: list[tuple[str | None, bool]] = []
    """Each later judge's, or with no name the user's own."""


def questions_of(
    db: DuckDBPyConnection, tasks: Sequence[str], baseline: str | None
) -> dict[str, TaskQuestion]:
    found = dict.fromkeys(tasks, TaskQuestion())
    for task, text, expected in db.execute(_STATED, {"tasks": list(tasks)}).fetchall():
        found[task] = TaskQuestion(text, expected)
    if unstated := [task for task, question in found.items() if not question.text]:
        for task, text in db.execute(
            _LAST_USER_MESSAGES, {"tasks": unstated, "baseline": baseline}
        ).fetchall():
            found[task] = TaskQuestion(text, found[task].expected, is_from_prompt=True)
    return found


def replies_of(db: DuckDBPyConnection, episodes: Sequence[Episode]) -> list[EpisodeReply]:
    found, wanted = [EpisodeReply() for _ in episodes], as_parameters(episodes)
    for place, output, fields, attributes, verdicts in db.execute(_OUTCOMES, wanted).fetchall():
        found[place] = EpisodeReply(
            text=output,
            fields={name: as_object(it) for name, it in as_object(json.loads(fields or "{}")).items()},
            explanations={
                n: text for n, text in json.loads(attributes).items() if text and _EXPLAINS.search(n)
            },
            verdicts=verdicts or [],
        )
    last = db.execute(_LAST_REPLIES, wanted).fetchall()
    reader = MessageReader(db, (id for _, *ids in last for id in ids))
    for place, own, judges in last:
        if found[place].text is None and (turn := reader.turn(own)):
            found[place].text, found[place].is_from_call = turn.text, True
        if turn := reader.turn(judges):
            found[place].judge_reply = turn.text
    return found
