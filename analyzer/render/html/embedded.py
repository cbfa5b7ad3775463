"""The transcripts that a page carries: harmed tasks first, then rescued, then the rest, up to a size bound.

`report.js` reads these records as JSON. A message that several transcripts share is stored once.
"""

from collections.abc import Iterator
from typing import Any

import msgspec
from duckdb import DuckDBPyConnection
from msgspec import Struct

from memtoll.analyzer.db.transcripts import Episode, TranscriptCall, Turn, episodes_of, transcripts
from memtoll.analyzer.render.html.grid import State, TaskGrid
from memtoll.analyzer.render.transcript import call_facts, episode_summary, failure_note, repeats_note
from memtoll.proxy.common.cell import CellKey

MOST_BYTES = 2_000_000
MOST_CALLS = 80
LONGEST_TEXT = 2000
LONGEST_INJECTED = 4000

_MOST_VIEWS = 1000
_PRIORITY = {"harmed": 0, "rescued": 1}


class PageCall(Struct, frozen=True):
    number: int
    purpose: str
    is_memory: bool
    facts: str
    carried: str
    failure: str | None
    prompt: list[int]
    reply: int | None
    """Both are places in `Embedded.turns`."""


class Transcript(Struct, frozen=True):
    label: str
    summary: str
    calls: list[PageCall]


class View(Struct, frozen=True):
    """The transcripts shown when a mark of the grid is clicked."""

    row: int
    column: int
    state: State
    sides: list[int]
    """Places in `Embedded.transcripts`: the baseline's, if there is one, then the arm's."""


class Embedded(Struct):
    turns: list[Turn] = []
    transcripts: list[Transcript] = []
    views: list[View] = []
    left_out: int = 0
    """The number of views that did not fit within `MOST_BYTES`."""


def as_script(value: Any) -> str:
    """Encode as JSON that is safe inside a script element."""
    return msgspec.json.encode(value).decode().replace("<", "\\u003c")


def embed(db: DuckDBPyConnection, grid: TaskGrid) -> Embedded:
    embedded = Embedded()
    if not db.execute("SELECT 1 FROM messages LIMIT 1").fetchall():
        return embedded
    wanted = sorted(_wanted(db, grid), key=lambda pair: _PRIORITY.get(pair[0].state, len(_PRIORITY)))
    episodes = {_key(episode): episode for _, sides in wanted[:_MOST_VIEWS] for episode in sides}
    unread = zip(episodes, transcripts(db, list(episodes.values())), strict=True)
    read: dict[object, list[TranscriptCall]] = {}
    stored: dict[object, int] = {}
    turns: dict[Turn, int] = {}
    room = MOST_BYTES - len(as_script(Embedded(left_out=len(wanted))))
    for view, sides in wanted[:_MOST_VIEWS]:
        new = [episode for episode in sides if _key(episode) not in stored]
        while any(_key(episode) not in read for episode in new):
            read.update([next(unread)])
        new_turns: dict[Turn, int] = {}
        made = [_transcript(episode, read[_key(episode)], turns, new_turns) for episode in new]
        places = stored | {_key(episode): len(stored) + place for place, episode in enumerate(new)}
        placed = msgspec.structs.replace(view, sides=[places[_key(episode)] for episode in sides])
        size = len(as_script([*new_turns, *made, placed]).encode())
        if size > MOST_BYTES:  # it could never fit, and must not keep out the others
            continue
        if (room := room - size) < 0:
            break
        stored = places
        turns |= new_turns
        embedded.transcripts += made
        embedded.views.append(placed)
    embedded.turns = list(turns)
    embedded.left_out = len(wanted) - len(embedded.views)
    return embedded


def _key(episode: Episode) -> tuple[CellKey, str]:
    return episode.key, episode.task


def _wanted(db: DuckDBPyConnection, grid: TaskGrid) -> Iterator[tuple[View, list[Episode]]]:
    trials: dict[tuple[CellKey, str], list[Episode]] = {}
    for episode in episodes_of(db, [row.task for row in grid.rows]):
        trials.setdefault(_key(episode), []).append(episode)
    baselines = {column.baseline for column in grid.columns}
    for r, row in enumerate(grid.rows):
        for c, column in enumerate(grid.columns):
            sides = [
                _typical_trial(trials[key], row.marks[place].passed)
                for place in (column.baseline, c)
                if place is not None and (key := (grid.columns[place].cell.key, row.task)) in trials
            ]
            if c not in baselines and any(episode.recorded for episode in sides):
                yield View(r, c, row.marks[c].state, []), sides


def _typical_trial(trials: list[Episode], passed: bool | None) -> Episode:
    """The first recorded trial that passed if the task did, or failed if it did not."""
    sign = -1 if passed else 1
    return min(trials, key=lambda e: (not e.recorded, e.score is None, sign * (e.score or 0)))


def _transcript(
    episode: Episode, calls: list[TranscriptCall], turns: dict[Turn, int], new_turns: dict[Turn, int]
) -> Transcript:
    def place(turn: Turn) -> int:
        pieces = (
            piece.clipped(LONGEST_INJECTED if piece.injected else LONGEST_TEXT) for piece in turn.pieces
        )
        short = Turn(turn.role, tuple(pieces))
        return turns[short] if short in turns else new_turns.setdefault(short, len(turns) + len(new_turns))

    numbered = list(enumerate(calls, 1))
    del numbered[MOST_CALLS // 2 : -MOST_CALLS // 2]
    shown = [
        PageCall(
            number,
            call.purpose,
            call.is_memory,
            " · ".join(call_facts(call)),
            repeats_note(call),
            failure_note(call),
            [place(turn) for turn in call.prompt],
            place(call.reply) if call.reply else None,
        )
        for number, call in numbered
    ]
    return Transcript(episode.label, episode_summary(episode), shown)
