"""LongMemEval: an entry is one question, with a history of chats that is all its own.

The sessions' ids begin with `answer` where they hold the evidence, so a record is named by its position.
"""

from datetime import datetime
from typing import Any

from msgspec import Struct, convert

from memtoll.harness.ownwork.benchmarks.entry import BenchmarkEntry, question
from memtoll.harness.ownwork.inputs.history import Record
from memtoll.harness.ownwork.inputs.tasks import Query

_ABSTAIN = "_abs"


class _Turn(Struct):
    role: str
    content: str
    has_answer: bool | None = None


class _Question(Struct):
    question_id: str | int
    question_type: str
    question: str
    answer: str | int | float
    question_date: str
    haystack_dates: list[str]
    haystack_sessions: list[list[_Turn]]


def _time(text: str) -> datetime:
    return datetime.strptime(text, "%Y/%m/%d (%a) %H:%M")


def read_entry(raw: Any) -> BenchmarkEntry:
    asked = convert(raw, _Question)
    name, dates, sessions = str(asked.question_id), asked.haystack_dates, asked.haystack_sessions
    if len(dates) != len(sessions):
        raise ValueError(f"it has {len(dates)} `haystack_dates` for {len(sessions)} `haystack_sessions`")
    history, evidence = [], []
    in_order = sorted(zip(map(_time, dates), sessions, strict=True), key=lambda session: session[0])
    for session, (when, turns) in enumerate(in_order, 1):
        day = when.date().isoformat()
        for number, turn in enumerate(turns, 1):
            history.append(
                Record(f"S{session}:{number}", day, f"{turn.role}: {turn.content.strip()}".strip())
            )
            if turn.has_answer:
                evidence.append(history[-1].id)
    query = Query(asked.question.strip(), _time(asked.question_date).date().isoformat())
    answer = None if name.endswith(_ABSTAIN) else asked.answer
    task = question(name, name, query, answer, tuple(evidence), asked.question_type)
    return BenchmarkEntry(name, tuple(history), (task,))
