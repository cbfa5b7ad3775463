"""`memtoll study`. Each subcommand imports what it needs when it runs, so that `--help` is quick."""

import importlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from memtoll.analyzer.cli import group_store_option, note, store_option
from memtoll.harness.commands.study.options import file_argument, split_option
from memtoll.proxy.common.errors import InputError, MemtollError
from memtoll.proxy.common.text import one_line, printable

if TYPE_CHECKING:
    from memtoll.harness.study.plan.load import Study
    from memtoll.harness.study.plan.schema import Split
    from memtoll.harness.study.verdict.publish import Published
    from memtoll.proxy.store import Store

_OWN_WORK = {
    "rescore": "Score an own-work study's outputs again, with no new task call.",
    "review": "Show an own-work study's outputs that are worth reading.",
}
_NO_VERDICT = "none, since the plan makes no claim"
_OWN_FILE = click.Path(exists=True, path_type=Path)
_unused_store_option = click.option("--store", hidden=True, expose_value=False)  # every command takes it


class _Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self.commands, *_OWN_WORK]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _OWN_WORK:
            return self.commands.get(cmd_name)
        found: click.Command = getattr(
            importlib.import_module("memtoll.harness.commands.study.own_work"), cmd_name
        )
        return found

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        own = {name: each.get_short_help_str(90) for name, each in self.commands.items()}
        with formatter.section("Commands"):
            formatter.write_dl(list((own | _OWN_WORK).items()))


@click.group(cls=_Group)
@group_store_option
def command() -> None:
    """Plan, run and verify a whole study, from one file. FILE defaults to ./study.toml."""


def _say(text: str) -> None:
    click.echo(printable(text))


def _load(file: Path, store: "Store", *, to_spend: bool = False) -> "Study":
    from memtoll.harness.study.plan.history import store_elsewhere
    from memtoll.harness.study.plan.load import load_study

    study = load_study(file)
    for caution in study.snapshot.cautions:
        note(f"Warning: {caution}")
    if study.output.is_dir() and (other := store_elsewhere(store, study.file, study.plan.name)):
        found = f"{store.root} has no runs of this study, but {other.root} has."
        if to_spend and not study.snapshot.imported and not _store_was_named():
            raise InputError(f"{found} Give --store: that one to go on, or another to pay for it all again.")
        note(f"Warning: {found} To use those, give --store.")
    return study


def _store_was_named() -> bool:
    context = click.get_current_context()
    given = context.get_parameter_source("store") == click.core.ParameterSource.COMMANDLINE
    return given or "store" in context.meta or bool(os.environ.get("MEMTOLL_STORE"))


def _show(published: "Published", form: str = "text") -> None:
    from memtoll.analyzer.render import render
    from memtoll.harness.study.verdict import publish

    files = {"json": publish.JSON, "markdown": publish.MARKDOWN, "html": publish.HTML}
    if form in files:
        click.echo((published.folder / files[form]).read_bytes(), nl=False)
    else:
        click.echo(render(published.report), nl=False)
        _say(f"\nVerdict: {published.verdict.verdict or _NO_VERDICT}")
    note(f"The report is {published.html}, with its Markdown, its JSON and {publish.VERDICT} beside it.")


@command.command()
@click.argument("folder", metavar="[DIR]", type=click.Path(file_okay=False, path_type=Path), default=".")
@click.option(
    "--template", default="starter", metavar="NAME", help="starter, evomembench, results or own-work."
)
@click.option("--model", metavar="NAME", help="The model under test.")
@click.option("--upstream", metavar="URL", help="evomembench, own-work: the gateway's base URL.")
@click.option(
    "--checkout", type=click.Path(path_type=Path), metavar="DIR", help="evomembench: your clone of it."
)
@click.option("--python", metavar="PATH", help="evomembench: the interpreter that has its dependencies.")
@click.option("--language", metavar="CODE", help="own-work: the invented world's language, en or ja.")
@click.option("--size", type=click.IntRange(1), metavar="N", help="own-work: the records in its history.")
@click.option("--seed", type=int, metavar="N", help="own-work: the seed that it is generated from.")
@click.option("--history", type=_OWN_FILE, help="own-work: your own past work, in place of that world.")
@click.option("--tasks", type=_OWN_FILE, help="own-work: your own test tasks.")
@click.option("--dev", type=_OWN_FILE, help="own-work: your own tuning tasks.")
@_unused_store_option
def init(folder: Path, template: str, **given: Any) -> None:
    """Write a commented study.toml. It never overwrites a file."""
    from memtoll.harness.study.plan.kind import TemplateOptions
    from memtoll.harness.study.plan.load import FILE_NAME, init_study

    for name in ("history", "tasks", "dev"):
        given[name] = given[name] and os.path.relpath(given[name].resolve(), folder.resolve())
    options = TemplateOptions(name=folder.resolve().name or "study", folder=folder, **given)
    for path in init_study(folder, template, options):
        _say(str(path))
    note(f"Read and edit {folder / FILE_NAME}. Then, in its folder: `memtoll study lock`, `pilot` and `run`.")


@command.command()
@file_argument
@click.option("--reason", metavar="TEXT", help="Why the plan changed. It is shown as a deviation.")
@store_option
def lock(file: Path, reason: str | None, store: "Store") -> None:
    """Freeze the plan, or record a change to a frozen one."""
    from memtoll.harness.study.plan.lock import lock_study
    from memtoll.harness.study.run.describe import describe_lock

    study = _load(file, store)
    for line in describe_lock(study, lock_study(study, store, reason)):
        _say(line)


@command.command()
@file_argument
@click.option(
    "--tasks", type=click.IntRange(1), default=5, show_default=True, metavar="N", help="Tasks per cell."
)
@split_option
@store_option
def pilot(file: Path, tasks: int, split: "Split", store: "Store") -> None:
    """Try a few tasks: project the cost, and audit the design."""
    from memtoll.analyzer.render.compose import Document
    from memtoll.analyzer.render.text import render_text
    from memtoll.harness.study.run.coordinator import run_units
    from memtoll.harness.study.run.pilot import pilot_sections
    from memtoll.harness.study.run.schedule import pilot_run

    study = _load(file, store, to_spend=True)
    if study.snapshot.imported:
        _say(
            "The results exist already, so there is nothing to pilot. `memtoll study run` gives the verdict."
        )
        return
    _warn_if_exploratory(study, split)
    units = pilot_run(study, split, tasks)
    summary = run_units(study, store, units, split, "pilot")
    if sections := pilot_sections(study, store, split, units):
        click.echo(render_text(Document(f"Pilot of {study.plan.name}", (), tuple(sections))), nl=False)
    summary.require_finished()


def _warn_if_exploratory(study: "Study", split: "Split") -> None:
    if split == "test" and not study.lock_file.exists():
        note("The plan is not locked, so the study is marked exploratory. `memtoll study lock` freezes it.")


@command.command()
@file_argument
@split_option
@click.option("--shard", default="1/1", metavar="I/N", help="Run part I of N, under its part of the cap.")
@click.option("--dry-run", is_flag=True, help="Print the plan and what is left of it, and run nothing.")
@store_option
def run(file: Path, split: "Split", shard: str, dry_run: bool, store: "Store") -> None:
    """Run the study, or what is left of it, and write its report."""
    from memtoll.harness.study.run.coordinator import INTERRUPTED, is_finished, run_study
    from memtoll.harness.study.run.describe import describe_run
    from memtoll.harness.study.run.schedule import WHOLE, Shard
    from memtoll.harness.study.verdict.analysis import NoResults
    from memtoll.harness.study.verdict.publish import publish

    part, study = Shard.parse(shard), _load(file, store, to_spend=not dry_run)
    if dry_run:
        _say("\n".join(describe_run(study, store, split, part)))
        return
    _warn_if_exploratory(study, split)
    summary = run_study(study, store, split, shard=part)
    if summary.halt_reason == INTERRUPTED:  # nobody is waiting for a report
        summary.require_finished()
    if part != WHOLE and not is_finished(study, store, split):
        summary.require_finished()
        _say(f"Shard {part} is finished. When all are, and are in one store, run `memtoll study report`.")
        return
    try:
        published = publish(study, store, split)
    except NoResults:
        summary.require_finished()
        raise
    if summary.unfinished:
        note(f"The report so far is {published.html}.")
        summary.require_finished()
    _show(published)


@command.command()
@file_argument
@split_option
@click.option("--format", "form", type=click.Choice(["text", "json", "markdown", "html"]), default="text")
@store_option
def report(file: Path, split: "Split", form: str, store: "Store") -> None:
    """Write the report and the verdict again, and run nothing."""
    from memtoll.harness.study.verdict.publish import publish

    _show(publish(_load(file, store), store, split), form)


@command.command()
@file_argument
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), required=True, metavar="DIR", help="A new folder."
)
@click.option(
    "--no-bodies", is_flag=True, help="Leave out prompts and responses. Every figure still verifies."
)
@store_option
def bundle(file: Path, output: Path, no_bodies: bool, store: "Store") -> None:
    """Pack the plan, the data, the reports and a receipt for others."""
    from memtoll.harness.study.bundle.write import write_bundle

    study = _load(file, store)
    verdict = write_bundle(study, store, output, bodies=not no_bodies).verdict
    if verdict.unfinished:
        note("Warning: the study is unfinished, and its bundle says so.")
    if not no_bodies and not study.snapshot.imported:
        note("The bundle holds every prompt and response. --no-bodies leaves them out.")
    _say(f"Wrote {output}. Verdict: {verdict.verdict or 'none'}. `memtoll study verify` checks it.")


@command.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@_unused_store_option
def verify(folder: Path) -> None:
    """Check a bundle, and recompute its figures and verdicts offline."""
    from memtoll.harness.study.bundle.verify import verify_bundle

    result = verify_bundle(folder)
    for problem in result.problems:
        click.echo(f"DIFFERS  {one_line(problem)}")
    if result.problems or not result.analysed:
        raise MemtollError(f"{folder} does not verify. Do not rely on its figures.")
    verdict = result.analysed.verdict
    source = "its rows, which agree with its tape" if result.against_tape else "its rows; it has no tape"
    _say(f"Verified: the sums hold, and the figures and verdicts follow from {source}.")
    for limit in result.limits:
        _say(f"Note: {limit}")
    for remark in result.analysed.report.notes:
        click.echo(f"Note: {one_line(remark)}")
    if result.analysed.report.stand_in:
        _say("Note: The answers came from a stand-in, not from a language model.")
    for claim in verdict.claims:
        click.echo(f"{claim.status:<15} {one_line(claim.statement)}")
    _say(f"Verdict: {verdict.verdict or _NO_VERDICT}")
