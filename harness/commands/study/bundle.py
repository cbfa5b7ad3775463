"""`memtoll study bundle` and `verify`."""

from itertools import islice
from pathlib import Path

import click

from memtoll.analyzer.cli import note, store_option
from memtoll.analyzer.document.numbers import points, points_range
from memtoll.analyzer.render.sections.stopping import saved_sentence, stop_sentence
from memtoll.analyzer.report.model import Report
from memtoll.harness.commands.study.shared import (
    NO_VERDICT,
    StudyCommand,
    file_argument,
    load,
    say,
    unused_store_option,
    warn,
)
from memtoll.harness.study.bundle.differences import corrections
from memtoll.harness.study.bundle.verify import verify_bundle
from memtoll.harness.study.bundle.write import write_bundle
from memtoll.harness.study.verdict.analysis import Analysed
from memtoll.proxy.common.errors import MemtollError
from memtoll.proxy.common.text import one_line
from memtoll.proxy.store import Store

_MOST_CORRECTIONS = 12


@click.command(cls=StudyCommand)
@file_argument
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), required=True, metavar="DIR", help="A new folder."
)
@click.option(
    "--no-bodies", is_flag=True, help="Leave out prompts and responses. Every figure still verifies."
)
@store_option
def bundle(file: Path, output: Path, no_bodies: bool, store: Store) -> None:
    """Pack the plan, the data, the reports and a receipt for others."""
    study = load(file, store)
    verdict = write_bundle(study, store, output, warn, bodies=not no_bodies).verdict
    if verdict.unfinished:
        note("the study is unfinished, and its bundle says so.", "Warning")
    if not no_bodies and not study.snapshot.imported:
        note("The bundle holds every prompt and response. --no-bodies leaves them out.")
    say(f"Wrote {output}. Verdict: {verdict.verdict or 'none'}. `memtoll study verify` checks it.")


def _show_corrections(made: Analysed, today: Analysed) -> None:
    say(
        "Note: memtoll's methods have been corrected since this bundle was made, and today's give another "
        f"answer. By them the verdict is {today.verdict.verdict or 'none'}:"
    )
    for claim in today.verdict.claims:
        click.echo(one_line(f"  today {claim.status}: {claim.statement}. {claim.remark}").rstrip())
    for change in islice(corrections(made.as_json(), today.as_json()), _MOST_CORRECTIONS):
        click.echo(f"  {one_line(change)}")
    say("By the methods that made it:")


def _show_stops(report: Report) -> None:
    for c in report.comparisons:
        if c.stop:
            spread = f" (valid interval {points_range(c.interval)})" if c.interval and c.stop.look else ""
            say(one_line(f"{c.label}: {points(c.gain)} points{spread}. {stop_sentence(report, c)}"))
    if report.stopping:
        say(saved_sentence(report.stopping))


@click.command(cls=StudyCommand)
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@unused_store_option
def verify(folder: Path) -> None:
    """Check a bundle, and recompute its figures and verdicts offline."""
    result = verify_bundle(folder)
    for problem in result.problems:
        click.echo(f"DIFFERS  {one_line(problem)}")
    if result.problems or not result.analysed:
        raise MemtollError(f"{folder} does not verify. Do not rely on its figures.")
    verdict = result.analysed.verdict
    source = "its rows, which agree with its tape" if result.against_tape else "its rows; it has no tape"
    say(f"Verified: the sums hold, and the figures and verdicts follow from {source}.")
    for limit in result.limits:
        say(f"Note: {limit}")
    for remark in result.analysed.report.notes:
        click.echo(f"Note: {one_line(remark)}")
    if result.analysed.report.stand_in:
        say("Note: The answers came from a stand-in, not from a language model.")
    if result.today:
        _show_corrections(result.analysed, result.today)
    _show_stops(result.analysed.report)
    for claim in verdict.claims:
        click.echo(f"{claim.status:<15} {one_line(claim.statement)}")
    say(f"Verdict: {verdict.verdict or NO_VERDICT}")
