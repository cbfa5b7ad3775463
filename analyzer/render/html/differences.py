"""What differs between two episodes' prompts. It needs no rule that marks memory. No I/O."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby
from typing import Literal, NamedTuple

from msgspec import Struct

from memtoll.analyzer.db.conversation import Piece, TranscriptCall
from memtoll.analyzer.render.html.charts.labels import shared_start
from memtoll.proxy.rules.purposes import JUDGE, TASK, UNTAGGED

_CONTEXT = 2  # lines beside a change
_LONGEST_CONTEXT = 300  # characters
_MOST_COMPARISONS = 1_000_000  # of one line with another; beyond that, one stretch replaces the other
_WORD = re.compile(r"[^\W\u2e80-\ud7ff]+|\S")  # scripts without spaces go by the character

_Change = Literal["same", "added", "removed", "skipped"]


class Hunk(Struct, frozen=True, omit_defaults=True):
    """A stretch of one message."""

    change: _Change
    role: str
    text: str
    before: str = ""
    after: str = ""
    """Where only part of a line changed, the rest of that line."""
    is_memory: bool = False


class PromptDifference(Struct, frozen=True):
    calls: tuple[int, int]
    """The numbers of the two calls that are compared."""
    hunks: list[Hunk]
    """Empty if the prompts are the same."""


class _Line(NamedTuple):
    role: str
    text: str


def answering_calls(calls: Sequence[TranscriptCall]) -> list[TranscriptCall]:
    """The calls that can hold the answer. `analyzer/db/replies.py` makes the same choice in SQL."""
    own = [it for it in calls if not it.is_memory and it.purpose != JUDGE and it.api != "embeddings"]
    return [call for call in own if call.purpose == TASK] or own


def counterpart(model: TranscriptCall, calls: Sequence[TranscriptCall]) -> TranscriptCall:
    """The first of `calls`. But untagged calls may be memory's own, so then the one most like `model`."""
    if calls[0].purpose != UNTAGGED:
        return calls[0]
    messages = {(turn.role, turn.text) for turn in model.whole_prompt}
    text = "\n".join(turn.text for turn in model.whole_prompt)
    words = set(_WORD.findall(text))

    def likeness(call: TranscriptCall) -> tuple[int, int, int]:
        own = "\n".join(turn.text for turn in call.whole_prompt)
        shared = messages.intersection((turn.role, turn.text) for turn in call.whole_prompt)
        return len(words.intersection(_WORD.findall(own))), len(shared), sum(_shared_ends(text, own))

    return max(calls, key=likeness)


def prompt_difference(
    baseline: Sequence[TranscriptCall], arm: Sequence[TranscriptCall], longest: int | None
) -> PromptDifference | None:
    """Of the first task calls that differ. Later ones also differ by what the model did in between."""
    before, after = answering_calls(baseline), answering_calls(arm)
    if not before or not after:
        return None
    pairs = list(zip(before, after[after.index(counterpart(before[0], after)) :], strict=False))
    old, new = next((pair for pair in pairs if _lines(pair[0]) != _lines(pair[1])), pairs[0])
    hunks = list(_hunks(old, new, longest)) if _lines(old) != _lines(new) else []
    return PromptDifference((baseline.index(old) + 1, arm.index(new) + 1), hunks)


def _lines(call: TranscriptCall) -> list[_Line]:
    return [_Line(turn.role, text) for turn in call.whole_prompt for text in turn.text.split("\n")]


def _shared_ends(old: Sequence[object], new: Sequence[object]) -> tuple[int, int]:
    """How much they have in common at the start, and then at the end."""
    head = shared_start(old, new)
    return head, shared_start(old[head:][::-1], new[head:][::-1])


def _stretches(old: list[_Line], new: list[_Line]) -> Iterator[tuple[list[_Line], list[_Line]]]:
    """Both prompts, cut into stretches that are equal or that replace each other."""
    head, tail = _shared_ends(old, new)
    gone, come = old[head : len(old) - tail], new[head : len(new) - tail]
    yield old[:head], new[:head]
    if len(gone) * len(come) > _MOST_COMPARISONS:
        yield gone, come
    else:
        blank = SequenceMatcher(lambda line: not line.text.strip(), gone, come)
        yield from ((gone[a:b], come[c:d]) for _, a, b, c, d in blank.get_opcodes())
    yield old[len(old) - tail :], new[len(new) - tail :]


def _hunks(old: TranscriptCall, new: TranscriptCall, longest: int | None) -> Iterator[Hunk]:
    stretches = [pair for pair in _stretches(_lines(old), _lines(new)) if any(pair)]
    for place, (gone, come) in enumerate(stretches):
        if gone == come:
            yield from _context(gone, _CONTEXT if place else 0, _CONTEXT if place + 1 < len(stretches) else 0)
            continue
        removed, added = _messages(gone), _messages(come)
        ends = (0, 0)
        if len(removed) == len(added) == 1 and removed[0].role == added[0].role:
            ends = _shared_words(removed[0].text, added[0].text)
        yield from (_changed("removed", it, ends, old, longest) for it in removed)
        yield from (_changed("added", it, ends, new, longest) for it in added)


def _messages(lines: Sequence[_Line]) -> list[_Line]:
    return [_Line(role, "\n".join(it.text for it in own)) for role, own in groupby(lines, lambda it: it.role)]


def _shared_words(old: str, new: str) -> tuple[int, int]:
    """As `_shared_ends`, in characters, but never ending inside a word."""
    head, tail = _shared_ends(*(re.findall(rf"{_WORD.pattern}|\s", text) for text in (old, new)))
    words = re.findall(rf"{_WORD.pattern}|\s", old)
    return sum(map(len, words[:head])), sum(map(len, words[len(words) - tail :]))


def _changed(
    change: _Change, part: _Line, ends: tuple[int, int], call: TranscriptCall, longest: int | None
) -> Hunk:
    start, stop = ends[0], len(part.text) - ends[1]
    text = part.text[start:stop]
    marked = [piece.text for turn in call.whole_prompt for piece in turn.pieces if piece.injected]
    is_memory = bool(text.strip()) and any(text.strip() in it or it.strip() in text for it in marked)
    shown = Piece(text).clipped(longest).text if longest else text
    return Hunk(change, part.role, shown, _brief(part.text[:start]), _brief(part.text[stop:]), is_memory)


def _context(lines: Sequence[_Line], head: int, tail: int) -> Iterator[Hunk]:
    if (skipped := len(lines) - head - tail) > 1:
        yield from _context(lines[:head], head, 0)
        yield Hunk("skipped", "", f"{skipped:,} lines are the same")
        lines = lines[len(lines) - tail :]
    yield from (Hunk("same", it.role, _brief(it.text)) for it in _messages(lines))


def _brief(text: str) -> str:
    return Piece(text).clipped(_LONGEST_CONTEXT).text
