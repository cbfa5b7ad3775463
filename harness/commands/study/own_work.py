"""`memtoll study rescore` and `memtoll study review`."""

from collections import Counter
from pathlib import Path

import click

from memtoll.analyzer.cli import note, store_option
from memtoll.analyzer.document.numbers import counted
from memtoll.harness.commands.study.progress import showing_progress
from memtoll.harness.commands.study.shared import (
    StudyCommand,
    file_argument,
    load,
    split_option,
    warn,
)
from memtoll.harness.ownwork.kind import OwnWorkKind
from memtoll.harness.ownwork.scoring.review import KINDS, describe_failure, failed_outputs
from memtoll.harness.study.plan.history import read_study_history
from memtoll.harness.study.plan.load import Study
from memtoll.harness.study.plan.schema import Split
from memtoll.harness.study.run.coordinator import run_study
from memtoll.harness.study.run.schedule import Unit
from memtoll.harness.study.verdict.analysis import NoResults
from memtoll.harness.study.verdict.publish import publish
from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.settings import did_you_mean
from memtoll.proxy.common.text import one_line
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import Outcome


def _load(file: Path, store: Store, split: Split) -> tuple[Study, OwnWorkKind, dict[CellKey, list[Outcome]]]:
    """An own-work study that has results, and each cell's newest outcomes."""
    study = load(file, store)
    if not isinstance(study.kind, OwnWorkKind):
        raise InputError(
            f"{study.file} is of the kind {study.plan.kind!r}, whose outputs memtoll does not score. "
            'This command is for kind = "own-work".'
        )
    study.tasks(split)
    history = read_study_history(store, study.plan.name)
    outcomes = {
        cell.key: [episode.outcome for episode in history.scored(cell.identities[split]).values()]
        for cell in study.snapshot.cells
    }
    if not any(outcomes.values()):
        raise NoResults(study.plan.name, split)
    return study, study.kind, outcomes


def _flip(unit: Unit, new: Outcome) -> str:
    words = {None: "missing", 0.0: "fail", 1.0: "pass"}
    before, after = (words.get(it.score) or f"{it.score:g}" for it in (unit.earlier[new.task], new))
    return one_line(f"{unit.cell.label}  {new.task}  trial {unit.trial}  {before} -> {after}")


@click.command(cls=StudyCommand)
@file_argument
@split_option
@store_option
def rescore(file: Path, split: Split, store: Store) -> None:
    """Score every arm's saved outputs again, after a change to [scoring] or to the expected answers.

    No task is asked again; only a judge makes calls. A locked study needs `lock --reason` first.
    """
    study, _, _ = _load(file, store, split)
    with showing_progress(quiet=True) as listener:
        summary = run_study(study, store, split, rescore_only=True, listener=listener)
    if not summary.finished and not summary.unfinished:
        click.echo("Every output is already scored by the scorer as it stands.")
        return
    for unit, outcome in sorted(summary.flipped, key=lambda it: (it[0].cell.label, it[1].task, it[0].trial)):
        click.echo(_flip(unit, outcome))
    click.echo(f"Scored {counted(summary.finished, 'episode')} again: {len(summary.flipped)} flipped.")
    summary.require_finished()
    note(f"The report is now in {publish(study, store, warn, split).html}")


@click.command(cls=StudyCommand)
@file_argument
@split_option
@click.option("--arm", "arms", multiple=True, metavar="ARM", help="Only this arm. May be repeated.")
@click.option(
    "--limit", type=click.IntRange(0), default=20, show_default=True, help="Outputs to show; 0 is all."
)
@store_option
def review(file: Path, split: Split, arms: tuple[str, ...], limit: int, store: Store) -> None:
    """Show failed outputs to read: harmed tasks first, then near misses, then the rest.

    A near miss suggests that the scorer is too strict. An output that several cells gave is shown once.
    """
    study, kind, cells = _load(file, store, split)
    if unknown := set(arms) - set(kind.arms()):
        arm = min(unknown)
        hint = did_you_mean(arm, kind.arms()) or f" Its arms are {', '.join(kind.arms())}."
        raise InputError(f"The study has no arm {arm!r}.{hint}")
    found = failed_outputs(cells, kind.material.splits[split], study.plan.baseline, arms or kind.arms())
    for failure in found[: limit or None]:
        click.echo(f"{describe_failure(failure)}\n")
    counts = Counter(failure.kind for failure in found)
    tally = ", ".join(f"{counts[name]} {name}" for name in KINDS)
    more = f" The first {limit} are shown; --limit 0 shows all." if 0 < limit < len(found) else ""
    click.echo(f"Distinct outputs that did not pass: {tally}.{more}")
