"""Applying a stopping rule to the scores. A running study and every report on it decide here."""

from collections.abc import Sequence

import numpy as np
from duckdb import DuckDBPyConnection

from memtoll.analyzer.report.data.attributes import Attributes
from memtoll.analyzer.report.data.grid import Mask, ScoreGrid, load_grid
from memtoll.analyzer.report.data.loaded import CellPair, Look
from memtoll.analyzer.report.data.pairing import Selection, select
from memtoll.analyzer.report.data.trials import EarlyTrials, load_early_trials
from memtoll.analyzer.report.data.units import Units, choose_units
from memtoll.analyzer.report.gains.differences import Difference
from memtoll.analyzer.report.options import OWNER, ReportOptions
from memtoll.analyzer.report.stopping.model import Stop, StoppingRule
from memtoll.analyzer.stats import Floats, Integers
from memtoll.analyzer.stats.sequential import BlockedSample, decide
from memtoll.proxy.common.cell import CellKey

_RUNS = (
    "SELECT root, labels::JSON AS labels FROM tape_runs JOIN (SELECT run, root FROM step_runs) USING (run)"
)
_DONE = f"""
    SELECT cell, task, count(*) FILTER (has_outcome) FROM report_episodes
    WHERE root NOT IN (SELECT root FROM ({_RUNS}) WHERE (labels ->> 'split') = 'dev')
    GROUP BY cell, task HAVING bool_or(has_outcome)
"""
_IN_A_STUDY = f"""
    SELECT DISTINCT cell FROM report_episodes JOIN ({_RUNS}) USING (root) WHERE (labels ->> 'study') <> ''
"""


def load_looks(
    db: DuckDBPyConnection,
    options: ReportOptions,
    selection: Selection,
    grid: ScoreGrid,
    units: Units,
    early: EarlyTrials | None,
) -> dict[CellPair, Look]:
    """Where each comparison that may stop early stands."""
    if not (rule := options.stopping):
        return {}
    blocks, whole = _blocks(db, rule, grid, units, len(selection.cells))
    in_a_study = {cell for (cell,) in db.execute(_IN_A_STUDY).fetchall()}
    looks = {}
    for pair in selection.pairs:
        base, arm = (selection.cells[cell] for cell in pair)
        runs_in_full = arm in rule.in_full and (base.arm == rule.baseline or base in rule.in_full)
        if runs_in_full or (in_a_study and in_a_study.isdisjoint(pair)):
            continue
        design, seen = rule.design(arm, options.margin, units.large), min(whole[cell] for cell in pair)
        gain = Difference(grid, early, {pair[1]: 1, pair[0]: -1}, among=blocks <= seen)
        scored, *extremes = _samples(gain, blocks, units)
        decision = decide(design, seen, scored, extremes)
        stop = Stop(**vars(decision), alpha=design.alpha, z=design.z(decision.look))
        as_scored = decide(design, decision.look, scored).reason if extremes else decision.reason
        planned = blocks <= rule.looks
        looks[pair] = Look(stop, blocks <= decision.look if seen else planned, planned, as_scored)
    return looks


def load_stops(db: DuckDBPyConnection, options: ReportOptions) -> dict[CellKey, Stop]:
    """The same, without the rest of a report."""
    selection = select(db, options)
    grid = load_grid(db, selection.cells, options)
    units = choose_units(grid, Attributes(db, grid, selection, options), options)
    looks = load_looks(db, options, selection, grid, units, load_early_trials(db, grid, options))
    return {selection.cells[arm]: look.stop for (_, arm), look in looks.items()}


def blocks_needed(
    rule: StoppingRule, pairs: Sequence[tuple[CellKey, CellKey]], stops: dict[CellKey, Stop]
) -> dict[CellKey, int]:
    """How many blocks each cell is to run, as far as is known. A baseline runs while any of its arms does."""
    needed: dict[CellKey, int] = {}
    for base, arm in pairs:
        stop = stops.get(arm)
        needed[arm] = stop.look if stop and stop.reason != "undecided" else rule.looks
        needed[base] = max(needed.get(base, 0), needed[arm])
    return needed


def _blocks(
    db: DuckDBPyConnection, rule: StoppingRule, grid: ScoreGrid, units: Units, cells: int
) -> tuple[Integers, list[int]]:
    """Each task's block, and how many blocks in a row each cell has finished."""
    rows, names = db.execute(_DONE).fetchall(), units.values
    if units.name == OWNER:  # with the tasks that have no score
        owners = db.execute("SELECT task, min(owner) FROM report_episodes WHERE owner <> '' GROUP BY task")
        names = dict(owners.fetchall()) | names
    block_of = {task: rule.block_of(names.get(task, task)) for task in {task for _, task, _ in rows}}
    done = np.zeros((cells, rule.looks + 2), np.int64)
    for cell, task, trials in rows:
        done[cell, block_of[task]] += trials >= rule.trials
    is_whole = done[:, 1:-1] >= np.diff(rule.tasks, prepend=0)
    blocks = np.array([block_of.get(task, rule.looks + 1) for task in grid.tasks], np.int64)
    return blocks, is_whole.cumprod(axis=1).sum(axis=1).tolist()


def _samples(gain: Difference, blocks: Integers, units: Units) -> list[BlockedSample]:
    """The differences as scored, and then at their lowest and highest if any score is missing."""

    def sample(differences: Floats, tasks: Mask, filled: bool) -> BlockedSample:
        clusters = None if units.numbers is None else units.numbers[tasks]
        return BlockedSample(differences, blocks[tasks], gain.one_pass_each(filled=filled)[tasks], clusters)

    directions = (-1, 1) if gain.missing(gain.anywhere) else ()
    return [
        sample(gain.scored(gain.paired), gain.paired, False),
        *(sample(gain.extreme(gain.anywhere, direction), gain.anywhere, True) for direction in directions),
    ]
