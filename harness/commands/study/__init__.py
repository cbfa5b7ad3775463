"""`memtoll study`."""

import click

from memtoll.analyzer.cli import CommandTable, LazyGroup, group_store_option

_COMMANDS: CommandTable = {
    name: (f"{__name__}.{module}:{name}", summary)
    for name, module, summary in (
        ("init", "plan", "Write a commented study.toml."),
        ("lock", "plan", "Freeze the plan, or record a change to a frozen one."),
        ("pilot", "run", "Try a few tasks: project the cost, and audit the design."),
        ("run", "run", "Run the study, or what is left of it, and write its report."),
        ("report", "run", "Write the report and the verdict again, and run nothing."),
        ("bundle", "bundle", "Pack the plan, the data, the reports and a receipt for others."),
        ("verify", "bundle", "Check a bundle, and recompute its figures and verdicts offline."),
        ("rescore", "own_work", "Score an own-work study's outputs again, with no new task call."),
        ("review", "own_work", "Show an own-work study's outputs that are worth reading."),
    )
}


@click.group(cls=LazyGroup, lazy=_COMMANDS)
@group_store_option
def command() -> None:
    """Plan, run and verify a whole study, from one file. FILE defaults to ./study.toml."""
