"""Putting outcomes on the tape.

Invariants:
- An import is one record, so it is whole or absent. A refused import writes nothing, not even an empty store.
- The same content for the same cell a second time changes nothing, unless it is given as another trial or a
  newer recording is waiting for it. It only adds any questions and answers that were not kept.
"""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from secrets import token_hex
from types import MappingProxyType

from msgspec.structs import replace

from memtoll.analyzer.results.storing.attach import (
    NewOutcomes,
    check_named,
    earlier_import,
    failed_replay,
    is_superseded,
    trial_numbers,
    waiting_runs,
)
from memtoll.analyzer.results.storing.corrections import (
    corrected_imports,
    leftover_notes,
    mistyped_arm_notes,
    renumbered_trials,
    says_no_more,
    undo_command,
    with_texts,
)
from memtoll.analyzer.results.storing.shortlist import resembles, shortlist
from memtoll.analyzer.results.values import LARGEST_TRIAL
from memtoll.proxy.common.cell import CellKey, cell_label, new_run_name
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.text import escape_surrogates
from memtoll.proxy.store import Store
from memtoll.proxy.store.folder import EDIT_LOCK
from memtoll.proxy.store.records import Outcome, RunStart, Scoring
from memtoll.proxy.store.runs import Import, Lineage, Run, lineages, read_run, read_runs
from memtoll.proxy.store.tombstones import withdraw
from memtoll.proxy.store.writer import Tape


@dataclass(frozen=True)
class Imported:
    run: str
    """The run that holds the outcomes; if nothing changed, the one that held them already."""
    changed: bool
    is_new_run: bool = False
    notes: tuple[str, ...] = ()
    """What the user may not have meant."""
    corrects: tuple[Import, ...] = ()
    """The earlier imports that it takes back."""


def import_outcomes(
    store: Store,
    outcomes: Iterable[Outcome],
    *,
    arm: str,
    factors: Mapping[str, str] = MappingProxyType({}),
    trial: int | None = None,
    run: str | None = None,
    source: str = "",
    trial_labels: Mapping[str, int] = MappingProxyType({}),
    first_reading: Callable[[], Sequence[Outcome]] = tuple,
) -> Imported:
    """Attach outcomes to `run`, else to the cell's one unscored run, else to a run of their own.

    `trial_labels` says which value of a file's trial column each trial stands for. `first_reading` gives
    the same files as release 0.1.0 read them: an import that it made of them never counts beside this one.
    """
    if not arm.strip() or (run is not None and not run.strip()):
        raise InputError(
            "The arm and the run cannot be blank. Give a name, such as baseline.", settings=("arm", "run")
        )
    arm = escape_surrogates(arm)
    factors = {escape_surrogates(name): escape_surrogates(value) for name, value in factors.items()}
    as_read = NewOutcomes(CellKey(arm, factors), _numbered(list(outcomes), trial))
    labels = trial_labels if trial is None else {}
    run = run and escape_surrogates(run)
    first = _first_import(store, as_read.cell, first_reading, trial, labels)

    # Refuse before the store or its lock is made.
    _plan_after(first, store, _beside_earlier_files(store, as_read, labels)[0], run)
    store.create()
    with store.lock(EDIT_LOCK):
        incoming, trials = _beside_earlier_files(store, as_read, labels)
        imported, target = _plan_after(first, store, incoming, run)
        if imported.changed:
            own = RunStart(run=imported.run, arm=arm, factors=factors, trial=trial)
            scoring = Scoring(
                run=imported.run,
                arm=arm,
                factors=factors,
                outcomes=tuple(incoming.outcomes),
                source=source,
                digest=incoming.digest,
                trial_labels=trials,
            )
            with Tape(store, target.start if target else own) as tape:
                tape.append(scoring)
            for mistake in imported.corrects:
                withdraw(store, mistake.segment)
        elif _add_texts(store, imported.run, incoming, first):
            note = "The run held these outcomes already. Their questions and answers were added to them."
            imported = Imported(imported.run, changed=True, notes=(note,))
    notes = [
        f"The trial {label!r} is trial {number} here, to follow this cell's earlier files."
        for label, number in trials.items()
        if number != labels[label]
    ]
    notes += (f"These outcomes take the place of {mistake}." for mistake in imported.corrects)
    return dataclasses.replace(imported, notes=(*notes, *imported.notes))


def _add_texts(store: Store, name: str, incoming: NewOutcomes, first: Import | None) -> bool:
    """Put a fuller copy in the place of an import. It keeps its time, and so its trial and its precedence."""
    if (run := read_run(store, name)) is None:
        return False
    digests = {incoming.digest, first and first.scoring.digest}
    same = [
        each for each in run.imports if each.scoring.cell == incoming.cell and each.scoring.digest in digests
    ]
    added = False
    for each in same:
        if (outcomes := with_texts(each.scoring, incoming)) != each.scoring.outcomes:
            with Tape(store, run.start) as tape:
                tape.append(replace(each.scoring, id=token_hex(12), outcomes=outcomes))
            withdraw(store, each.segment)
            added = True
    return added


def _first_import(
    store: Store,
    cell: CellKey,
    first_reading: Callable[[], Sequence[Outcome]],
    trial: int | None,
    labels: Mapping[str, int],
) -> Import | None:
    """The cell's import of these files as release 0.1.0 read them, if there is one."""
    runs = shortlist(store, read_runs(store).values(), cell)
    if not any(run.scorings_of(cell) for run in runs) or not (outcomes := list(first_reading())):
        return None
    former = NewOutcomes(cell, _numbered(outcomes, trial))
    if former.trials:
        former = _beside_earlier_files(store, former, labels)[0]
    earlier = earlier_import(lineages(run for run in runs if not run.start.builds), former)
    imports = (each for run in runs if earlier and run.name == earlier.run for each in run.imports)
    return next((each for each in imports if each.scoring == earlier), None)


def _beside_earlier_files(
    store: Store, incoming: NewOutcomes, labels: Mapping[str, int]
) -> tuple[NewOutcomes, dict[str, int]]:
    """The outcomes with trials that fit those of the cell's earlier files, and the trial of each label."""
    if not labels:
        return incoming, {}
    runs = shortlist(store, read_runs(store).values(), incoming.cell)
    scorings = (scoring for run in runs for scoring in run.scorings_of(incoming.cell))
    trials = renumbered_trials(
        labels, (s for s in scorings if any(o.task in incoming.tasks for o in s.outcomes))
    )
    moved: dict[int | None, int] = {labels[label]: trial for label, trial in trials.items()}
    outcomes = [replace(outcome, trial=moved.get(outcome.trial)) for outcome in incoming.outcomes]
    return NewOutcomes(incoming.cell, outcomes), trials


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


def _plan_after(
    first: Import | None, store: Store, incoming: NewOutcomes, run: str | None
) -> tuple[Imported, Run | None]:
    """As `_plan`, but files that release 0.1.0 read in another way are no new trial."""
    imported, target = _plan(store, incoming, run)
    if not (first and imported.changed) or first.scoring.digest == incoming.digest:
        return imported, target
    name = first.scoring.run
    if imported.run != name and (run or not imported.is_new_run):
        return imported, target
    if not run and says_no_more(incoming.outcomes, first.scoring.outcomes):
        return Imported(name, changed=False), None
    return Imported(name, True, corrects=(first,)), read_runs(store)[name]


def _plan(store: Store, incoming: NewOutcomes, run: str | None) -> tuple[Imported, Run | None]:
    """What the import will come to, and the existing run that it goes to."""
    every = read_runs(store)
    if run in every:
        mistakes = corrected_imports(every[run], incoming)
        named = every[run].without(mistakes)
        imported = _plan_named(every | {run: named}, incoming, named)
        return dataclasses.replace(imported, corrects=tuple(mistakes) if imported.changed else ()), named
    runs = shortlist(store, every.values(), incoming.cell)
    known = lineages(each for each in runs if not each.start.builds)  # a build has no outcomes
    waiting = waiting_runs(known, incoming) if run is None else []
    if earlier := earlier_import(known, incoming):
        waiting = [each for each in waiting if each.contents.last_call_at > earlier.at]
        if not waiting:
            return Imported(earlier.run, changed=False), None
    if len(waiting) > 1:
        raise InputError(
            f"{len(waiting)} runs of {incoming.cell.label} have no outcomes yet: "
            f"{', '.join(each.name for each in waiting)}. Say which one these are for.",
            settings=("run",),
        )
    if waiting:
        target = waiting[0]
        notes = (
            *_attaching_notes(target, known[target.root], incoming),
            *_duplicate_notes(runs, incoming),
            *mistyped_arm_notes(every.values(), incoming.cell.arm, target.name),
        )
        return Imported(target.name, True, notes=notes), target
    if run is None and (failed := failed_replay(known, incoming)):
        return _plan_named(every, incoming, failed), failed
    name = run or new_run_name(incoming.cell.arm, incoming.cell.factors)
    notes = (*_new_run_notes(known, incoming), *mistyped_arm_notes(every.values(), incoming.cell.arm, name))
    return Imported(name, True, is_new_run=True, notes=notes), None


def _plan_named(runs: Mapping[str, Run], incoming: NewOutcomes, named: Run) -> Imported:
    """This reads one lineage, and the runs that imports made."""
    lineage = lineages(runs.values())[named.root]
    check_named(named, lineage, incoming)
    for scoring in named.scorings_of(incoming.cell):
        trials = {outcome.trial or named.start.trial or 1 for outcome in scoring.outcomes}
        same = scoring.digest == incoming.digest and incoming.trials <= trials
        if same and not is_superseded(scoring, lineage):
            return Imported(named.name, changed=False)
    imports = (run for run in runs.values() if run.start.upstream is None and run not in lineage)
    duplicates = _duplicate_notes((run for run in imports if run.start.arm == incoming.cell.arm), incoming)
    return Imported(named.name, True, notes=(*_attaching_notes(named, lineage, incoming), *duplicates))


def _duplicate_notes(runs: Iterable[Run], incoming: NewOutcomes) -> Iterator[str]:
    for other in runs:
        if not other.contents.attempts and any(
            s.digest == incoming.digest for s in other.scorings_of(incoming.cell)
        ):
            yield f"The run {other.name} holds the same outcomes. If they are one trial, forget that run."


def _attaching_notes(target: Run, lineage: Lineage, incoming: NewOutcomes) -> Iterator[str]:
    if target.is_void:
        yield (
            f"The replay {target.name} had misses, so these outcomes are kept but replace no scoring. If "
            f"they did not come from it, name the run {target.root} for a correction, or give another trial."
        )
        return
    cells = target.contents.attempts
    if cells and not target.contents.scorings and not any(cell.arm for cell in cells):
        yield (
            f"The run {target.name} was recorded with no arm. Its calls now count as {incoming.cell.label}. "
            f"To undo that, use {undo_command(target.name)}."
        )
    yield from leftover_notes(target, incoming)
    tasks = incoming.tasks
    attempts = (attempt for run in lineage for made in run.contents.attempts.values() for attempt in made)
    tagged = {task for task, _ in attempts if task}
    if tagged and not tagged & tasks:
        yield (
            f"No task here is one that the run recorded ({min(tasks)!r} here, {min(tagged)!r} there), so "
            "no cost can be set against an outcome. Check that the calls and the results use the same ids."
        )
    elif tagged and len(tasks - tagged) > len(tasks & tagged):
        yield (
            f"The run recorded only {len(tasks & tagged)} of these {len(tasks)} tasks. If this is the wrong "
            f"file, use {undo_command(target.name)}."
        )


def _new_run_notes(known: Mapping[str, Lineage], incoming: NewOutcomes) -> Iterator[str]:
    scorings = (
        each for lineage in known.values() for run in lineage for each in run.scorings_of(incoming.cell)
    )
    scored = {outcome.task: scoring.run for scoring in scorings for outcome in scoring.outcomes}
    again = [outcome.task for outcome in incoming.outcomes if outcome.task in scored]
    if again and not incoming.trials:
        yield (
            f"{len(again)} of these tasks already had an outcome in {incoming.cell.label}, so this is their "
            "next trial. If it was meant as a correction, forget the new run and use "
            f"`memtoll import --run {scored[again[0]]}`."
        )
    for trial, task in {o.trial: o.task for o in incoming.outcomes if o.task in scored}.items():
        if trial in trial_numbers(known, incoming, task).values():
            yield (
                f"{incoming.cell.label} already has a trial {trial} of tasks such as {task!r}, and these "
                "outcomes replace it. If they are another trial, forget the new run and use "
                "`memtoll import --trial N`."
            )
    unscored = [
        f"{lineage[0].name} ({cell_label(cell.arm or 'no arm', cell.factors)})"
        for lineage in known.values()
        if not any(run.contents.scorings for run in lineage)
        for cell in lineage[0].contents.attempts
        if resembles(cell, incoming.cell)
    ]
    if unscored:
        yield (
            f"These outcomes were not attached to {', '.join(unscored[:5])}. If they are for a recorded run, "
            "forget the new run and use `memtoll import --run RUN` with that run's own arm and factors."
        )
