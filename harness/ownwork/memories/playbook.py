"""A playbook in the manner of ACE: after each record one call reflects, and a second proposes small edits.

The edits are applied here and not by the model, so an entry that no edit names stays as it is.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from memtoll.harness.ownwork.inputs.history import Record
from memtoll.harness.ownwork.memories.base import BuiltIn, Needs
from memtoll.harness.ownwork.memories.replies import count_reply
from memtoll.harness.ownwork.scoring.answers import find_object, without_reasoning
from memtoll.harness.ownwork.settings import MemoryArm
from memtoll.proxy.wire.values import as_list

EDITS_FILE = "edits.jsonl"
_NOTHING = "NOTHING"


@dataclass
class Playbook(BuiltIn):
    @classmethod
    def needs(cls, arm: MemoryArm) -> Needs:
        return Needs(prompts=("reflection", "curation"), builder=True)

    def build(self, history: Sequence[Record]) -> Sequence[str]:
        entries = list(self.context.stored)
        log = []
        for record in history:
            notes = "\n".join(f"{number}. {entry}" for number, entry in enumerate(entries, 1))
            insights = without_reasoning(self._ask("reflection", notes, str(record))).strip()
            reply = self._ask("curation", notes, insights or _NOTHING)
            edits = find_object(reply, ("add", "replace", "remove"))
            count_reply(self.context.folder, was_read=_was_read(insights, reply, edits))
            entries = apply_edits(entries, edits or {})
            log.append(
                json.dumps({"record": record.id, "insights": insights, "edits": edits}, ensure_ascii=False)
            )
        with (self.context.folder / EDITS_FILE).open(
            "a", encoding="utf-8", errors="backslashreplace"
        ) as file:
            file.write("\n".join(log) + "\n")
        return entries

    def learn(self, record: Record) -> Sequence[str]:
        return self.build([record])

    def _ask(self, step: str, notes: str, records: str) -> str:
        return self.context.chat(self.context.prompt(step, notes=notes, records=records), purpose=step)


def _was_read(insights: str, reply: str, edits: dict[str, Any] | None) -> bool:
    """Whether a record's lesson got through. To have none, or to propose no edit, is no fault."""
    if not insights:
        return False
    if edits is None:
        return insights.strip(".*").upper() == _NOTHING or bool(
            re.search(r"\{\s*\}", without_reasoning(reply))
        )
    replacements = edits.get("replace") or {}
    if not isinstance(replacements, dict):
        return False
    return all(isinstance(text, str | None) for text in [*as_list(edits.get("add")), *replacements.values()])


def _number(label: Any) -> int | None:
    found = re.fullmatch(r"\D*(\d{1,9})\D*", str(label))
    return int(found[1]) if found else None


def apply_edits(entries: Sequence[str], edits: dict[str, Any]) -> list[str]:
    """The entries after a curator's edits. One that makes no sense is passed over."""
    book: dict[int | None, Any] = dict(enumerate(entries, 1))
    added = as_list(edits.get("add"))
    if isinstance(replacements := edits.get("replace"), dict):
        for label, text in replacements.items():
            if _number(label) not in book:
                added = [*added, text]
            elif isinstance(text, str):
                book[_number(label)] = text
    for label in as_list(edits.get("remove")):
        book.pop(_number(label), None)
    texts = (" ".join(text.split()) for text in [*book.values(), *added] if isinstance(text, str))
    return list(dict.fromkeys(filter(None, texts)))
