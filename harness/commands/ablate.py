"""`memtoll ablate`."""

import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import click
import msgspec

from memtoll.analyzer.cli import FILE_PATH, confirmed, note, store_option
from memtoll.analyzer.commands.printing import (
    format_for,
    is_brief,
    length_options,
    report_format_option,
    write_report,
)
from memtoll.analyzer.document.numbers import counted, usd
from memtoll.analyzer.render import ReportFormat
from memtoll.analyzer.results.matchers import MATCHERS
from memtoll.analyzer.stats.sequential import MOST_LOOKS
from memtoll.harness import standin
from memtoll.harness.ablate.plan import DEFAULT_MATCH, CostEstimate, describe_skips, estimate, make_plan
from memtoll.harness.ablate.report.build import ablation_report, is_decided
from memtoll.harness.ablate.run import run_plan, still_to_ask
from memtoll.harness.ablate.scoring import read_expected
from memtoll.harness.ablate.sender import Sender
from memtoll.harness.ablate.source import read_source
from memtoll.harness.ablate.stopping import in_blocks
from memtoll.harness.batch import WORKERS
from memtoll.harness.commands.study.progress import showing_progress
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.common.errors import InputError, MemtollError
from memtoll.proxy.common.text import one_line, printable
from memtoll.proxy.server.config import ProxyConfig
from memtoll.proxy.store import Store
from memtoll.proxy.store.ablations import ablation_store

_STORED = "<stored>"


@click.command("ablate")
@click.argument("run")
@click.option(
    "--expected",
    metavar="[FILE]",
    is_flag=False,
    flag_value=_STORED,
    help="Score against this table of expected answers; with no FILE, against those in the run's outcomes.",
)
@click.option("--match", type=click.Choice(list(MATCHERS)), help="With --expected.  [default: contains]")
@click.option("--judge", metavar="MODEL", help="Have this model compare each pair of answers, blind.")
@click.option("--entries", is_flag=True, help="Also find the entries that rescue or harm tasks.")
@click.option("--placebo", is_flag=True, help="Also ask with other owners' entries in place of the memory.")
@click.option("--sample", type=click.IntRange(1), metavar="N", help="Only so many tasks.  [default: all]")
@click.option(
    "--looks", type=click.IntRange(1, MOST_LOOKS), metavar="N", help="Ask in N blocks, and stop at a verdict."
)
@click.option("--seed", type=int, default=0, metavar="N", show_default=True, help="For the order of tasks.")
@click.option("--max-spend", type=float, metavar="USD", help="Stop once this run's ablations have cost this.")
@click.option("--dry-run", is_flag=True, help="Say what it would cost, and send nothing.")
@click.option("--upstream", metavar="URL", help="The gateway.  [default: where each call went]")
@click.option("--price", metavar="IN,OUT", help="USD per million tokens.  [default: the run's prices]")
@click.option("--prices", type=FILE_PATH, help="Prices by model.")
@click.option("--workers", type=click.IntRange(1, 256), default=WORKERS, metavar="N", help="Calls at once.")
@report_format_option
@length_options
@click.option("-o", "--output", type=FILE_PATH, help="Write the report to this file.")
@store_option
def command(
    store: Store,
    run: str,
    expected: str | None,
    match: str | None,
    looks: int | None,
    max_spend: float | None,
    dry_run: bool,
    upstream: str | None,
    price: str | None,
    prices: Path | None,
    workers: int,
    form: ReportFormat | None,
    brief: bool,
    full: bool,
    output: Path | None,
    **settings: Any,
) -> None:
    """Ask a recorded run's task calls again, with their memory and without, and compare the answers.

    RUN is a run's name, or an arm's. The agent is not needed, and no tool is run. With neither --expected
    nor --judge, it says only how often memory changes the answer.
    """
    if expected is not None and settings["judge"]:
        raise InputError("Answers are scored by --expected or by --judge. Give one.")
    if match and expected is None:
        raise InputError("--match says how to compare with --expected. Give that too.")
    known = None if expected in (None, _STORED) else read_expected(Path(expected or ""))
    source = read_source(store, run, Prices.from_options(price, prices))
    known = source.expected if expected == _STORED else known
    plan = make_plan(source, expected=known, match=match or DEFAULT_MATCH, **settings)
    if looks:
        plan = in_blocks(plan, looks, settings["seed"])
    form = format_for(output, form)
    brief = is_brief(brief, full, form, output)

    with ExitStack() as stack:
        if source.is_stand_in and upstream is None:
            upstream = stack.enter_context(standin.serve())
        config = ProxyConfig(
            ablation_store(store, source.name), upstream, prices=source.prices, max_spend=max_spend
        )
        sender = Sender(config, workers)
        needed = estimate(still_to_ask(plan, sender.offline(), partial(is_decided, plan)), sender)
        if dry_run:
            text = msgspec.json.format(msgspec.json.encode(needed)).decode()
            click.echo(
                text if form == "json" else printable(f"{_describe(needed, looks)}\nNothing was sent.")
            )
            return
        if needed.calls or needed.entry_calls:
            note(_describe(needed, looks))
            if sys.stdin.isatty() and sys.stderr.isatty() and not confirmed("Send them?"):
                raise MemtollError("Nothing was sent.")
        listener = stack.enter_context(showing_progress(unit="calls"))
        sender.progress, sender.notify = listener.progress, listener.notify
        results = run_plan(plan, sender, partial(is_decided, plan))

    if results.pairs and sender.used:
        with ablation_report(plan, sender, results) as (report, db):
            write_report(report, form, output, db, brief=brief)
    failed = ""
    if failures := list(sender.failures.values()):
        failed = f"{counted(len(failures), 'call')} got no answer. {one_line(str(failures[0])).rstrip('.')}."
    if sender.is_finished and failed:
        note(failed, "Warning")
    elif not sender.is_finished:
        raise MemtollError(
            f"{one_line(sender.stopped.text if sender.stopped else failed).rstrip('.')}. "
            "Run the command again to go on; no answer is paid for twice.",
            settings=sender.stopped.settings if sender.stopped else (),
        )


def _describe(needed: CostEstimate, looks: int | None) -> str:
    def calls(number: int, cost: float | None) -> str:
        dollars = "at an unknown price (give --price)" if cost is None else f"for about {usd(cost)}"
        return f"{counted(number, 'more call')}, {dollars}"

    lines = [f"{counted(needed.tasks, 'task')} to compare: {calls(needed.calls, needed.usd)}."]
    if looks and needed.calls:
        lines.append("That is the most, since it may stop early.")
    if needed.entry_calls and not needed.calls:
        lines.append(f"Testing entries takes about {calls(needed.entry_calls, needed.entry_usd)}.")
    elif needed.entry_calls:
        lines.append(
            "Entries are tested only where memory changes the result. If it did in every task still to "
            f"compare, that would be about {calls(needed.entry_calls, needed.entry_usd)}."
        )
    lines += (f"The prompts go to {destination}." for destination in needed.destinations)
    return "\n".join(filter(None, [*lines, describe_skips(needed.skipped)]))
