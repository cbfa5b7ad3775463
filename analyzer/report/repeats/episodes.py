"""Each episode's score, cost and position, where runs say that each trial was a new order or a new build."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np
from duckdb import DuckDBPyConnection

from memtoll.analyzer.report.data.grid import ScoreGrid, TaskSubset
from memtoll.analyzer.report.options import Repeats, ReportOptions
from memtoll.analyzer.stats import Floats, Integers
from memtoll.proxy.common.text import composed

_FOLLOWS_ORDER = 0.5
"""The least correlation between a task's position and its turn. A runner with a few workers is near 1."""
_FEWEST_TIMED = 6

_LABELLED = """
    SELECT root, arg_max(labels, (started_at, run)) AS labels FROM step_runs
    WHERE list_contains($kinds, labels ->> 'repeats') AND root IN (SELECT root FROM report_episodes)
    GROUP BY root
"""
_EPISODES = """
    WITH amounts AS (
        SELECT cell, task, trial, sum(input_tokens) AS input_tokens, sum(output_tokens) AS output_tokens,
            if(bool_or(cost_unknown), NULL, round(fsum(cost_usd), 12)) AS cost_usd
        FROM costs JOIN report_cells USING (arm, factors) GROUP BY ALL
    ),
    turns AS (
        SELECT cell, task, trial, epoch(min(started_at)) AS began
        FROM calls JOIN report_cells USING (arm, factors) WHERE counted GROUP BY ALL
    )
    SELECT cell, task, trial, root, value, began, cost_usd, input_tokens, output_tokens
    FROM report_episodes
    LEFT JOIN amounts USING (cell, task, trial) LEFT JOIN turns USING (cell, task, trial)
    WHERE NOT held_out AND trial IS NOT NULL
"""
_MEASURES = ("cost_usd", "input_tokens", "output_tokens")


@dataclass(frozen=True)
class RepeatedEpisodes:
    """Arrays are indexed [cell, trial, task]. NaN is unknown."""

    kinds: Mapping[int, Repeats]
    """The cells that have orders or builds."""
    reordered: frozenset[int]
    """The cells whose every scored episode is of a seeded order."""
    scores: Floats
    amounts: Mapping[str, Floats]
    began: Floats
    position: Integers
    length: Integers
    """A task's place among those that share its memory, from 0; and their number, which is 0 if unknown."""
    sequence: Integers
    """A number that it shares with them."""

    def kind(self, cells: Iterable[int]) -> Repeats | None:
        return max((self.kinds[cell] for cell in cells if cell in self.kinds), default=None)  # orders first

    def shared_trials(self, cells: Iterable[int]) -> Integers:
        """The trials in which all the cells scored at least half of the tasks that they ever all did."""
        paired = np.isfinite(self.scores[list(cells)]).all(0)
        return np.flatnonzero(2 * paired.sum(1) >= max(paired.any(0).sum(), 1))

    def differences(
        self, weights: Mapping[int, int], tasks: TaskSubset | slice, direction: int = 0
    ) -> Floats:
        """By shared trial and task. A `direction` sets missing scores to raise them (1) or lower them."""
        trials = self.shared_trials(weights)
        sides = ((sign, self.scores[cell][trials][:, tasks]) for cell, sign in weights.items())
        terms = [
            sign * (np.nan_to_num(scores, nan=float(sign == direction)) if direction else scores)
            for sign, scores in sides
        ]
        return np.asarray(np.sum(terms, axis=0))

    def totals(self, pairs: Sequence[tuple[int, int]], measure: str) -> tuple[Floats, Floats]:
        """The baselines' and the arms' amounts in each shared trial, over the episodes that both have."""
        trials = self.shared_trials({cell for pair in pairs for cell in pair})
        amounts = self.amounts[measure][np.array(pairs)][:, :, trials]
        before, after = amounts.sum((0, 3), where=np.isfinite(amounts).all(1, keepdims=True))
        return before, after

    def ignored_order(self, cell: int) -> bool:
        """Whether the times of the cell's calls show that its runner took the tasks in another order."""
        timed = np.isfinite(self.began[cell]) & (self.length[cell] > 1)
        if timed.sum() < _FEWEST_TIMED:
            return False
        groups = self.sequence[cell][timed]
        sizes = np.bincount(groups)
        middles = (np.cumsum(sizes) - (sizes + 1) / 2)[groups]
        planned = self.position[cell][timed]
        given, taken = (
            np.lexsort((planned, key, groups)).argsort() - middles
            for key in (planned, self.began[cell][timed])
        )
        return bool(given @ taken < _FOLLOWS_ORDER * (given @ given))


def _places(labels: Mapping[str, str]) -> dict[str, tuple[int, int, int]]:
    """The position of each of a run's tasks, and the length and number of its sequence."""
    sequences = defaultdict(list)
    if labels.get("sequences"):
        for task, number in zip(json.loads(labels["tasks"]), json.loads(labels["sequences"]), strict=True):
            sequences[number].append(composed(task))
    return {
        task: (position, len(tasks), number)
        for number, tasks in sequences.items()
        for position, task in enumerate(tasks)
    }


def load_repeated(db: DuckDBPyConnection, grid: ScoreGrid, options: ReportOptions) -> RepeatedEpisodes | None:
    """None if no run has orders or builds."""
    labelled = db.execute(_LABELLED, {"kinds": list(get_args(Repeats))}).fetchall()
    if not labelled:
        return None
    labels = {root: json.loads(text) for root, text in labelled}
    places = {root: _places(own) for root, own in labels.items()}
    rows = db.execute(_EPISODES).fetchall()
    trials = {trial: index for index, trial in enumerate(sorted({row[2] for row in rows}))}
    tasks = {task: index for index, task in enumerate(grid.tasks)}
    shape = (len(grid.trials), len(trials), len(tasks))
    figures, placed = np.full((2 + len(_MEASURES), *shape), np.nan), np.zeros((3, *shape), np.int64)
    kinds: dict[int, Repeats] = {}
    unordered = set()
    sequences: dict[tuple[str, int], int] = {}
    for cell, task, trial, root, *values in rows:
        at = cell, trials[trial], tasks[task]
        figures[:, *at] = np.array(values, float)
        if root in labels:
            kinds[cell] = max(labels[root]["repeats"], kinds.get(cell, ""))
        if place := places.get(root, {}).get(task):
            placed[:, *at] = *place[:2], sequences.setdefault((root, place[2]), len(sequences))
        elif values[0] is not None:
            unordered.add(cell)
    low, high = options.score_range
    return RepeatedEpisodes(
        kinds,
        frozenset(kinds.keys() - unordered),
        (figures[0] - low) / (high - low),
        dict(zip(_MEASURES, figures[2:], strict=True)),
        figures[1],
        *placed,
    )
