"""Following a fact from the history, through a memory, into a prompt."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from memtoll.harness.ownwork.inputs.columns import text_of
from memtoll.harness.ownwork.inputs.history import Record
from memtoll.harness.ownwork.inputs.tasks import Key
from memtoll.proxy.common.words import mentions

Trace = Literal["never-stored", "not-retrieved", "not-used", "untraceable"]
"""`not-used` is a fact that reached the prompt; it is a fault only if the field then failed."""

_HEADING = re.compile(r"#+ .*|.*[:：]\**|\*\*.*\*\*")


def trace(
    key: Key, history: Mapping[str, Record], stored: Sequence[str], shown: Sequence[str]
) -> Trace | None:
    """How far the fact got. None if the task names no evidence for the field.

    A record that a memory keeps word for word is followed exactly. In rewritten text the fact is looked for
    by its cues or, with none given, by the expected value, provided that the record spells that value out.
    """
    if not key.evidence and not key.cues:
        return None
    if not stored and not shown:
        return "never-stored"
    if key.needs_all and (share := recalled_share(key.evidence, history, stored, shown)) is not None:
        return "not-used" if share == 1 else "not-retrieved"
    records = [history[name].text for name in key.evidence]
    value = text_of(key.expected)
    cues = [cue.split("|") for cue in key.cues]
    if not cues and any(mentions(text, value) for text in records):
        cues = [[value]]
    if _quotes(shown, records):
        return "not-used"
    if _quotes(stored, records):
        # A budget or a memory may show part of a record, and that part may hold the fact.
        parts = list(set(shown).difference(stored))
        return "not-used" if cues and _shows(parts, cues) else "not-retrieved"
    if not cues:
        return "untraceable"
    return "not-used" if _shows(shown, cues) else "not-retrieved" if _shows(stored, cues) else "never-stored"


def recalled_share(
    evidence: Sequence[str], history: Mapping[str, Record], stored: Sequence[str], shown: Sequence[str]
) -> float | None:
    """The share of these records that the prompt held. None if the memory keeps any in other words."""
    held = []
    for record in map(history.__getitem__, evidence):
        if str(record) in stored:  # with its id, a short record is not taken for another that reads alike
            held.append(str(record) in shown)
        elif stored and not _quotes(stored, [record.text]):
            return None
        else:
            held.append(_quotes(shown, [record.text]))
    return sum(held) / len(held) if held else None


def _quotes(passages: Sequence[str], records: Sequence[str]) -> bool:
    return any(text in passage for text in records for passage in passages)


def _shows(passages: Sequence[str], cues: Sequence[Sequence[str]]) -> bool:
    return any(
        all(any(mentions(line, spelling) for spelling in cue) for cue in cues)
        for passage in passages
        for line in _lines_in_context(passage)
    )


def _lines_in_context(passage: str) -> Iterator[str]:
    """Each line with the heading, or the item of a list, that it stands under."""
    heading = parent = ""
    for line in passage.splitlines():
        if _HEADING.fullmatch(line.strip()):
            heading = line
        if not line[:1].isspace():
            parent = line
        yield f"{heading} | {parent} | {line}"
