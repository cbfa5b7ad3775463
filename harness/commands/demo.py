"""`memtoll demo`: the bundled invoicing study, from its plan to a replay."""

import os
import shlex
import tempfile
import threading
from pathlib import Path
from typing import Any

import click

from memtoll.analyzer.cli import note, store_option
from memtoll.analyzer.commands.printing import is_brief, write_report
from memtoll.analyzer.document.numbers import counted
from memtoll.harness.commands.study.progress import showing_progress
from memtoll.harness.commands.study.shared import (
    StudyCommand,
    warn,
)
from memtoll.harness.ownwork.demo.template import ARMS, BUDGETS, study_files
from memtoll.harness.ownwork.demo.world import LANGUAGES
from memtoll.harness.study.plan.fingerprints import digest
from memtoll.harness.study.plan.history import read_study_history
from memtoll.harness.study.plan.kind import Job, TemplateOptions, Work
from memtoll.harness.study.plan.load import Study, load_study
from memtoll.harness.study.plan.lock import lock_study
from memtoll.harness.study.run.coordinator import run_study
from memtoll.harness.study.verdict.publish import publish
from memtoll.proxy.common.errors import MemtollError
from memtoll.proxy.common.files import write_text
from memtoll.proxy.common.text import printable
from memtoll.proxy.common.urls import parse_base_url
from memtoll.proxy.server.config import ProxyConfig
from memtoll.proxy.server.start import start_proxy
from memtoll.proxy.store import Store
from memtoll.proxy.store.runs import read_runs

FOLDER = Path("memtoll-demo")
_SMALL_ARMS = ("none", "full", "summary")
_SMALL_TASK_STEP = 3
_REPLAYED_ARM = "full"
_OTHER_RUNS = "The store holds other runs too. `memtoll report` takes in all, unless given --arm or --run."


@click.command(cls=StudyCommand)
@click.option(
    "--upstream", metavar="URL", help="A real gateway's base URL. Its key is read from OPENAI_API_KEY."
)
@click.option("--model", metavar="NAME", help="The real model.  [default: a rule-based stand-in]")
@click.option("--language", type=click.Choice(LANGUAGES), default=LANGUAGES[0], show_default=True)
@click.option("--stream", is_flag=True, help="Stream the model's answers.")
@click.option("--small", is_flag=True, help="Three arms, one budget and eight tasks: 25 calls in all.")
@click.option("--max-tokens", type=click.IntRange(1), metavar="N", help="Send max_tokens with each call.")
@click.option("--brief", is_flag=True, help="Print only the answer.  [default]")
@click.option("--full", is_flag=True, help="Print the whole report, and not only its answer.")
@store_option
def command(
    upstream: str | None,
    model: str | None,
    language: str,
    stream: bool,
    small: bool,
    max_tokens: int | None,
    brief: bool,
    full: bool,
    store: Store,
) -> None:
    """Test every built-in memory on an invented invoicing job, then replay a run with no upstream.

    The study's files go to ./memtoll-demo. Running it again repeats no call that the store already holds.
    """
    brief = is_brief(brief or not full, full)
    if upstream is not None:
        parse_base_url(upstream, "--upstream")
    settings: dict[str, Any] = {"stream": stream, "parameters": max_tokens and {"max_tokens": max_tokens}}
    if small:
        settings |= {"arms": {arm: ARMS[arm] for arm in _SMALL_ARMS}, "budgets": BUDGETS[-1:]}
    # Other options make another study, with its own name and folder, so that none overwrites another.
    changes = [upstream, model, language != LANGUAGES[0] and language, stream, small, max_tokens]
    variant = digest(changes)[:6] if any(changes) else ""
    options = TemplateOptions(
        name=f"demo-{variant}".rstrip("-"),
        folder=FOLDER / variant,
        model=model,
        upstream=upstream,
        language=language,
    )
    files = study_files(options, **settings)
    if small:
        files["test.jsonl"] = "".join(files["test.jsonl"].splitlines(keepends=True)[::_SMALL_TASK_STEP])
    for name, text in files.items():
        if not (options.folder / name).exists():
            write_text(options.folder / name, text)

    study = load_study(options.folder, store, warn)
    lock_study(study, store)
    running = f"Running {options.folder / study.file.name} on {model or 'a rule-based stand-in for a model'}."
    note(running)
    with showing_progress(quiet=True) as listener:
        run_study(study, store, listener=listener).require_finished()
    published = publish(study, store, warn)
    replayed = _replay(study, store)

    closing = [
        replayed,
        printable(f"HTML report: {os.path.relpath(published.html)}"),
        printable(f"Next, explore it with `memtoll view --store {shlex.quote(_shortest(store.root))}`."),
    ]
    shown = [running, *closing]
    if any(run.start.labels.get("study") != study.plan.name for run in read_runs(store).values()):
        note(_OTHER_RUNS)
        shown.append(_OTHER_RUNS)
    write_report(published.report, brief=brief, beside=shown)
    if full:
        click.echo()
    click.echo("\n".join(closing))


def _shortest(path: Path) -> str:
    return min(os.path.relpath(path), str(path), key=len)


def _replay(study: Study, store: Store) -> str:
    """Ask one cell's tasks again of a proxy that has only the tape, and compare what comes back."""
    cell = [cell for cell in study.snapshot.cells if cell.arm == _REPLAYED_ARM][-1]
    recorded = read_study_history(store, study.plan.name).scored(cell.identities["test"])
    first = {task: scored for (task, trial), scored in recorded.items() if trial == 1}
    config = ProxyConfig(store, replay=next(iter(first.values())).run.root)
    with start_proxy(config) as proxy, tempfile.TemporaryDirectory(prefix="memtoll-") as scratch:
        # The store may have been filled from another folder, and this memory takes no call to make again.
        work = Work(proxy=proxy, stop=threading.Event(), folder=Path(scratch), notify=warn)
        if build := study.runner.build_of(cell.key, next(iter(first))):
            study.runner.build(build, work)
        job = Job(**vars(work), cell=cell.key, trial=1, split="test", tasks=tuple(first), memory=work.folder)
        outcomes = list(study.runner.execute(job))
    same = sum(outcome.detail == first[outcome.task].outcome.detail for outcome in outcomes)
    summary = proxy.summary()
    said = (
        f"Replay with no upstream: {counted(summary.hits, 'call')} served, "
        f"{len(summary.misses)} missed, {same} of {len(first)} answers identical."
    )
    if summary.misses or same < len(first):
        raise MemtollError(f"{said} Remove {FOLDER} and run the demo with a new --store.")
    return said
