"""What the task reader shows of a task, as the records that `reader.js` reads.

Rows and columns are the grid's. A message that several transcripts share is stored once.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from duckdb import DuckDBPyConnection
from msgspec import Struct

from memtoll.analyzer.db.conversation import Piece, TranscriptCall, Turn
from memtoll.analyzer.db.replies import EpisodeReply, TaskQuestion, questions_of, replies_of
from memtoll.analyzer.db.transcripts import Episode, episodes_of, transcripts
from memtoll.analyzer.render.html.differences import (
    PromptDifference,
    answering_calls,
    counterpart,
    prompt_difference,
)
from memtoll.analyzer.render.html.grid import TaskGrid
from memtoll.analyzer.render.transcript import (
    call_facts,
    episode_summary,
    failure_note,
    repeats_note,
    scorer_reasons,
)
from memtoll.analyzer.report.data.names import find_name
from memtoll.analyzer.report.model import Report, ReportSettings
from memtoll.proxy.common.cell import CellKey

MOST_CALLS = 80
LONGEST_TEXT = 2000
LONGEST_INJECTED = 4000

Place = tuple[int, int]
"""A row and a column."""


class PageCall(Struct, frozen=True):
    id: str
    number: int
    purpose: str
    is_memory: bool
    facts: str
    carried: str
    failure: str | None
    prompt: list[int]
    reply: int | None
    removed: int | None
    """These three are places in the list of turns."""


class PairSide(Struct, omit_defaults=True):
    """One cell's episode of a task."""

    summary: str
    reply: str | None = None
    reasons: list[str] = []
    recorded: bool = False
    calls: list[PageCall] | None = None
    """None, if it was recorded: they did not fit."""
    difference: PromptDifference | None = None
    """From its baseline."""


class TaskPairs(Struct):
    question: TaskQuestion
    sides: dict[int, PairSide]
    """By column."""


class TurnTable:
    """Numbers each distinct message. If `bounded`, long texts and long transcripts lose their middles."""

    def __init__(self, *, bounded: bool) -> None:
        self.places: dict[Turn, int] = {}
        self._bounded = bounded

    def place(self, turn: Turn) -> int:
        if self._bounded:
            pieces = (it.clipped(LONGEST_INJECTED if it.injected else LONGEST_TEXT) for it in turn.pieces)
            turn = Turn(turn.role, tuple(pieces))
        return self.places.setdefault(turn, len(self.places))

    def calls(self, calls: Sequence[TranscriptCall]) -> list[PageCall]:
        numbered = list(enumerate(calls, 1))
        if self._bounded:
            del numbered[MOST_CALLS // 2 : -MOST_CALLS // 2]
        return [
            PageCall(
                call.call_id,
                number,
                call.purpose,
                call.is_memory,
                " · ".join(call_facts(call)),
                repeats_note(call),
                failure_note(call),
                [self.place(turn) for turn in call.prompt],
                self.place(call.reply) if call.reply else None,
                self.place(Turn("removed", (Piece(call.removed),))) if call.removed else None,
            )
            for number, call in numbered
        ]


class PairReader:
    """Reads some of a grid's rows. `tasks` has their answers at once, and `add_calls` adds their prompts."""

    def __init__(
        self, db: DuckDBPyConnection, report: Report, grid: TaskGrid, rows: Iterable[int], *, bounded: bool
    ) -> None:
        self.turns = TurnTable(bounded=bounded)
        self.episodes: dict[Place, Episode] = {}
        self._grid, self._bounded = grid, bounded
        names = {row: grid.rows[row].task for row in rows}
        trials: dict[tuple[CellKey, str], list[Episode]] = defaultdict(list)
        for episode in episodes_of(db, list(names.values())):
            trials[episode.key, episode.task].append(episode)
        self.tasks = {}
        questions = questions_of(db, list(names.values()), report.baseline)
        for row, task in names.items():
            asked = questions[task]
            short = TaskQuestion(
                self._clipped(asked.text), self._clipped(asked.expected), asked.is_from_prompt
            )
            self.tasks[row] = TaskPairs(short, {})
            for place, column in enumerate(grid.columns):
                if own := trials.get((column.cell, task)):
                    self.episodes[row, place] = _typical(
                        own, grid.rows[row].marks[place].passed, report.settings
                    )
        self._replies = dict(zip(self.episodes, replies_of(db, list(self.episodes.values())), strict=True))
        for (row, place), episode in self.episodes.items():
            count = len(trials[episode.key, episode.task])
            self.tasks[row].sides[place] = self._side(
                episode, count, self._replies[row, place], report.settings
            )

    def recorded(self, row: int, column: int) -> list[Place]:
        """Those of a pair that have calls: the baseline's first."""
        places = ((row, it) for it in (self._grid.columns[column].baseline, column) if it is not None)
        return [place for place in places if place in self.episodes and self.episodes[place].recorded]

    def add_calls(self, row: int, column: int, read: dict[Place, list[TranscriptCall]]) -> None:
        """`read` holds the calls of all that `recorded` names."""
        sides, places = self.tasks[row].sides, self.recorded(row, column)
        for place in places:
            if sides[place[1]].calls is None:
                sides[place[1]].calls = self.turns.calls(read[place])
        if len(places) < 2:
            return
        baseline, arm = (read[place] for place in places)
        sides[column].difference = prompt_difference(
            baseline, arm, LONGEST_INJECTED if self._bounded else None
        )
        before, after = answering_calls(baseline), answering_calls(arm)
        if before and after and self._replies[row, column].is_from_call:
            # Its last call may be an untagged one of its memory's.
            reply = counterpart(before[-1], after[::-1]).reply
            sides[column].reply = self._clipped(reply.text) if reply else None

    def _clipped(self, text: str | None) -> str | None:
        return Piece(text).clipped(LONGEST_TEXT).text if text and self._bounded else text

    def _side(self, episode: Episode, trials: int, reply: EpisodeReply, settings: ReportSettings) -> PairSide:
        metric = find_name(settings.metric, episode.metrics)
        return PairSide(
            self._clipped(episode_summary(episode, trials, metric)) or "",
            self._clipped(reply.text),
            [self._clipped(reason) or "" for reason in scorer_reasons(episode, reply)],
            episode.recorded,
        )


def _typical(trials: Sequence[Episode], passed: bool | None, settings: ReportSettings) -> Episode:
    """The best trial if the task passed, and the worst if it did not. Among equals, the first with calls."""
    sign = -1 if bool(passed) != settings.lower_is_better else 1

    def rank(episode: Episode) -> tuple[bool, bool, float, bool]:
        metric = find_name(settings.metric, episode.metrics)
        value = episode.metrics[metric] if metric else episode.score
        return episode.trial in settings.tier_trials, value is None, sign * (value or 0), not episode.recorded

    return min(trials, key=rank)


class PageTexts(Struct):
    """All that a page knows of its tasks beyond their marks."""

    tasks: dict[int, TaskPairs] = {}
    """By row."""
    turns: list[Turn] = []
    left_out: int = 0
    """The pairs whose calls did not fit."""

    @property
    def quotes_anything(self) -> bool:
        return bool(self.turns) or any(
            task.question != TaskQuestion() or any(side.reply for side in task.sides.values())
            for task in self.tasks.values()
        )


def whole_pair(db: DuckDBPyConnection, report: Report, grid: TaskGrid, row: int, column: int) -> PageTexts:
    """One pair, with nothing shortened."""
    reader = PairReader(db, report, grid, [row], bounded=False)
    places = reader.recorded(row, column)
    calls = transcripts(db, [reader.episodes[place] for place in places])
    reader.add_calls(row, column, dict(zip(places, calls, strict=True)))
    return PageTexts(reader.tasks, list(reader.turns.places))
