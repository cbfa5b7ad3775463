"""`memtoll study init` and `lock`."""

import os
import shlex
from pathlib import Path
from typing import Any

import click

from memtoll.analyzer.cli import note, store_option
from memtoll.harness.commands.study.shared import (
    StudyCommand,
    file_argument,
    load,
    say,
    unused_store_option,
)
from memtoll.harness.study.plan.kind import TemplateOptions
from memtoll.harness.study.plan.load import FILE_NAME, init_study
from memtoll.harness.study.plan.lock import lock_study
from memtoll.harness.study.run.describe import describe_lock
from memtoll.proxy.store import Store

_OWN_FILE = click.Path(exists=True, path_type=Path)


@click.command(cls=StudyCommand)
@click.argument("folder", metavar="[DIR]", type=click.Path(file_okay=False, path_type=Path), default=".")
@click.option(
    "--template",
    default="starter",
    metavar="NAME",
    help="starter, evomembench, evomembench-tool, evomembench-know, results, own-work, locomo or "
    "longmemeval.",
)
@click.option("--model", metavar="NAME", help="The model under test.")
@click.option("--upstream", metavar="URL", help="The gateway's base URL. Not for starter or results.")
@click.option(
    "--checkout", type=click.Path(path_type=Path), metavar="DIR", help="evomembench*: your clone of it."
)
@click.option("--python", metavar="PATH", help="evomembench*: the interpreter that has its dependencies.")
@click.option("--language", metavar="CODE", help="own-work: the invented world's language, en or ja.")
@click.option("--size", type=click.IntRange(1), metavar="N", help="own-work: the records in its history.")
@click.option("--seed", type=int, metavar="N", help="The seed of that world, or of a sample.")
@click.option("--history", type=_OWN_FILE, help="own-work: your own past work, in place of that world.")
@click.option("--tasks", type=_OWN_FILE, help="own-work: your own test tasks.")
@click.option("--dev", type=_OWN_FILE, help="own-work: your own tuning tasks.")
@click.option(
    "--data",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="locomo, longmemeval, evomembench-know: the benchmark's file, as published.",
)
@click.option(
    "--sample", type=click.IntRange(1), metavar="N", help="locomo, longmemeval: ask only this many questions."
)
@unused_store_option
def init(folder: Path, template: str, **given: Any) -> None:
    """Write a commented study.toml. It never overwrites a file."""
    for name in ("history", "tasks", "dev", "data"):
        given[name] = given[name] and os.path.relpath(given[name].resolve(), folder.resolve())
    options = TemplateOptions(name=folder.resolve().name or "study", folder=folder, **given)
    for path in init_study(folder, template, options):
        say(str(path))
    steps = ("lock", "run") if template == "results" else ("lock", "pilot", "run")
    where = [] if folder == Path() else [str(folder)]
    commands = ", ".join(f"`{shlex.join(['memtoll', 'study', step, *where])}`" for step in steps)
    note(f"Read and edit {folder / FILE_NAME}. Then, from here and in this order: {commands}.")


@click.command(cls=StudyCommand)
@file_argument
@click.option("--reason", metavar="TEXT", help="Why the plan changed. It is shown as a deviation.")
@store_option
def lock(file: Path, reason: str | None, store: Store) -> None:
    """Freeze the plan, or record a change to a frozen one."""
    study = load(file, store)
    for line in describe_lock(study, lock_study(study, store, reason)):
        say(line)
