"""Stored messages as turns, and calls as the turns that each one adds."""

import functools
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any

from duckdb import DuckDBPyConnection
from msgspec import Struct

from memtoll.analyzer.document import numbers

_LEAST_CUT = 100  # characters; the note of a shorter cut would save nothing
_MESSAGES = "SELECT message_id, role, text, tool_calls, attachments FROM messages"


class Piece(Struct, frozen=True):
    text: str
    injected: bool = False

    def clipped(self, longest: int) -> "Piece":
        """The piece with its middle cut out, if it is well over `longest` characters."""
        if (extra := len(self.text) - longest) < _LEAST_CUT:
            return self
        head = 2 * longest // 3
        text = f"{self.text[:head]}\n[… {extra:,} characters left out …]\n{self.text[head + extra :]}"
        return Piece(text, self.injected)


class Turn(Struct, frozen=True):
    """One message. Its tool calls follow its text, written as `name(arguments)`."""

    role: str
    pieces: tuple[Piece, ...]

    @property
    def text(self) -> str:
        return "".join(piece.text for piece in self.pieces)


class TranscriptCall(Struct, frozen=True, kw_only=True):
    """One call: its columns in the `calls` view, and its new messages."""

    call_id: str
    api: str
    purpose: str
    is_memory: bool
    model: str | None
    origin: str
    status: int | None
    outcome: str
    error: str | None
    input_tokens: int | None
    output_tokens: int | None
    injected_tokens: int | None
    context_truncated: bool | None
    cost_usd: float | None
    latency_s: float | None
    kept: int
    dropped: int
    """Of the previous call's messages and reply, how many this prompt still has, and how many it lost."""
    prompt: tuple[Turn, ...]
    whole_prompt: tuple[Turn, ...]
    reply: Turn | None
    removed: str | None
    """The memory that the proxy took out of the prompt."""


class _StoredMessage(Struct, frozen=True):
    role: str
    text: str
    extras: tuple[str, ...]


def message_ids(call: dict[str, Any]) -> list[int | None]:
    return [*call["message_ids"], call["reply_id"], call["removed_id"]]


class MessageReader:
    """Some stored messages, read at once, and the calls that are made of them."""

    def __init__(self, db: DuckDBPyConnection, ids: Iterable[int | None]) -> None:
        # A list of constants can use an index, where the database has one.
        listed = ", ".join(f"{id:d}::UBIGINT" for id in set(ids) if id is not None) or "NULL"
        rows = db.execute(f"{_MESSAGES} WHERE message_id IN ({listed})").fetchall()
        self._messages = {id: _message(*row) for id, *row in rows}
        self._turn = functools.cache(_turn)

    def turn(self, id: int | None) -> Turn | None:
        message = None if id is None else self._messages.get(id)
        return self._turn(message, ()) if message else None

    def conversation(self, calls: Iterable[dict[str, Any]], *, whole: bool) -> Iterator[TranscriptCall]:
        """Each of `calls` is a row of the `calls` view, with its `injected_spans`."""
        latest: dict[str, list[_StoredMessage]] = defaultdict(list)
        for call in calls:
            prompt = [self._messages[id] for id in call["message_ids"] if id in self._messages]
            spans = defaultdict(list)
            for place, start, stop in call["injected_spans"] or ():
                spans[place].append((start, stop))
            turns = tuple(self._turn(message, tuple(spans[place])) for place, message in enumerate(prompt))
            reply, removed = self._messages.get(call["reply_id"]), self.turn(call["removed_id"])
            before = [] if whole else latest[call["purpose"]]
            blocks = SequenceMatcher(None, before, prompt, autojunk=False).get_matching_blocks()
            repeated = {place for _, start, size in blocks for place in range(start, start + size)}
            latest[call["purpose"]] = [*prompt, reply] if reply else prompt
            yield TranscriptCall(
                **{name: call[name] for name in TranscriptCall.__struct_fields__ if name in call},
                kept=len(repeated),
                dropped=len(before) - len(repeated),
                prompt=tuple(turn for place, turn in enumerate(turns) if place not in repeated),
                whole_prompt=turns,
                reply=self.turn(call["reply_id"]),
                removed=removed.text if removed else None,
            )


def _message(role: str, text: str, tool_calls: str, attachments: int) -> _StoredMessage:
    extras = [f"{call['name']}({call['arguments']})" for call in json.loads(tool_calls)]
    if attachments:
        extras.append(f"[{numbers.counted(attachments, 'attachment')}]")
    return _StoredMessage(role, text, tuple(extras))


def _turn(message: _StoredMessage, injected: Sequence[tuple[int, int]]) -> Turn:
    pieces, end = [], 0
    for start, stop in injected:
        pieces += [Piece(message.text[end:start]), Piece(message.text[start:stop], injected=True)]
        end = stop
    lines = [message.text[end:], *message.extras] if message.text else message.extras
    return Turn(message.role, tuple(piece for piece in [*pieces, Piece("\n".join(lines))] if piece.text))
