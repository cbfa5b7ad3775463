"""The texts that a saved page carries: harmed tasks first, then rescued, then the rest, up to size bounds."""

import copy
from itertools import islice

import msgspec
from duckdb import DuckDBPyConnection

from memtoll.analyzer.db.conversation import TranscriptCall
from memtoll.analyzer.db.transcripts import transcripts
from memtoll.analyzer.render.html.grid import STATES, TaskGrid
from memtoll.analyzer.render.html.pairs import PageTexts, PairReader, Place
from memtoll.analyzer.report.model import Report

MOST_ANSWER_BYTES = 1_500_000
MOST_CALL_BYTES = 2_000_000

_MOST_PAIRS = 1000


def embed(db: DuckDBPyConnection, report: Report, grid: TaskGrid) -> PageTexts:
    reader = PairReader(db, report, grid, range(len(grid.rows)), bounded=True)
    room = MOST_ANSWER_BYTES
    for row, task in list(reader.tasks.items()):
        if (room := room - _size(task)) < 0:
            del reader.tasks[row]
    baselines = {column.baseline for column in grid.columns}
    pairs = [
        (row, column)
        for row in range(len(grid.rows))
        for column in range(len(grid.columns))
        if column not in baselines and reader.recorded(row, column)
    ]
    order = list(STATES)
    pairs.sort(key=lambda pair: order.index(grid.rows[pair[0]].marks[pair[1]].state))
    kept = _add_calls(db, reader, [pair for pair in pairs if pair[0] in reader.tasks][:_MOST_PAIRS])
    return PageTexts(reader.tasks, list(reader.turns.places), len(pairs) - kept)


def _size(value: object) -> int:
    """In the page, where `<` is spelled out."""
    encoded = msgspec.json.encode(value)
    return len(encoded) + 5 * encoded.count(b"<")


def _add_calls(db: DuckDBPyConnection, reader: PairReader, pairs: list[Place]) -> int:
    """Add the calls of as many pairs as fit, and return how many that is."""
    places = list(dict.fromkeys(place for pair in pairs for place in reader.recorded(*pair)))
    unread = zip(places, transcripts(db, [reader.episodes[place] for place in places]), strict=True)
    read: dict[Place, list[TranscriptCall]] = {}
    room, kept, turns = MOST_CALL_BYTES, 0, reader.turns.places
    for row, column in pairs:
        while any(place not in read for place in reader.recorded(row, column)):
            read.update([next(unread)])
        sides, known = reader.tasks[row].sides, len(turns)
        before = {it: copy.copy(sides[it]) for _, it in reader.recorded(row, column)}
        reader.add_calls(row, column, read)
        new_turns = list(islice(reversed(turns), len(turns) - known))
        size = _size([new_turns, {it: sides[it] for it in before}]) - _size(before)
        if size <= room:
            room, kept = room - size, kept + 1
            continue
        sides.update(before)
        for turn in new_turns:
            del turns[turn]
        if size <= MOST_CALL_BYTES:  # one that could never fit must not keep out the others
            break
    return kept
