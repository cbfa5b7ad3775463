"""Differences between cells, task by task: as they were scored, and at their worst if scores are missing.

Invariants:
- Where a cell's tasks had unequal numbers of trials, each task is compared on as many as every cell has, the
  earliest. So running only the failures again adds nothing.
- A score is missing where another of the cells has it, where a trial was made and not scored, or at a gap in
  a task's trial numbers. A later trial never stands in for it, unless it was made in that one's place.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from memtoll.analyzer.report.data.grid import Mask, ScoreGrid, TaskSubset, tasks_passed
from memtoll.analyzer.report.data.trials import EarlyTrials, usual_trials
from memtoll.analyzer.stats import Floats, Integers

Weights = Mapping[int, int]
"""Each cell of a difference, and whether it is added (1) or taken away (-1)."""


@dataclass(frozen=True)
class Side:
    """One cell's part in a difference, for every task of the report."""

    score: Floats
    trials: Integers
    passes: Integers
    missing: Integers

    def passed(self) -> Mask:
        return tasks_passed(self.passes, self.trials)

    def filled(self, score: float) -> Floats:
        """The tasks' means, had every missing trial scored `score`."""
        total = np.nan_to_num(self.score) * self.trials + score * self.missing
        return np.where(self.missing > 0, total / np.maximum(self.trials + self.missing, 1), self.score)


class Difference:
    def __init__(
        self,
        grid: ScoreGrid,
        early: EarlyTrials | None,
        weights: Weights,
        among: Mask | None = None,
        z: float | None = None,
    ) -> None:
        """`among` and `z` are those of `ReportData.seen`. No score is missing outside `among`."""
        self._among, self.z = among, z
        self.weights, self._graded, self._crashes = weights, grid.graded, grid.crashes
        cells = list(weights)
        trials = grid.trials[cells] if among is None else grid.trials[cells] * among
        self.paired: Mask = np.asarray((trials > 0).all(0))
        self.anywhere: Mask = np.asarray((trials > 0).any(0))
        most = trials.max(1, keepdims=True, initial=0)
        made = early.made[cells] if early else np.minimum(grid.episodes[cells], most)
        usual = np.array([[usual_trials(row)] for row in trials])
        due = np.maximum(made, np.minimum(trials.max(0), usual)) * self.anywhere
        scores, passes = grid.score[cells], grid.passes[cells]
        if early and any(len(np.unique(row[self.paired])) > 1 for row in made):
            due = np.minimum(due, due.min(0))
            taken = np.where(self.paired, made.min(0), due)
            places = np.array(cells)[:, None], np.arange(len(grid.tasks)), taken
            trials = early.scored[places]
            self.paired = np.asarray((trials > 0).all(0))
            scores = np.where(trials > 0, early.scores[places] / np.maximum(trials, 1), np.nan)
            passes = early.passes[places]
        self.sides = dict(zip(cells, map(Side, scores, trials, passes, due - trials), strict=True))

    def missing(self, tasks: TaskSubset) -> int:
        return sum(int(side.missing[tasks].sum()) for side in self.sides.values())

    def errored(self, tasks: TaskSubset) -> int:
        """The missing scores whose episodes ended in an error that may be the agent's."""
        counts = (np.minimum(side.missing, self._crashes[cell]) for cell, side in self.sides.items())
        return sum(int(count[tasks].sum()) for count in counts)

    def scored(self, tasks: TaskSubset) -> Floats:
        return self._sum({cell: side.score for cell, side in self.sides.items()})[tasks]

    def extreme(self, tasks: TaskSubset, direction: int) -> Floats:
        """The differences, with every missing score set to raise them (1) or to lower them (-1)."""
        filled = {cell: self.sides[cell].filled(sign == direction) for cell, sign in self.weights.items()}
        return self._sum(filled)[tasks]

    def _sum(self, scores: Mapping[int, Floats]) -> Floats:
        return np.asarray(np.sum([sign * scores[cell] for cell, sign in self.weights.items()], axis=0))

    def is_binary(self, tasks: TaskSubset, *, filled: bool = False) -> bool:
        """Whether this is one pass or failure less another."""
        # Blocks that came after a stop must not change its method.
        return not (self._graded and self._among is None) and bool(
            self.one_pass_each(filled=filled)[tasks].all()
        )

    def one_pass_each(self, *, filled: bool = False) -> Mask:
        """The tasks that have one trial on each side, and no score but the least or the greatest."""
        sides = self.sides.values()
        single = [side.trials + side.missing * filled == 1 for side in sides]
        whole = [np.nan_to_num(side.score) % 1 == 0 for side in sides if self._graded]
        return np.asarray(np.logical_and.reduce([*single, *whole]))
