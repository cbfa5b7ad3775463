"""LoCoMo: an entry is a conversation between two people, with many questions about it.

Only the turns become records. The summaries and observations beside them are annotations, and are not read.
"""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from msgspec import Struct, convert

from memtoll.harness.ownwork.benchmarks.entry import BenchmarkEntry, question
from memtoll.harness.ownwork.inputs.history import Record
from memtoll.harness.ownwork.inputs.tasks import Query

UNANSWERABLE = 5
_TIME = "%I:%M %p on %d %B, %Y"
_SESSION = re.compile(r"session_(\d+)")
_TURN_ID = re.compile(r"D:?0*(\d+):0*(\d+)")  # the file also has "D8:6; D9:17", "D:11:26" and "D30:05"


class _Turn(Struct):
    speaker: str
    dia_id: str
    text: str
    blip_caption: str | None = None


class _Question(Struct):
    question: str
    category: int
    answer: str | int | float | None = None
    evidence: tuple[str, ...] = ()


class _Sample(Struct):
    sample_id: str | int
    conversation: dict[str, Any]
    qa: list[_Question]


def read_entry(raw: Any) -> BenchmarkEntry:
    """A task's id is its conversation's, and its place in `qa` counted from 1."""
    sample = convert(raw, _Sample)
    owner, history = str(sample.sample_id), tuple(_records(sample.conversation))
    known = {record.id for record in history}
    tasks, lost = [], []
    for number, asked in enumerate(sample.qa, 1):
        name = f"{owner}-q{number}"
        if asked.answer is None and asked.category != UNANSWERABLE:
            raise ValueError(f"the question {name} has no `answer`")
        named = dict.fromkeys(f"D{s}:{t}" for s, t in _TURN_ID.findall(" ".join(asked.evidence)))
        evidence = tuple(turn for turn in named if turn in known)
        if len(evidence) < len(named) or not all(map(_TURN_ID.search, asked.evidence)):
            lost.append(name)
        tasks.append(
            question(name, owner, Query(asked.question.strip()), asked.answer, evidence, asked.category)
        )
    return BenchmarkEntry(owner, history, tuple(tasks), tuple(lost))


def _records(conversation: dict[str, Any]) -> Iterator[Record]:
    sessions = {int(found[1]): key for key in conversation if (found := _SESSION.fullmatch(key))}
    for _, key in sorted(sessions.items()):
        when = convert(conversation.get(f"{key}_date_time"), str | None)
        day = datetime.strptime(when, _TIME).date().isoformat() if when else None
        for turn in convert(conversation[key], list[_Turn]):
            picture = f" (shares a picture: {turn.blip_caption})" if turn.blip_caption else ""
            yield Record(turn.dia_id, day, f"{turn.speaker}: {turn.text.strip()}{picture}".strip())
