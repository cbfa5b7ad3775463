"""The stored answers, and what judges and the user have said of them."""

import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec
import xxhash
from duckdb import DuckDBPyConnection

from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.store.records import Sample

METRIC_PREFIX = "judge:"
"""Before a judge's name, it makes the metric that holds that judge's verdicts."""


class Answer(NamedTuple):
    id: str
    """Of the three texts, so equal answers share it."""
    cell: CellKey
    task: str
    trial: int | None
    score: float | None
    """As it was stored."""
    question: str
    expected: str
    output: str


def load_answers(db: DuckDBPyConnection) -> list[Answer]:
    rows = db.sql("""SELECT answer_id, arm, factors, task, trial, score, question, expected, output
        FROM step_answers ORDER BY arm, factors, task, trial""")
    return [
        Answer(id_, CellKey(arm, json.loads(factors)), *rest) for id_, arm, factors, *rest in rows.fetchall()
    ]


def judges(db: DuckDBPyConnection) -> list[str]:
    """Their names, the most recently used last."""
    query = "SELECT judge FROM step_verdicts WHERE judge NOTNULL GROUP BY ALL ORDER BY max(given_at)"
    return [name for (name,) in db.execute(query).fetchall()]


def load_verdicts(db: DuckDBPyConnection, judge: str | None) -> dict[str, bool]:
    """By the answer's id. With no judge, the user's own marks."""
    query = "SELECT answer_id, correct FROM step_verdicts WHERE judge IS NOT DISTINCT FROM ?"
    return dict(db.execute(query, [judge]).fetchall())


def load_samples(db: DuckDBPyConnection) -> list[Sample]:
    """Newest first."""
    rows = db.sql(
        "SELECT sample FROM tape_samples SEMI JOIN step_selected_runs USING (run) ORDER BY drawn_at DESC"
    )
    return [msgspec.json.decode(text, type=Sample) for (text,) in rows.fetchall()]


def paired_answers(
    answers: Iterable[Answer], baseline: CellKey, cell: CellKey
) -> dict[str, tuple[Answer, Answer]]:
    """For each task that both cells answered, the first trial's answer of each."""
    before: dict[str, Answer] = {}
    after: dict[str, Answer] = {}
    for answer in answers:
        if answer.cell in (baseline, cell):
            (before if answer.cell == baseline else after).setdefault(answer.task, answer)
    return {task: (answer, after[task]) for task, answer in before.items() if task in after}


def digest_of(pairs: Mapping[str, tuple[Answer, Answer]]) -> str:
    """It changes when a sample of these pairs no longer stands for them."""
    ids = sorted(before.id + after.id for before, after in pairs.values())
    return xxhash.xxh3_64_hexdigest("".join(ids).encode())
