"""`memtoll power`."""

import json

import click

from memtoll.analyzer.cli import group_store_option
from memtoll.analyzer.document.numbers import counted
from memtoll.analyzer.stats import ALPHA, power, sequential
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.layout import align_columns

_USUAL_GAINS = (0.05, 0.10, 0.20, 0.30)
_USUAL_HARMS = (0.0, 0.05, 0.10)
_MOST_TASKS = 1_000_000
_STOPPING_COLUMNS = {
    "stopping_power": "Power if stopping",
    "expected_spend": "Expected spend",
    "expected_spend_no_gain": "Spend if no gain",
}

PowerRow = dict[str, float | None]


@click.command()
@group_store_option
@click.option("--tasks", type=click.IntRange(1, _MOST_TASKS), metavar="N", help="The tasks that you can run.")
@click.option("--gain", type=float, metavar="FRACTION", help="The gain to detect: 0.10 is 10 points.")
@click.option(
    "--harm",
    type=float,
    metavar="FRACTION",
    help="The share of tasks that pass without memory and fail with it.  [default: 0, 0.05 and 0.10]",
)
@click.option("--power", "target", type=float, metavar="FRACTION", default=0.8, help="[default: 0.8]")
@click.option(
    "--comparisons",
    type=click.IntRange(1, 10_000),
    metavar="N",
    default=1,
    help="The cells to be compared with the baseline, which share the 5% level.  [default: 1]",
)
@click.option(
    "--looks",
    type=click.IntRange(1, sequential.MOST_LOOKS),
    metavar="N",
    help="Also simulate stopping early, with so many looks.",
)
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text", help="[default: text]")
def command(
    tasks: int | None,
    gain: float | None,
    harm: float | None,
    target: float,
    comparisons: int,
    looks: int | None,
    form: str,
) -> None:
    """Say how many tasks it takes to detect a gain, before any money is spent.

    With --gain, the tasks needed. With --tasks, the least gain that they can detect. With both, the power.
    The figures are for one trial of each task, judged by the exact sign test, as in the report.
    """
    _check(gain, harm, target)
    alpha = ALPHA / comparisons
    harms = _USUAL_HARMS if harm is None else (harm,)
    gains = (gain,) if tasks or gain else _USUAL_GAINS
    plans = [_plan(tasks, g, h, alpha, target) for g in gains for h in harms if (g or 0) + 2 * h <= 1]
    if not plans:
        raise InputError(
            f"With --harm {harm:g}, too few tasks are left to rescue. Give a smaller gain or harm."
        )
    if looks:
        plans = [plan | _with_stopping(plan, looks, alpha) for plan in plans]
    if form == "json":
        click.echo(json.dumps(plans, indent=2))
        return
    level = f"a two-sided {100 * alpha:.3g}% level"
    if tasks and gain:
        click.echo(f"The chance that {counted(tasks, 'task')} show the gain, at {level}:\n")
    else:
        sought = f"The least gain that {counted(tasks, 'task')} can detect" if tasks else "The tasks needed"
        click.echo(f"{sought}, with {100 * target:g}% power at {level}:\n")
    click.echo(_table(plans))
    if looks:
        click.echo(
            f"\nWith {counted(looks, 'look')}, the spend is the part of the tasks that an arm runs on "
            "average. These figures are simulated."
        )


def _check(gain: float | None, harm: float | None, target: float) -> None:
    if gain is not None and not 0 < gain <= 1:
        raise InputError(f"--gain {gain:g} is not a fraction above 0. For 10 points, give 0.10.")
    if harm is not None and not 0 <= harm < 0.5:
        raise InputError(f"--harm {harm:g} is not a fraction below one half. For 5% of tasks, give 0.05.")
    if not 0.05 < target < 1:
        raise InputError(f"--power {target:g} is not a fraction between 0.05 and 1. For 80%, give 0.8.")


def _plan(tasks: int | None, gain: float | None, harm: float, alpha: float, target: float) -> PowerRow:
    """Work out whichever of the tasks, the gain and the power is not given."""
    if tasks and gain:
        target = round(power.power(tasks, gain, harm, alpha), 6)
    elif tasks:
        gain = power.detectable_gain(tasks, harm, alpha, target)
    elif gain:
        tasks = power.tasks_needed(gain, harm, alpha, target)
    return {"gain": gain, "harm": harm, "tasks": tasks, "power": target, "alpha": alpha}


def _with_stopping(plan: PowerRow, looks: int, alpha: float) -> PowerRow:
    tasks, gain, harm = int(plan["tasks"] or 0), plan["gain"], plan["harm"] or 0.0
    if not tasks or gain is None or tasks > _MOST_TASKS:
        return dict.fromkeys(_STOPPING_COLUMNS)
    design = sequential.Design(sequential.look_sizes(tasks, looks), tasks, alpha)
    found, spent = sequential.simulate(design, gain, harm)
    idle = sequential.simulate(design, 0.0, harm)[1]
    figures = (round(float(figure), 4) for figure in (found, spent.mean(), idle.mean()))
    return dict(zip(_STOPPING_COLUMNS, figures, strict=True))


def _table(plans: list[PowerRow]) -> str:
    added = [key for key in _STOPPING_COLUMNS if key in plans[0]]
    rows = [["Gain, points", "Tasks harmed", "Tasks", "Power", *(_STOPPING_COLUMNS[key] for key in added)]]
    for plan in plans:
        gain = "none" if plan["gain"] is None else f"{100 * plan['gain']:+.1f}"
        tasks = "too many" if plan["tasks"] is None else f"{plan['tasks']:,}"
        stopping = ("unknown" if plan[key] is None else f"{plan[key]:.0%}" for key in added)
        rows.append([gain, f"{plan['harm']:.1%}", tasks, f"{plan['power']:.1%}", *stopping])
    return "\n".join(
        align_columns(rows, [True] * len(rows[0]), widths=(12, 12, 9, 6, *map(len, rows[0][4:])))
    )
