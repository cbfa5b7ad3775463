"""What the commands of `memtoll study` share: options, loading the study, and wording notices."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from memtoll.analyzer.cli import note
from memtoll.harness.study.kinds.runner import Runner
from memtoll.harness.study.plan.history import store_elsewhere
from memtoll.harness.study.plan.load import Study, load_study
from memtoll.harness.study.plan.schema import AnalysisSettings, Plan
from memtoll.proxy.common.errors import InputError, MemtollError, Notice, as_flag
from memtoll.proxy.common.text import printable
from memtoll.proxy.store import Store

NO_VERDICT = "none, since the plan makes no claim"
_KEYS = {key: key for table in (Plan, AnalysisSettings, Runner) for key in table.__struct_fields__}
_KEYS |= {"attributes": "attributes", "trial_column": "trial_column", "range": "score_range"}
"""Each setting that a plan can hold, and its key there."""

file_argument = click.argument("file", type=click.Path(path_type=Path), default="study.toml", required=False)
"""Passes `file`: the study's file, or its folder."""

split_option = click.option(
    "--split",
    type=click.Choice(["test", "dev"]),
    default="test",
    show_default=True,
    help="The test tasks, or those for tuning.",
)

unused_store_option = click.option("--store", hidden=True, expose_value=False)  # every command takes it


def worded(notice: Notice) -> str:
    """Each setting is spelled as this command's flag, or else as the plan's key. Others are left out."""
    flags = {flag for option in click.get_current_context().command.params for flag in option.opts}
    usable = tuple(name for name in notice.settings if as_flag(name) in flags or name in _KEYS)
    return replace(notice, settings=usable).worded(
        lambda name: as_flag(name) if as_flag(name) in flags else f"`{_KEYS[name]}`"
    )


class StudyCommand(click.Command):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except MemtollError as error:
            error.notice = Notice(worded(error.notice), code=error.notice.code)
            raise


def warn(notice: Notice) -> None:
    note(worded(notice), "Warning")


def say(text: str) -> None:
    click.echo(printable(text))


def load(file: Path, store: Store, *, to_spend: bool = False) -> Study:
    study = load_study(file, store, warn)
    for caution in study.snapshot.cautions:
        note(caution, "Warning")
    if study.output.is_dir() and (other := store_elsewhere(store, study.file, study.output, study.plan.name)):
        found = f"{store.root} has no runs of this study, but {other.root} has."
        if to_spend and not study.snapshot.imported and not _store_was_named():
            raise InputError(f"{found} Give --store: that one to go on, or another to pay for it all again.")
        note(f"{found} To use those, give --store.", "Warning")
    return study


def _store_was_named() -> bool:
    context = click.get_current_context()
    given = context.get_parameter_source("store") == click.core.ParameterSource.COMMANDLINE
    return given or "store" in context.meta or bool(os.environ.get("MEMTOLL_STORE"))
