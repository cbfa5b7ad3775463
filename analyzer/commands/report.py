"""`memtoll report`."""

import math
from pathlib import Path
from typing import Any, get_args

import click

from memtoll.analyzer.cli import FILE_PATH, note, runs_option, store_option
from memtoll.analyzer.commands.printing import (
    format_for,
    is_brief,
    length_options,
    report_format_option,
    write_report,
)
from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.render import ReportFormat
from memtoll.analyzer.report.build import build_report
from memtoll.analyzer.report.data.attributes import read_side_table
from memtoll.analyzer.report.gates import over_cost_ratio, under_success
from memtoll.analyzer.report.model import Report
from memtoll.analyzer.report.options import IntervalMethod, ReportOptions
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.common.cell import parse_factors
from memtoll.proxy.common.errors import MemtollError
from memtoll.proxy.store import Store


def _as_range(context: click.Context, parameter: click.Parameter, text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        raise click.BadParameter(f"{text!r} is not LOW,HIGH. Write it as in 0,10.") from None
    return low, high


def _as_trials(context: click.Context, parameter: click.Parameter, text: str | None) -> tuple[int, ...]:
    parts = text.replace(",", " ").split() if text else []
    if not all(part.isdecimal() and 0 < int(part) < 2**31 for part in parts):
        raise click.BadParameter(f"{text!r} is not a list of trials. Write it as in 1 or 1,2.")
    return tuple(sorted(set(map(int, parts))))


def _as_ratio(context: click.Context, parameter: click.Parameter, ratio: float | None) -> float | None:
    if ratio is not None and not 0 < ratio < math.inf:
        raise click.BadParameter(f"{ratio:g} is not a ratio above 0. For half as much again, give 1.5.")
    return ratio


def _as_rate(context: click.Context, parameter: click.Parameter, rate: float | None) -> float | None:
    if rate is not None and not 0 <= rate <= 1:
        raise click.BadParameter(f"{rate:g} is not a rate from 0 to 1. For 80%, give 0.8.")
    return rate


def _as_factors(
    context: click.Context, parameter: click.Parameter, settings: tuple[str, ...]
) -> dict[str, tuple[str, ...]]:
    pairs = [pair for setting in settings for pair in parse_factors([setting]).items()]
    return {name: tuple(value for other, value in pairs if other == name) for name, _ in pairs}


@click.command()
@store_option
@click.option("--baseline", metavar="ARM", help="The arm to compare the others with; any arm will do.")
@click.option(
    "--arm", "arms", metavar="ARM", multiple=True, help="Only this arm and the baseline. Repeatable."
)
@click.option(
    "--factor",
    "factors",
    metavar="K=V",
    multiple=True,
    callback=_as_factors,
    help="Only this value of a factor. Repeatable.",
)
@runs_option
@click.option("--metric", metavar="NAME", help="Compare another column, such as progress.")
@click.option(
    "--range",
    "score_range",
    metavar="LOW,HIGH",
    default="0,1",
    show_default=True,
    callback=_as_range,
    help="The least and greatest possible scores.",
)
@click.option(
    "--pass-mark", type=float, metavar="SCORE", help="The worst score that passes.  [default: the best]"
)
@click.option(
    "--lower-is-better/--higher-is-better",
    default=None,
    help="Which way the score runs. Lower is better for an error rate.  [default: higher]",
)
@click.option(
    "--by", metavar="ATTRIBUTE", multiple=True, help="Split each gain by a task attribute. Repeatable."
)
@click.option("--attributes", type=FILE_PATH, multiple=True, help="A table of task attributes. Repeatable.")
@click.option(
    "--attributes-key", metavar="COLUMN", help="Its column of task ids, or of an attribute to join on."
)
@click.option(
    "--tier-trials",
    metavar="N[,N]",
    callback=_as_trials,
    help="Hold out these trials, and split by how hard the baseline found each task in them.",
)
@click.option(
    "--cluster",
    metavar="ATTRIBUTE",
    help="Treat the tasks that share this attribute as one unit.  [default: owner, if there are six or more; "
    "else task]",
)
@click.option("--errors-fail", is_flag=True, help="Count an episode with an error and no score as a failure.")
@click.option(
    "--interval",
    type=click.Choice(get_args(IntervalMethod)),
    default="default",
    help="`bootstrap` gives gains the percentile intervals that papers often use.",
)
@click.option("--seed", type=int, metavar="N", default=0, show_default=True, help="For the bootstrap.")
@click.option(
    "--margin", type=float, metavar="GAIN", help="Call a gain within this `equivalent`, as in 0.05."
)
@click.option("--price", metavar="IN,OUT", help="USD per million tokens, for every model.")
@click.option("--prices", type=FILE_PATH, help="A table of prices by model.")
@click.option("--uses", type=int, metavar="N", help="Spread the cost of making a memory over N tasks.")
@click.option("--per-task", is_flag=True, help="Also give each task's cost by purpose.")
@report_format_option
@length_options
@click.option("-o", "--output", type=FILE_PATH, help="Write the report to this file.")
@click.option(
    "--charts", type=click.Path(file_okay=False, path_type=Path), help="Also write SVG charts here."
)
@click.option("--strict", is_flag=True, help="Exit with 1 if the audit has a serious finding.")
@click.option(
    "--fail-on",
    type=click.Choice(["harms", "inconclusive", "equivalent", "helps"]),
    multiple=True,
    help="Exit with 1 if any comparison has this verdict, or if there is none to judge. Repeatable.",
)
@click.option(
    "--max-cost-ratio",
    type=float,
    metavar="X",
    callback=_as_ratio,
    help="Exit with 1 if an arm costs over X times the baseline, building included, or if that is unknown.",
)
@click.option(
    "--min-success",
    type=float,
    metavar="RATE",
    callback=_as_rate,
    help="Exit with 1 if an arm other than the baseline scores under RATE, as in 0.8, or if that is unknown.",
)
def command(
    store: Store,
    runs: tuple[str, ...],
    attributes: tuple[Path, ...],
    attributes_key: str | None,
    price: str | None,
    prices: Path | None,
    form: ReportFormat | None,
    brief: bool,
    full: bool,
    output: Path | None,
    charts: Path | None,
    strict: bool,
    fail_on: tuple[str, ...],
    max_cost_ratio: float | None,
    min_success: float | None,
    **settings: Any,
) -> None:
    """Say which memory to use, what it costs, and whether the result can be trusted.

    Each cell is compared with the baseline at the same factor values, task by task. Without --baseline, an
    arm with a name such as none, baseline or control is taken, or else the only arm without memory.
    """
    side_tables = tuple(read_side_table(path, attributes_key) for path in attributes)
    options = ReportOptions(side_tables=side_tables, **settings)
    if side_tables and not (options.by or options.cluster):
        note("--attributes has no effect without --by or --cluster, which name a column to use.")
    own_prices = Prices.from_options(price, prices) if price is not None or prices else None
    form = format_for(output, form)
    brief = is_brief(brief, full, form, output)

    with connect(store, runs or None, own_prices) as db:
        report = build_report(db, options)
        _note_unused(report, options, own_prices)
        write_report(report, form, output, db, brief=brief)
    if charts:
        from memtoll.analyzer.render.html import save_charts  # slow to load

        for path in save_charts(report, charts):
            note(f"Wrote {path}")
    _enforce(report, strict, fail_on, max_cost_ratio, min_success)


def _note_unused(report: Report, options: ReportOptions, prices: Prices | None) -> None:
    if options.uses and not (report.builds or any(each.upfront_usd for each in report.writing)):
        note("--uses has no effect, as no memory was built, or written at a known cost, before its tasks.")
    if options.seed and options.interval != "bootstrap":
        note("--seed has no effect without --interval bootstrap.")
    if prices and all(price.source not in ("flag", "file") for price in report.prices):
        note("The prices that you gave have no effect, as they fit no model or service in this report.")


def _enforce(
    report: Report,
    strict: bool,
    fail_on: tuple[str, ...],
    max_cost_ratio: float | None,
    min_success: float | None,
) -> None:
    """Raise if a gate fails. `fail_on` also fails when there is no comparison to check."""
    reasons = []
    serious = dict.fromkeys(finding.code for finding in report.findings if finding.severity == "serious")
    if strict and serious:
        reasons.append(f"--strict: the audit found {', '.join(serious)}.")
    for verdict in dict.fromkeys(fail_on):
        if cells := [comparison.label for comparison in report.comparisons if comparison.verdict == verdict]:
            reasons.append(f"--fail-on {verdict}: that is the verdict on {', '.join(cells)}.")
    if fail_on and not any(comparison.tasks for comparison in report.comparisons):
        reasons.append("--fail-on: nothing was compared, so there is no verdict to check.")
    if max_cost_ratio is not None and (over := "; ".join(over_cost_ratio(report, max_cost_ratio))):
        reasons.append(f"--max-cost-ratio {max_cost_ratio:g}: {over}.")
    if min_success is not None and (under := "; ".join(under_success(report, min_success))):
        reasons.append(f"--min-success {min_success:g}: {under}.")
    if reasons:
        raise MemtollError(f"{' '.join(reasons)} The whole report has the details.")
