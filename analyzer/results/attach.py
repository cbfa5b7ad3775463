"""Which run a set of outcomes belongs to, so that no episode is counted twice. Nothing here does I/O."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec
import xxhash

from memtoll.proxy.common.cell import cell_label
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.store.histories import Attempt, Cell, RunHistory, cell_of
from memtoll.proxy.store.records import Outcome, Scoring

Lineage = list[RunHistory]
"""A run with its replays and resumes, oldest first."""


@dataclass(frozen=True)
class NewOutcomes:
    arm: str
    factors: Mapping[str, str]
    outcomes: Sequence[Outcome]

    @property
    def cell(self) -> Cell:
        return cell_of(self.arm, self.factors)

    @property
    def label(self) -> str:
        return cell_label(self.arm, self.factors)

    @cached_property
    def trials(self) -> set[int]:
        return {outcome.trial for outcome in self.outcomes if outcome.trial is not None}

    @cached_property
    def digest(self) -> str:
        """The same in any order of rows or columns. A trial that all the outcomes share is not content."""
        shared = len(self.trials) == 1
        rows = []
        for outcome in self.outcomes:
            # A spreadsheet keeps 15 digits of a number.
            brief = msgspec.structs.replace(
                outcome,
                trial=None if shared else outcome.trial,
                score=_rounded(outcome.score),
                latency_s=_rounded(outcome.latency_s),
                metrics={name: _rounded(value) for name, value in outcome.metrics.items()},
            )
            rows.append(ascii(msgspec.to_builtins(brief, order="sorted")))
        return xxhash.xxh3_128_hexdigest("\n".join(sorted(rows)).encode())


def _rounded(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.12g}")


def lineages(runs: Iterable[RunHistory]) -> dict[str, Lineage]:
    """By their first run's name. Runs that build a memory have no outcomes, and are left out."""
    found: dict[str, Lineage] = {}
    for history in runs:
        if not history.start.builds:
            found.setdefault(history.root, []).append(history)
    return found


def _scorings(lineage: Lineage, cell: Cell) -> list[Scoring]:
    """The scorings that count, oldest first: a replay with misses scored something else."""
    scorings = (scoring for run in lineage if not run.has_misses for scoring in run.scorings_of(cell))
    return sorted(scorings, key=lambda scoring: scoring.at)


def _cells(lineage: Lineage) -> set[Cell]:
    """The cells that a lineage is known to be an execution of."""
    named = {cell for run in lineage for cell in run.calls if cell[0] is not None}
    named |= {cell_of(scoring.arm, scoring.factors) for run in lineage for scoring in run.scorings}
    start = lineage[0].start
    return named or ({cell_of(start.arm, start.factors)} if start.arm is not None else set())


def _recorded(lineage: Lineage, incoming: NewOutcomes) -> dict[Attempt, float]:
    """The lineage's attempts in the cell. Calls with no arm go to the only cell that it is scored as."""
    adopts = _cells(lineage) <= {incoming.cell}
    return {
        attempt: at
        for run in reversed(lineage)
        for (arm, factors), attempts in run.calls.items()
        if (arm, factors) == incoming.cell
        or (arm is None and adopts and set(factors) <= set(incoming.cell[1]))
        for attempt, at in attempts.items()
    }


def _is_other_trial(lineage: Lineage, incoming: NewOutcomes) -> bool:
    recorded = {trial for _, trial in _recorded(lineage, incoming)}
    return bool(recorded and incoming.trials) and None not in recorded and not recorded & incoming.trials


def check_named(named: RunHistory, lineage: Lineage, incoming: NewOutcomes) -> None:
    """Refuse outcomes that cannot be those of the run that the user named."""
    if named.start.builds:
        raise InputError(
            f"The run {named.run!r} builds a memory and has no outcomes. Name a run that used it."
        )
    cells = _cells(lineage) or {cell_of(None, named.start.factors)}
    if not any(
        cell == incoming.cell or (cell[0] is None and set(cell[1]) <= set(incoming.cell[1])) for cell in cells
    ):
        theirs = " and ".join(sorted(cell_label(arm or "no arm", dict(factors)) for arm, factors in cells))
        raise InputError(
            f"The run {named.run!r} is of the cell {theirs}, not {incoming.label}. "
            "Give its own arm and factors, or another run.",
            settings=("arm", "factor", "run"),
        )
    if _is_other_trial(lineage, incoming):
        theirs = ", ".join(sorted({str(trial) for _, trial in _recorded(lineage, incoming)}))
        raise InputError(
            f"The run {named.run!r} was recorded as trial {theirs}, but these outcomes are of trial "
            f"{', '.join(map(str, sorted(incoming.trials)))}. Give its own trial, or another run.",
            settings=("trial", "run"),
        )


def waiting_runs(store: Mapping[str, Lineage], incoming: NewOutcomes) -> list[RunHistory]:
    """The runs that these outcomes could be for, one for each lineage; only those with the best claim."""
    unscored: list[RunHistory] = []
    partly_scored: list[RunHistory] = []
    armless: list[RunHistory] = []
    for lineage in store.values():
        if not _recorded(lineage, incoming) or _is_other_trial(lineage, incoming):
            continue
        sound = [run for run in lineage if not run.has_misses]
        newest = next((run for run in reversed(sound) if not run.is_replay), None)
        scored = [index for index, run in enumerate(sound) if run.scorings_of(incoming.cell)]
        if not scored:
            (unscored if _cells(lineage) else armless).extend(filter(None, [newest]))
        elif later := [run for run in sound[scored[-1] + 1 :] if _recorded([run], incoming)]:
            unscored.append(later[-1])
        elif newest and _completes(lineage, incoming):
            partly_scored.append(newest)
    return unscored or partly_scored or (armless if len(armless) == 1 else [])


def _completes(lineage: Lineage, incoming: NewOutcomes) -> bool:
    """Whether the outcomes score recorded attempts that have no score yet, and contradict none that have."""
    recorded = _recorded(lineage, incoming)
    recorded_tasks = {task for task, _ in recorded}
    scores = {(o.task, o.trial): o.score for s in _scorings(lineage, incoming.cell) for o in s.outcomes}
    scored_tasks = {task for task, _ in scores}
    fills = False
    for outcome in incoming.outcomes:
        attempt = outcome.task, outcome.trial
        if attempt in scores:
            if scores[attempt] not in (None, outcome.score):
                return False
        elif outcome.trial is None:
            fills |= outcome.task in recorded_tasks and outcome.task not in scored_tasks
        else:
            fills |= attempt in recorded and (outcome.task, None) not in scores
    return fills


def failed_replay(store: Mapping[str, Lineage], incoming: NewOutcomes) -> RunHistory | None:
    """A replay with misses that these outcomes most likely came from, so that they must not pass for a trial.

    It is newer than every scoring of the cell, its lineage has scored these tasks, and it holds no others.
    """
    scored_at = max((s.at for each in store.values() for s in _scorings(each, incoming.cell)), default=0)
    tasks = {outcome.task for outcome in incoming.outcomes}
    failed = [
        last
        for lineage in store.values()
        if (last := lineage[-1]).has_misses
        and last.start.at > scored_at
        and incoming.trials <= {trial for _, trial in _recorded(lineage, incoming)}
        and any(o.task in tasks for s in _scorings(lineage, incoming.cell) for o in s.outcomes)
        and all(scoring.digest == incoming.digest for scoring in last.scorings_of(incoming.cell))
    ]
    return max(failed, key=lambda run: run.start.at, default=None)


def earlier_import(store: Mapping[str, Lineage], incoming: NewOutcomes) -> Scoring | None:
    """The newest scoring of the cell with the same content, as the same trial if one is given."""
    same = []
    for root, lineage in store.items():
        for scoring in _scorings(lineage, incoming.cell):
            if scoring.digest != incoming.digest:
                continue
            first = scoring.outcomes[0]
            trial = first.trial or trial_numbers(store, incoming, first.task)[root]
            if len(incoming.trials) != 1 or trial in incoming.trials:
                same.append(scoring)
    return max(same, key=lambda scoring: scoring.at, default=None)


def is_superseded(scoring: Scoring, lineage: Lineage) -> bool:
    attempts = {(outcome.task, outcome.trial) for outcome in scoring.outcomes}
    later = (s for s in _scorings(lineage, cell_of(scoring.arm, scoring.factors)) if s.at > scoring.at)
    return any((outcome.task, outcome.trial) in attempts for other in later for outcome in other.outcomes)


def trial_numbers(store: Mapping[str, Lineage], incoming: NewOutcomes, task: str) -> dict[str, int]:
    """Each lineage's trial of a task in the cell, as the views count: as given, else the next."""
    claims = []
    for root, lineage in store.items():
        made = [(at, trial) for (name, trial), at in _recorded(lineage, incoming).items() if name == task]
        made = made if incoming.cell in _cells(lineage) else []
        scorings = _scorings(lineage, incoming.cell)
        made += [(s.at, o.trial) for s in scorings for o in s.outcomes if o.task == task]
        if made:
            claims.append((min(at for at, _ in made), root, max(trial or 0 for _, trial in made)))
    numbers: dict[str, int] = {}
    for _, root, given in sorted(claims):
        numbers[root] = given or max(numbers.values(), default=0) + 1
    return numbers
