"""Putting outcomes on the tape.

Invariants:
- An import is one record, so it is whole or absent. A refused import writes nothing, not even an empty store.
- The same content for the same cell a second time changes nothing, unless it is given as another trial or a
  newer recording is waiting for it.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import MappingProxyType

from msgspec.structs import replace

from memtoll.analyzer.results.attach import (
    Lineage,
    NewOutcomes,
    check_named,
    earlier_import,
    failed_replay,
    is_superseded,
    lineages,
    waiting_runs,
)
from memtoll.analyzer.results.shortlist import resembles, shortlist
from memtoll.analyzer.results.values import LARGEST_TRIAL
from memtoll.proxy.common.cell import cell_label, new_run_name
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.text import escape_surrogates
from memtoll.proxy.store import Store
from memtoll.proxy.store.histories import RunHistory, histories
from memtoll.proxy.store.records import Outcome, RunStart, Scoring
from memtoll.proxy.store.run_files import EDIT_LOCK
from memtoll.proxy.store.writer import Tape

_NONE: Mapping[str, str] = MappingProxyType({})


@dataclass(frozen=True)
class Imported:
    run: str
    """The run that holds the outcomes; if nothing changed, the one that held them already."""
    changed: bool
    is_new_run: bool = False
    notes: tuple[str, ...] = ()
    """What the user may not have meant."""


def import_outcomes(
    store: Store,
    outcomes: Iterable[Outcome],
    *,
    arm: str,
    factors: Mapping[str, str] = _NONE,
    trial: int | None = None,
    run: str | None = None,
    source: str = "",
) -> Imported:
    """Attach outcomes to `run`, else to the cell's one unscored run, else to a run of their own."""
    if not arm.strip() or (run is not None and not run.strip()):
        raise InputError(
            "The arm and the run cannot be blank. Give a name, such as baseline.", settings=("arm", "run")
        )
    factors = {escape_surrogates(name): escape_surrogates(value) for name, value in factors.items()}
    incoming = NewOutcomes(escape_surrogates(arm), factors, _numbered(list(outcomes), trial))
    run = run and escape_surrogates(run)
    _plan(store, incoming, run)  # refuse before the store or its lock is made
    store.create()
    with store.lock(EDIT_LOCK):
        imported, target = _plan(store, incoming, run)
        if imported.changed:
            own = RunStart(run=imported.run, arm=incoming.arm, factors=factors, trial=trial)
            scoring = Scoring(
                run=imported.run,
                arm=incoming.arm,
                factors=factors,
                outcomes=tuple(incoming.outcomes),
                source=source,
                digest=incoming.digest,
            )
            with Tape(store, target.start if target else own) as tape:
                tape.append(scoring)
    return imported


def _numbered(outcomes: list[Outcome], trial: int | None) -> list[Outcome]:
    if not outcomes:
        raise InputError("There are no outcomes to import. Check that the run finished a task.")
    if trial is None:
        return outcomes
    if not 1 <= trial <= LARGEST_TRIAL:
        raise InputError(f"There is no trial {trial}. Count trials from 1.")
    if len({outcome.trial for outcome in outcomes} - {None}) > 1:
        raise InputError(
            f"These results hold several trials, so they cannot all be trial {trial}. Give no trial.",
            settings=("trial",),
        )
    return [replace(outcome, trial=trial) for outcome in outcomes]


def _plan(store: Store, incoming: NewOutcomes, run: str | None) -> tuple[Imported, RunHistory | None]:
    """What the import will come to, and the existing run that it goes to."""
    if run is not None and (named := histories(store, [run]).get(run)):
        return _plan_named(store, incoming, named), named
    runs = histories(store, shortlist(store, incoming.arm, incoming.factors)).values()
    known = lineages(runs)
    waiting = waiting_runs(known, incoming) if run is None else []
    if earlier := earlier_import(known, incoming):
        waiting = [each for each in waiting if each.last_call_at > earlier.at]
        if not waiting:
            return Imported(earlier.run, changed=False), None
    if len(waiting) > 1:
        raise InputError(
            f"{len(waiting)} runs of {incoming.label} have no outcomes yet: "
            f"{', '.join(each.run for each in waiting)}. Say which one these are for.",
            settings=("run",),
        )
    if waiting:
        target = waiting[0]
        notes = (*_on_attaching(target, known[target.root], incoming), *_on_twins(runs, incoming))
        return Imported(target.run, True, notes=notes), target
    if run is None and (failed := failed_replay(known, incoming)):
        return _plan_named(store, incoming, failed), failed
    name = run or new_run_name(incoming.arm, incoming.factors)
    return Imported(name, True, is_new_run=True, notes=tuple(_on_standing_alone(known, incoming))), None


def _plan_named(store: Store, incoming: NewOutcomes, named: RunHistory) -> Imported:
    """This reads one lineage, and the runs that imports made."""
    starts = store.run_starts()
    members = {start.run for start in starts if named.root in (start.run, start.replay_of)}
    lineage = list(histories(store, members).values())
    check_named(named, lineage, incoming)
    for scoring in named.scorings_of(incoming.cell):
        trials = {outcome.trial or named.start.trial or 1 for outcome in scoring.outcomes}
        same = scoring.digest == incoming.digest and incoming.trials <= trials
        if same and not is_superseded(scoring, lineage):
            return Imported(named.run, changed=False)
    imports = {
        start.run for start in starts if start.upstream is None and start.arm == incoming.arm
    } - members
    twins = _on_twins(histories(store, imports).values(), incoming)
    return Imported(named.run, True, notes=(*_on_attaching(named, lineage, incoming), *twins))


def _on_twins(runs: Iterable[RunHistory], incoming: NewOutcomes) -> Iterator[str]:
    for other in runs:
        if not other.calls and any(s.digest == incoming.digest for s in other.scorings_of(incoming.cell)):
            yield f"The run {other.run} holds the same outcomes. If they are one trial, forget that run."


def _on_attaching(target: RunHistory, lineage: Lineage, incoming: NewOutcomes) -> Iterator[str]:
    if target.has_misses:
        yield (
            f"The replay {target.run} had misses, so these outcomes are kept but replace no scoring. If they "
            f"did not come from it, name the run {target.root} for a correction, or give another trial."
        )
        return
    if target.calls and not target.scorings and all(arm is None for arm, _ in target.calls):
        yield f"The run {target.run} was recorded with no arm. Its calls now count as {incoming.label}."
    tasks = {outcome.task for outcome in incoming.outcomes}
    tagged = {task for run in lineage for attempts in run.calls.values() for task, _ in attempts if task}
    if tagged and not tagged & tasks:
        yield (
            f"No task here is one that the run recorded ({min(tasks)!r} here, {min(tagged)!r} there), so "
            "no cost can be set against an outcome. Check that the calls and the results use the same ids."
        )


def _on_standing_alone(known: Mapping[str, Lineage], incoming: NewOutcomes) -> Iterator[str]:
    scored: dict[str, str] = {}
    for lineage in known.values():
        for run in lineage:
            scored |= {
                o.task: run.run for scoring in run.scorings_of(incoming.cell) for o in scoring.outcomes
            }
    again = [outcome.task for outcome in incoming.outcomes if outcome.task in scored]
    if again and not incoming.trials:
        yield (
            f"{len(again)} of these tasks already had an outcome in {incoming.label}, so this is their "
            "next trial. If it was meant as a correction, forget the new run and use "
            f"`memtoll import --run {scored[again[0]]}`."
        )
    unscored = [
        f"{lineage[0].run} ({cell_label(arm or 'no arm', dict(factors))})"
        for lineage in known.values()
        if not any(run.scorings for run in lineage)
        for arm, factors in lineage[0].calls
        if resembles(arm, dict(factors), incoming.arm, incoming.factors)
    ]
    if unscored:
        yield (
            f"These outcomes were not attached to {', '.join(unscored[:5])}. If they are for a recorded run, "
            "forget the new run and use `memtoll import --run RUN` with that run's own arm and factors."
        )
