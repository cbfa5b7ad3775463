"""What the commands that print a report share: its form, its length and where it goes."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args

import click
from duckdb import DuckDBPyConnection

from memtoll.analyzer.cli import note
from memtoll.analyzer.render import ReportFormat, render
from memtoll.analyzer.render.brief import compose_brief, render_screen
from memtoll.analyzer.render.markdown import render_markdown
from memtoll.analyzer.report.model import Report
from memtoll.proxy.common.errors import InputError

Command = TypeVar("Command", bound=Callable[..., Any])

_MORE = "Add --full for the whole report."
_SUFFIXES: dict[str, ReportFormat] = {
    ".json": "json",
    ".md": "markdown",
    ".markdown": "markdown",
    ".html": "html",
    ".htm": "html",
}

report_format_option = click.option(
    "--format",
    "form",
    type=click.Choice(get_args(ReportFormat)),
    help="[default: by the suffix of -o, else text]",
)


def length_options(command: Command) -> Command:
    """Passes `brief` and `full`, for `is_brief`."""
    brief = click.option("--brief", is_flag=True, help="Only the answer.  [default: on a terminal]")
    full = click.option("--full", is_flag=True, help="The whole report.  [default: when piped or saved]")
    return brief(full(command))


def format_for(output: Path | None, chosen: ReportFormat | None) -> ReportFormat:
    return chosen or _SUFFIXES.get(output.suffix.lower() if output else "", "text")


def is_brief(brief: bool, full: bool, form: ReportFormat = "text", output: Path | None = None) -> bool:
    if brief and full:
        raise InputError("--brief gives only the answer, and --full the whole report. Give one.")
    if brief and form in ("json", "html"):
        note(f"--brief has no effect on {form.upper()}, which opens with the answer and is always whole.")
        return False
    return brief or (not full and form == "text" and _file(output) is None and sys.stdout.isatty())


def _file(output: Path | None) -> Path | None:
    return None if str(output) == "-" else output


def write_report(
    report: Report,
    form: ReportFormat = "text",
    output: Path | None = None,
    db: DuckDBPyConnection | None = None,
    *,
    brief: bool = False,
    beside: Sequence[str] = (),
) -> None:
    """`db` supplies the transcripts of the HTML page. `beside` shares the screen of a brief report."""
    if not brief:
        text = render(report, form, db)
    elif form == "markdown":
        text = render_markdown(compose_brief(report))
    else:
        text = render_screen(report, _MORE, beside)
    if file := _file(output):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
        note(f"Wrote {file}")
    else:
        encoding = sys.stdout.encoding if form == "text" else "utf-8"
        click.echo(text.encode(encoding, "replace"), nl=False)
