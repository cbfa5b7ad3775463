"""An episode's calls as a conversation, for `memtoll show`, the HTML report and the viewer.

An agent sends its whole history with every call, so each call keeps only the messages that are new since the
last call with the same purpose.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from duckdb import DuckDBPyConnection

from memtoll.analyzer.db.conversation import MessageReader, TranscriptCall, message_ids
from memtoll.analyzer.db.queries import named_rows
from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.wire.values import canonical

_BATCH = 32  # episodes whose text is held at once

WANTED_EPISODES = """
    WITH wanted AS (
        SELECT unnest($place::INTEGER[]) AS place, unnest($arm::TEXT[]) AS arm,
               unnest($factors::TEXT[]) AS factors, unnest($task::TEXT[]) AS task,
               unnest($trial::INTEGER[]) AS trial
    )
"""
OWN_CALLS = """
    JOIN wanted w
        ON c.arm = w.arm AND c.factors = w.factors AND c.task = w.task
        AND c.trial IS NOT DISTINCT FROM w.trial
    WHERE is_model_call AND NOT abandoned AND NOT builds AND origin NOT IN ('replay', 'miss')
"""
"""After `FROM calls c`, the calls that make up each wanted episode."""

_CALLS = f"""{WANTED_EPISODES}
    SELECT place, call_id, api, purpose, is_memory, model, status, outcome, error, input_tokens,
           output_tokens, if(is_memory, NULL, injected_tokens) AS injected_tokens,
           context_truncated, cost_usd, latency_s, origin, message_ids, reply_id, removed_id, injected_spans
    FROM calls c
    LEFT JOIN (SELECT DISTINCT call_id, injected_spans FROM tape_calls WHERE injected_spans IS NOT NULL)
        USING (call_id)
    {OWN_CALLS}
    ORDER BY place, started_at, call_id
"""
_EPISODES = """
    WITH wanted AS (SELECT unnest($tasks::TEXT[]) AS task),
    called AS (
        SELECT DISTINCT arm, factors, task, trial FROM calls SEMI JOIN wanted USING (task) WHERE counted
    ),
    scored AS (
        SELECT arm, factors, task, trial, score, error, metrics FROM episodes SEMI JOIN wanted USING (task)
    )
    SELECT arm, factors, task, trial, score, error, called.task IS NOT NULL, metrics
    FROM scored FULL JOIN called USING (arm, factors, task, trial) ORDER BY ALL
"""


class Episode(CellKey, frozen=True, kw_only=True):
    task: str
    trial: int | None
    """None for calls that could belong to any of several trials."""
    score: float | None
    error: str | None
    recorded: bool
    """Calls are tagged with it."""
    metrics: dict[str, float | None]


def episodes_of(db: DuckDBPyConnection, tasks: Sequence[str]) -> list[Episode]:
    rows = db.execute(_EPISODES, {"tasks": list(tasks)}).fetchall()
    return [
        Episode(
            arm,
            json.loads(factors),
            task=task,
            trial=trial,
            score=score,
            error=error,
            recorded=recorded,
            metrics=json.loads(metrics or "{}"),
        )
        for arm, factors, task, trial, score, error, recorded, metrics in rows
    ]


def as_parameters(episodes: Sequence[Episode]) -> dict[str, Any]:
    """For a query that begins with `WANTED_EPISODES`."""
    return {
        "place": list(range(len(episodes))),
        "arm": [episode.arm for episode in episodes],
        "factors": [canonical(episode.factors) for episode in episodes],
        "task": [episode.task for episode in episodes],
        "trial": [episode.trial for episode in episodes],
    }


def transcripts(
    db: DuckDBPyConnection, episodes: Sequence[Episode], *, whole: bool = False
) -> Iterator[list[TranscriptCall]]:
    """Each episode's calls in turn; text is read only as it is asked for. `whole` keeps repeated messages."""
    calls = defaultdict(list)
    for call in named_rows(db, _CALLS, as_parameters(episodes)):
        calls[call["place"]].append(call)
    for first in range(0, len(episodes), _BATCH):
        batch = [calls.pop(place, []) for place in range(first, min(first + _BATCH, len(episodes)))]
        reader = MessageReader(db, (id for own in batch for call in own for id in message_ids(call)))
        for own in batch:
            yield list(reader.conversation(own, whole=whole))
