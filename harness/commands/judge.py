"""`memtoll judge`."""

import json
import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import click

from memtoll.analyzer.cli import FILE_PATH, note, runs_option, store_option
from memtoll.analyzer.db import answers as stored
from memtoll.analyzer.db.answers import METRIC_PREFIX, Answer
from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.document.numbers import count, counted, series, usd
from memtoll.analyzer.report.data.pairing import select
from memtoll.analyzer.report.options import ReportOptions
from memtoll.harness.batch import WORKERS
from memtoll.harness.commands.study.progress import showing_progress
from memtoll.harness.judging.flips import describe_flip, flip_row, flipped, tally
from memtoll.harness.judging.rejudge import Judge, Undecided, rejudge, work_left
from memtoll.harness.judging.sample import MARKS_RUN, answers_to_mark, draw_sample
from memtoll.harness.judging.sheet import read_marks, write_sheet
from memtoll.harness.ownwork.agents.gateway import Model
from memtoll.harness.ownwork.prompts import load_prompts
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.common.errors import InputError, MemtollError
from memtoll.proxy.common.layout import align_columns
from memtoll.proxy.common.text import one_line
from memtoll.proxy.server.config import ProxyConfig
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import Verdicts
from memtoll.proxy.store.runs import read_run
from memtoll.proxy.store.writer import add_to_run

_FLIPS_SHOWN = 10


@click.command("judge")
@click.option("--model", metavar="MODEL", help="Score every stored answer again with this judge.")
@click.option("--upstream", metavar="URL", help="The gateway. Its key is read from OPENAI_API_KEY.")
@click.option("--prompt", type=FILE_PATH, help="Your own prompt for the judge.")
@click.option("--temperature", type=click.FloatRange(0, 2), metavar="T", help="[default: the model's]")
@click.option("--max-spend", type=float, metavar="USD", help="Stop once this judge has cost this in all.")
@click.option("--price", metavar="IN,OUT", help="USD per million tokens.")
@click.option("--prices", type=FILE_PATH, help="Prices by model.")
@click.option("--workers", type=click.IntRange(1, 256), default=WORKERS, metavar="N", help="Calls at once.")
@click.option("--dry-run", is_flag=True, help="Say what it would cost, and send nothing.")
@click.option(
    "--format", "form", type=click.Choice(["text", "json"]), default="text", help="json has every flip."
)
@click.option("--sheet", type=FILE_PATH, help="Write a blind sample to mark, as .xlsx or .csv.")
@click.option(
    "--sample",
    type=click.IntRange(15),
    default=100,
    metavar="N",
    show_default=True,
    help="The sheet's tasks for each comparison.",
)
@click.option("--seed", type=int, default=0, metavar="N", show_default=True, help="For the sample.")
@click.option("--baseline", metavar="ARM", help="The arm that the sample compares the others with.")
@click.option("--marks", type=FILE_PATH, help="Read back a sheet that you have marked.")
@click.option(
    "--arm", "arms", metavar="ARM", multiple=True, help="Only this arm and the baseline. Repeatable."
)
@runs_option
@store_option
def command(
    store: Store,
    runs: tuple[str, ...],
    model: str | None,
    upstream: str | None,
    prompt: Path | None,
    temperature: float | None,
    max_spend: float | None,
    price: str | None,
    prices: Path | None,
    workers: int,
    dry_run: bool,
    form: str,
    sheet: Path | None,
    sample: int,
    seed: int,
    baseline: str | None,
    marks: Path | None,
    arms: tuple[str, ...],
) -> None:
    """Check the judge: score every arm's answers again, or mark a blind sample yourself.

    The stored scores stay as they are. `memtoll report` shows the new gains beside them.

    \b
      memtoll judge --model MODEL --upstream URL --max-spend 2
      memtoll judge --sheet sample.xlsx
      memtoll judge --marks sample.xlsx
    """
    if sum(map(bool, (model, sheet, marks))) != 1:
        raise InputError("Give one of --model to score the answers again, --sheet or --marks.")
    if dry_run and not model:
        raise InputError("--dry-run goes with --model. A sheet and its marks cost nothing.")
    with connect(store) as db:
        judges = stored.judges(db)
        verdicts = {name: stored.load_verdicts(db, name) for name in (None, *judges)}
    with connect(store, runs or None) as db:
        selection = select(db, ReportOptions(baseline=baseline, arms=arms))
        answers = [answer for answer in stored.load_answers(db) if answer.cell in selection.cells]
    if not answers:
        raise InputError(
            "No outcome holds an expected and a given answer. Import files that have them, naming the "
            "columns with --expected-column and --answer-column if need be, or run a study of your own work."
        )
    answered = {answer.cell for answer in answers}
    if lacking := [cell.label for cell in selection.cells if cell not in answered]:
        note(f"Left out, as no expected and given answers are stored: {series(lacking)}.", "Warning")

    if model:
        parameters = {} if temperature is None else {"temperature": temperature}
        judge = Judge(Model(model, parameters), load_prompts({"judge": prompt} if prompt else {})["judge"])
        config = ProxyConfig(store, upstream, prices=Prices.from_options(price, prices), max_spend=max_spend)
        _judge(
            judge, _continued(config, judge), answers, verdicts.get(judge.name, {}), workers, dry_run, form
        )
    elif marks:
        _read_back(store, marks, answers)
    elif sheet:
        name = judges[-1] if judges else None
        drawn = (
            draw_sample(
                answers,
                selection.cells[base],
                selection.cells[arm],
                size=sample,
                seed=seed,
                judge=name,
                verdicts=verdicts[name],
            )
            for base, arm in selection.pairs
        )
        if not (samples := list(filter(None, drawn))):
            raise InputError(
                "A sample needs tasks that an arm and a baseline both answered, with a score for each.",
                settings=("baseline",),
            )
        rows = answers_to_mark(answers, samples, seed)
        write_sheet(sheet, rows, verdicts[None])
        for each in samples:
            add_to_run(store, each)
        note(
            f"Wrote {sheet}: {counted(len(rows), 'answer')}, to check {name or 'the stored scores'}. From "
            "the top down, write yes or no under 'correct'. Then read it back with --marks."
        )


def _continued(config: ProxyConfig, judge: Judge) -> ProxyConfig:
    """With the gateway and the prices that this judge had at first, where none are given."""
    run = read_run(config.store, judge.run)
    return replace(
        config,
        upstream=config.upstream or (run and run.start.upstream) or os.environ.get("OPENAI_BASE_URL") or None,
        prices=config.prices if config.prices.dumps() or not run else Prices.loads(run.start.prices),
    )


def _judge(
    judge: Judge,
    config: ProxyConfig,
    answers: Sequence[Answer],
    verdicts: Mapping[str, bool],
    workers: int,
    dry_run: bool,
    form: str,
) -> None:
    work = work_left(judge, answers, verdicts)
    if dry_run:
        _estimate(judge, config, work, len(answers), form)
        return
    if not (work.prompts or work.empty):
        _show(judge, answers, verdicts, form)
        return
    if config.upstream is None:
        raise InputError("The judge needs a gateway. Give its base URL.", settings=("upstream",))
    with showing_progress(unit="answers") as listener:
        batch = rejudge(
            judge, work, config, workers=workers, progress=listener.progress, notify=listener.notify
        )
    with connect(config.store) as db:
        _show(judge, answers, stored.load_verdicts(db, judge.name), form)
    is_partial = any(totals.unknown_cost for totals in batch.summary.purposes.values())
    cost = "has an unknown cost" if is_partial else f"has cost {usd(batch.spent_usd)} in all"
    note(f"This judge {cost}. Its calls are in the run {judge.run}, and count in no arm.")
    if left := len(work.prompts) - len(batch.results):
        reason = batch.stopped.text if batch.stopped else str(next(iter(batch.failures.values())))
        raise MemtollError(
            f"No verdict yet on {counted(left, 'distinct answer')}: missing, and not wrong. "
            f"{one_line(reason)} Run the command again to go on; no verdict is paid for twice.",
            settings=batch.stopped.settings if batch.stopped else (),
        )


def _estimate(judge: Judge, config: ProxyConfig, work: Undecided, answers: int, form: str) -> None:
    usages, price = work.usages(), config.prices.find(judge.model.name, upstream=config.upstream)
    tokens = sum(usage.input_tokens for usage in usages)
    cost = sum(map(price.cost, usages)) if price else None
    if form == "json":
        click.echo(
            json.dumps({"answers": answers, "calls": len(usages), "input_tokens": tokens, "usd": cost})
        )
        return
    click.echo(
        f"{counted(answers, 'answer')} need {counted(len(usages), 'more call')}, with about {count(tokens)} "
        "input tokens. Nothing was sent."
    )
    if cost is None:
        click.echo("The model has no known price. Give one with --price.")
    else:
        click.echo(f"That is about {usd(cost)}, or more if the model reasons before it answers.")


def _show(judge: Judge, answers: Sequence[Answer], verdicts: Mapping[str, bool], form: str) -> None:
    cells, flips = tally(answers, verdicts), flipped(answers, verdicts)
    if form == "json":
        click.echo(
            json.dumps({"judge": judge.name, "cells": cells, "flips": list(map(flip_row, flips))}, indent=2)
        )
        return
    lines = [
        [key.replace("_", " ") for key in cells[0]],
        *([one_line(str(it)) for it in row.values()] for row in cells),
    ]
    click.echo("\n".join(align_columns(lines, [key != "cell" for key in cells[0]])))
    for answer in flips[:: max(len(flips) // _FLIPS_SHOWN, 1)][:_FLIPS_SHOWN]:
        click.echo(f"\n{describe_flip(answer)}")
    rest = " --format json lists them all, at no cost." if len(flips) > _FLIPS_SHOWN else ""
    click.echo(f"\n{counted(len(flips), 'score')} flipped.{rest}")
    metric = one_line(shlex.quote(METRIC_PREFIX + judge.name))
    click.echo(f"For the whole report by this judge: memtoll report --metric {metric}")


def _read_back(store: Store, path: Path, answers: Sequence[Answer]) -> None:
    marks, notes = read_marks(path, answers)
    for text in notes:
        note(text)
    add_to_run(store, Verdicts(run=MARKS_RUN, judge=None, correct=marks))
    note(f"Read {counted(len(marks), 'mark')}. `memtoll report` gives the corrected gain.")
