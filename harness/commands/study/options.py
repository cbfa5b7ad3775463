"""What the commands of `memtoll study` share."""

from pathlib import Path

import click

file_argument = click.argument("file", type=click.Path(path_type=Path), default="study.toml", required=False)
"""Passes `file`: the study's file, or its folder."""

split_option = click.option(
    "--split",
    type=click.Choice(["test", "dev"]),
    default="test",
    show_default=True,
    help="The test tasks, or those for tuning.",
)
