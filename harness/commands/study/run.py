"""`memtoll study pilot`, `run` and `report`."""

from pathlib import Path
from typing import get_args

import click

from memtoll.analyzer.cli import note, store_option
from memtoll.analyzer.commands.printing import is_brief, length_options, write_report
from memtoll.analyzer.render import ReportFormat
from memtoll.analyzer.render.compose import Document
from memtoll.analyzer.render.text import render_text
from memtoll.harness.commands.study.progress import showing_progress
from memtoll.harness.commands.study.shared import (
    NO_VERDICT,
    StudyCommand,
    file_argument,
    load,
    say,
    split_option,
    warn,
)
from memtoll.harness.study.plan.load import Study
from memtoll.harness.study.plan.schema import Split
from memtoll.harness.study.run.coordinator import INTERRUPTED, is_finished, run_study
from memtoll.harness.study.run.describe import describe_run
from memtoll.harness.study.run.pilot import pilot_sections
from memtoll.harness.study.run.schedule import WHOLE, Shard, pilot_run
from memtoll.harness.study.verdict.analysis import NoResults
from memtoll.harness.study.verdict.publish import HTML, JSON, MARKDOWN, VERDICT, Published, publish
from memtoll.proxy.store import Store


@click.command(cls=StudyCommand)
@file_argument
@click.option(
    "--tasks", type=click.IntRange(1), default=5, show_default=True, metavar="N", help="Tasks per cell."
)
@split_option
@store_option
def pilot(file: Path, tasks: int, split: Split, store: Store) -> None:
    """Try a few tasks: project the cost, and audit the design."""
    study = load(file, store, to_spend=True)
    if study.snapshot.imported:
        say("The results exist already, so there is nothing to pilot. `memtoll study run` gives the verdict.")
        return
    _warn_if_exploratory(study, split)
    units = pilot_run(study, split, tasks)
    with showing_progress() as listener:
        summary = run_study(study, store, split, rounds=lambda _: units, stage="pilot", listener=listener)
    if sections := pilot_sections(study, store, split, units):
        click.echo(render_text(Document(f"Pilot of {study.plan.name}", (), tuple(sections))), nl=False)
    summary.require_finished()


@click.command(cls=StudyCommand)
@file_argument
@split_option
@click.option("--shard", default="1/1", metavar="I/N", help="Run part I of N, under its part of the cap.")
@click.option("--dry-run", is_flag=True, help="Print the plan and what is left of it, and run nothing.")
@length_options
@store_option
def run(file: Path, split: Split, shard: str, dry_run: bool, brief: bool, full: bool, store: Store) -> None:
    """Run the study, or what is left of it, and write its report."""
    brief = is_brief(brief, full)
    part, study = Shard.parse(shard), load(file, store, to_spend=not dry_run)
    if dry_run:
        say("\n".join(describe_run(study, store, split, part)))
        return
    _warn_if_exploratory(study, split)
    with showing_progress() as listener:
        summary = run_study(study, store, split, shard=part, listener=listener)
    if summary.halt == INTERRUPTED:  # nobody is waiting for a report
        summary.require_finished()
    if part != WHOLE and not is_finished(study, store, split):
        summary.require_finished()
        say(f"Shard {part} is finished. When all are, and are in one store, run `memtoll study report`.")
        return
    try:
        published = publish(study, store, warn, split)
    except NoResults:
        summary.require_finished()
        raise
    if summary.unfinished:
        note(f"The report so far is {published.html}.")
        summary.require_finished()
    _show(study, published, brief)


@click.command(cls=StudyCommand)
@file_argument
@split_option
@click.option("--format", "form", type=click.Choice(get_args(ReportFormat)), default="text")
@length_options
@store_option
def report(file: Path, split: Split, form: ReportFormat, brief: bool, full: bool, store: Store) -> None:
    """Write the report and the verdict again, and run nothing."""
    brief = is_brief(brief, full, form)
    study = load(file, store)
    _show(study, publish(study, store, warn, split), brief, form)


def _warn_if_exploratory(study: Study, split: Split) -> None:
    if split == "test" and not study.lock_file.exists():
        other = " To try it and still lock it, use --split dev." if "dev" in study.snapshot.tasks else ""
        note(
            "The plan is not locked, and test tasks are about to be asked. The study is marked exploratory, "
            "and once one is scored, no later lock is a pre-registration. `memtoll study lock` comes first."
            + other,
            "Warning",
        )


def _show(study: Study, published: Published, brief: bool, form: ReportFormat = "text") -> None:
    files = {"json": JSON, "markdown": MARKDOWN, "html": HTML}
    where = f"The report is {published.html}, with its Markdown, its JSON and {VERDICT} beside it."
    if brief:
        warned = [f"Warning: {caution}" for caution in study.snapshot.cautions]
        write_report(published.report, form, brief=True, beside=[*warned, where])
    elif form in files:
        click.echo(published.html.with_name(files[form]).read_bytes(), nl=False)
    else:
        write_report(published.report)
        say(f"\nVerdict: {published.verdict.verdict or NO_VERDICT}")
    note(where)
