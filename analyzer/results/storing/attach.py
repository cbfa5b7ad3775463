"""Which run a set of outcomes belongs to, so that no episode is counted twice."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec
import xxhash

from memtoll.analyzer.results.columns import OWNER
from memtoll.analyzer.results.direction import LOSS_COLUMN
from memtoll.proxy.common.cell import CellKey, cell_label
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.store.records import Outcome, Scoring
from memtoll.proxy.store.runs import Attempt, Lineage, Run

_DERIVED = ("asked", LOSS_COLUMN, "question", "expected", "output")
"""Keys of `detail` that are not content, or whose content is in `text_hash`."""


@dataclass(frozen=True)
class NewOutcomes:
    cell: CellKey
    outcomes: Sequence[Outcome]

    @cached_property
    def tasks(self) -> set[str]:
        return {outcome.task for outcome in self.outcomes}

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
                # A column named `owner` is in the digest already, as it was before outcomes had owners.
                owner=None if OWNER in outcome.attributes | outcome.metrics else outcome.owner,
                score=_rounded(outcome.score),
                detail={key: value for key, value in outcome.detail.items() if key not in _DERIVED},
                latency_s=_rounded(outcome.latency_s),
                metrics={name: _rounded(value) for name, value in outcome.metrics.items()},
            )
            rows.append(ascii(msgspec.to_builtins(brief, order="sorted")))
        return xxhash.xxh3_128_hexdigest("\n".join(sorted(rows)).encode())


def _rounded(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.12g}")


def _scorings(lineage: Lineage, cell: CellKey) -> list[Scoring]:
    """The scorings that count, oldest first."""
    scorings = (scoring for run in lineage for scoring in run.counted_scorings if scoring.cell == cell)
    return sorted(scorings, key=lambda scoring: scoring.at)


def _lacks_only_an_arm(recorded: CellKey, cell: CellKey) -> bool:
    return not recorded.arm and recorded.factors.items() <= cell.factors.items()


def _cells(lineage: Lineage) -> set[CellKey]:
    """The cells that a lineage is known to be an execution of."""
    named = {cell for run in lineage for cell in run.contents.attempts if cell.arm}
    named |= {scoring.cell for run in lineage for scoring in run.contents.scorings}
    start = lineage[0].start
    return named or ({start.cell} if start.arm else set())


def _recorded(lineage: Lineage, incoming: NewOutcomes) -> dict[Attempt, float]:
    """The lineage's attempts in the cell. Calls with no arm go to the only cell that it is scored as."""
    adopts = _cells(lineage) <= {incoming.cell}
    return {
        attempt: at
        for run in reversed(lineage)
        for cell, attempts in run.contents.attempts.items()
        if cell == incoming.cell or (adopts and _lacks_only_an_arm(cell, incoming.cell))
        for attempt, at in attempts.items()
    }


def _is_other_trial(lineage: Lineage, incoming: NewOutcomes) -> bool:
    recorded = {trial for _, trial in _recorded(lineage, incoming)}
    return bool(recorded and incoming.trials) and None not in recorded and not recorded & incoming.trials


def check_named(named: Run, lineage: Lineage, incoming: NewOutcomes) -> None:
    """Refuse outcomes that cannot be those of the run that the user named."""
    if named.start.builds:
        raise InputError(
            f"The run {named.name!r} builds a memory and has no outcomes. Name a run that used it."
        )
    cells = _cells(lineage) or {named.start.cell}
    if not any(cell == incoming.cell or _lacks_only_an_arm(cell, incoming.cell) for cell in cells):
        theirs = " and ".join(sorted(cell_label(cell.arm or "no arm", cell.factors) for cell in cells))
        raise InputError(
            f"The run {named.name!r} is of the cell {theirs}, not {incoming.cell.label}. "
            "Give its own arm and factors, or another run. `memtoll tags apply` moves a run to another arm.",
            settings=("arm", "factor", "run"),
        )
    if _is_other_trial(lineage, incoming):
        theirs = ", ".join(sorted({str(trial) for _, trial in _recorded(lineage, incoming)}))
        raise InputError(
            f"The run {named.name!r} was recorded as trial {theirs}, but these outcomes are of trial "
            f"{', '.join(map(str, sorted(incoming.trials)))}. Give its own trial, or another run.",
            settings=("trial", "run"),
        )


def waiting_runs(known: Mapping[str, Lineage], incoming: NewOutcomes) -> list[Run]:
    """The runs that these outcomes could be for, one for each lineage; only those with the best claim."""
    unscored: list[Run] = []
    partly_scored: list[Run] = []
    armless: list[Run] = []
    for lineage in known.values():
        if not _recorded(lineage, incoming) or _is_other_trial(lineage, incoming):
            continue
        valid = [run for run in lineage if not run.is_void]
        newest = next((run for run in reversed(valid) if not run.start.is_replay), None)
        scored = [index for index, run in enumerate(valid) if run.scorings_of(incoming.cell)]
        if not scored:
            if newest:
                (unscored if _cells(lineage) else armless).append(newest)
        elif later := [run for run in valid[scored[-1] + 1 :] if _recorded(Lineage([run]), incoming)]:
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
    adds_a_score = False
    for outcome in incoming.outcomes:
        attempt = outcome.task, outcome.trial
        if attempt in scores:
            if scores[attempt] not in (None, outcome.score):
                return False
        elif outcome.trial is None:
            adds_a_score |= outcome.task in recorded_tasks and outcome.task not in scored_tasks
        else:
            adds_a_score |= attempt in recorded and (outcome.task, None) not in scores
    return adds_a_score


def failed_replay(known: Mapping[str, Lineage], incoming: NewOutcomes) -> Run | None:
    """A replay with misses that these outcomes most likely came from, so that they must not pass for a trial.

    It is newer than every scoring of the cell, its lineage has scored these tasks, and it holds no others.
    """
    scored_at = max((s.at for each in known.values() for s in _scorings(each, incoming.cell)), default=0)
    failed = [
        last
        for lineage in known.values()
        if (last := lineage[-1]).is_void
        and last.start.at > scored_at
        and incoming.trials <= {trial for _, trial in _recorded(lineage, incoming)}
        and any(o.task in incoming.tasks for s in _scorings(lineage, incoming.cell) for o in s.outcomes)
        and all(scoring.digest == incoming.digest for scoring in last.scorings_of(incoming.cell))
    ]
    return max(failed, key=lambda run: run.start.at, default=None)


def earlier_import(known: Mapping[str, Lineage], incoming: NewOutcomes) -> Scoring | None:
    """The newest scoring of the cell with the same content, as the same trial if one is given."""
    same = []
    for root, lineage in known.items():
        for scoring in _scorings(lineage, incoming.cell):
            if scoring.digest != incoming.digest:
                continue
            first = scoring.outcomes[0]
            trial = first.trial or trial_numbers(known, incoming, first.task)[root]
            if len(incoming.trials) != 1 or trial in incoming.trials:
                same.append(scoring)
    return max(same, key=lambda scoring: scoring.at, default=None)


def is_superseded(scoring: Scoring, lineage: Lineage) -> bool:
    attempts = {(outcome.task, outcome.trial) for outcome in scoring.outcomes}
    later = (s for s in _scorings(lineage, scoring.cell) if s.at > scoring.at)
    return any((outcome.task, outcome.trial) in attempts for other in later for outcome in other.outcomes)


def trial_numbers(known: Mapping[str, Lineage], incoming: NewOutcomes, task: str) -> dict[str, int]:
    """Each lineage's trial of a task in the cell, as the views count: as given, else the next."""
    claims = []
    for root, lineage in known.items():
        attempts = [(at, trial) for (name, trial), at in _recorded(lineage, incoming).items() if name == task]
        attempts = attempts if incoming.cell in _cells(lineage) else []
        scorings = _scorings(lineage, incoming.cell)
        attempts += [(s.at, o.trial) for s in scorings for o in s.outcomes if o.task == task]
        if attempts:
            claims.append((min(at for at, _ in attempts), root, max(trial or 0 for _, trial in attempts)))
    numbers: dict[str, int] = {}
    for _, root, given in sorted(claims):
        numbers[root] = given or max(numbers.values(), default=0) + 1
    return numbers
