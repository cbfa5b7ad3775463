"""Each task's trials in order, with a place kept for each one that is missing."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import median_high
from typing import NamedTuple

import numpy as np
from duckdb import DuckDBPyConnection

from memtoll.analyzer.report.data.grid import ScoreGrid
from memtoll.analyzer.report.options import ReportOptions
from memtoll.analyzer.stats import Floats, Integers

_USUAL_SHARE = 0.1  # of a cell's tasks


@dataclass(frozen=True)
class EarlyTrials:
    made: Integers
    """How many trials each task had, with the gaps in their numbers; indexed [cell, task]."""
    scored: Integers
    scores: Floats
    passes: Integers
    """These three are totals over each task's first k trials, indexed [cell, task, k]."""


class _Episode(NamedTuple):
    cell: int
    task: str
    trial: int
    run: str
    value: float | None


def usual_trials(trials: Integers) -> int:
    """The most that a tenth of a cell's tasks have. A few extra trials leave nothing missing in the rest."""
    return int(np.quantile(trials[trials > 0], 1 - _USUAL_SHARE, method="higher")) if trials.any() else 0


def load_early_trials(db: DuckDBPyConnection, grid: ScoreGrid, options: ReportOptions) -> EarlyTrials | None:
    """None if no cell has tasks with unequal numbers of trials."""
    if options.methods < 2 or not (_unequal(grid.trials, grid) or _unequal(grid.episodes, grid)):
        return None
    rows = db.execute("""SELECT cell, task, coalesce(trial, 1), root, value FROM report_episodes
        WHERE NOT held_out ORDER BY ALL""").fetchall()
    places = {task: index for index, task in enumerate(grid.tasks)}
    made = np.zeros_like(grid.trials)
    values = np.full((*grid.trials.shape, grid.trials.max() + 1), np.nan)
    for cell, episodes in groupby(map(_Episode._make, rows), key=lambda it: it.cell):
        for task, scores in _in_order(list(episodes), int(grid.trials[cell].max())):
            made[cell, places[task]] = len(scores)
            values[cell, places[task], 1 : len(scores) + 1] = np.array(scores, float)
    low, high = options.score_range
    scaled, passes = np.nan_to_num((values - low) / (high - low)), values >= options.passing_value
    return EarlyTrials(made, np.isfinite(values).cumsum(2), scaled.cumsum(2), passes.cumsum(2))


def _unequal(counts: Integers, grid: ScoreGrid) -> bool:
    return any(len(np.unique(row[scored > 0])) > 1 for row, scored in zip(counts, grid.trials, strict=True))


def _in_order(episodes: Sequence[_Episode], most: int) -> Iterator[tuple[str, list[float | None]]]:
    """One cell's tasks, each with the scores of at most `most` trials."""
    holders = Counter(episode.trial for episode in episodes)
    tasks = len({episode.task for episode in episodes})
    numbers = sorted(trial for trial, count in holders.items() if count >= _USUAL_SHARE * tasks)
    rounds = _rounds(episodes)
    for task, group in groupby(episodes, key=lambda it: it.task):
        own = list(group)
        scores: list[float | None] = []
        spare = most - len(own)
        for episode in own:
            number = max(episode.trial, rounds.get(episode.run, 0))
            gaps = max(min(sum(other < number for other in numbers) - len(scores), spare), 0)
            scores += [None] * gaps + [episode.value]
            spare -= gaps
        while len(scores) > most:  # a trial that was made again in its place
            scores.remove(None)
        yield task, scores


def _rounds(episodes: Sequence[_Episode]) -> dict[str, int]:
    """The trial that each run was for most of its tasks, if it had each task once.

    A file with no trial numbers gives each task its next, which would hide that an earlier file lacked it.
    """
    runs = defaultdict(list)
    for episode in episodes:
        runs[episode.run].append(episode)
    return {
        run: median_high(episode.trial for episode in own)
        for run, own in runs.items()
        if len({episode.task for episode in own}) == len(own)
    }
