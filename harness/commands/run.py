"""`memtoll run`."""

import os
import shlex
import signal
import sys
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from typing import Any

import click

from memtoll.analyzer.cli import note
from memtoll.harness.commands.baseline_warnings import warn_of_missing_rules, warn_of_mixed_arm
from memtoll.harness.commands.closing import sync_and_describe_toll
from memtoll.harness.commands.proxy_options import (
    proxy_config,
    proxy_options,
    warn_of_mistyped_arm,
    warn_of_reused_run,
)
from memtoll.harness.wrap import Wrapped, run_wrapped
from memtoll.harness.wrap.intercept import find_mitmdump
from memtoll.harness.wrap.process import require_program
from memtoll.harness.wrap.results import ResultWatch, scored_as
from memtoll.harness.wrap.signals import stop_signals
from memtoll.harness.wrap.summary import changed_outcomes, run_warnings
from memtoll.harness.wrap.variables import default_upstream, with_services
from memtoll.proxy.accounting.job_calls import job_calls
from memtoll.proxy.common.errors import InputError, MemtollError, as_flag
from memtoll.proxy.common.secrets import public_url
from memtoll.proxy.common.text import counted, one_line
from memtoll.proxy.common.urls import parse_base_url
from memtoll.proxy.rules import Rules
from memtoll.proxy.rules.model import parse_rules
from memtoll.proxy.server.budget import SPEND_CAP
from memtoll.proxy.server.config import ProxyConfig
from memtoll.proxy.server.replay.settings import find_lineage
from memtoll.proxy.server.start import RunningProxy, start_proxy
from memtoll.proxy.server.summary import describe

_SIGNALLED = 128


@dataclass(frozen=True)
class _RunOptions:
    """What `run` takes beyond the proxy's options."""

    words: tuple[str, ...]
    results: tuple[str, ...]
    task_column: str | None
    score_column: str | None
    trial_column: str | None
    owner_column: str | None
    intercept: bool
    hook: bool

    @property
    def columns(self) -> dict[str, str]:
        return {name: value for name, value in vars(self).items() if name.endswith("_column") and value}

    def arguments(self) -> list[str]:
        return [
            *(word for pattern in self.results for word in ("--results", pattern)),
            *(word for setting, name in self.columns.items() for word in (as_flag(setting), name)),
            *(["--intercept"] if self.intercept else []),
            *([] if self.hook else ["--no-hook"]),
            "--",
            *self.words,
        ]


@click.command("run", context_settings={"allow_interspersed_args": False})
@proxy_options
@click.option(
    "--results", metavar="FILE", multiple=True, help="Import this file or glob afterwards. Repeatable."
)
@click.option("--task-column", metavar="C", help="The results' column of task ids.")
@click.option("--score-column", metavar="C", help="The results' column of scores.")
@click.option("--trial-column", metavar="C", help="The results' column that tells trials apart.")
@click.option("--owner-column", metavar="C", help="The results' column that says whose memory a task used.")
@click.option("--intercept", is_flag=True, help="Capture hosts in any language, through mitmproxy.")
@click.option("--hook/--no-hook", default=True, help="Capture and tag from inside Python.  [default: hook]")
@click.argument("words", metavar="-- COMMAND...", nargs=-1, type=click.UNPROCESSED)
def command(**options: Any) -> None:
    """Record or replay an unmodified command.

    The command finds OPENAI_BASE_URL and its kin pointing at a proxy. Its input, output, signals and exit
    status pass through, and memtoll's summary goes to stderr.

    \b
      memtoll run --upstream URL --arm notes --run notes-1 --results out.csv -- python bench.py
      memtoll run --replay notes-1 --results out.csv -- python bench.py
    """
    job = _RunOptions(**{name: options.pop(name) for name in _RunOptions.__dataclass_fields__})
    config = proxy_config(**options)
    require_program(job.words, None, os.environ)
    if job.intercept:
        find_mitmdump()
    first = None if config.replay is None else find_lineage(config, config.replay).starts[0]
    if first is None:
        config = _for_recording(config, job)
    elif job.hook:
        _require_task_rules(config, parse_rules(first.rules))
    watch = ResultWatch(job.results, first.at if first and config.goes_upstream else None)

    try:
        proxy, wrapped = _record(config, job)
        status = _conclude(proxy, job, wrapped, watch)
    except KeyboardInterrupt:
        note("Interrupted. Every call so far is on the tape.")
        status = _SIGNALLED + signal.SIGINT
    sys.exit(status)


def _record(config: ProxyConfig, job: _RunOptions) -> tuple[RunningProxy, Wrapped]:
    """Signals are the command's while it runs. After it, Ctrl-C or SIGTERM cuts calls in flight short."""
    stop = threading.Event()

    def stop_now() -> None:
        stop.set()
        if request.signal != signal.SIGHUP:
            proxy.stop(0)

    with ExitStack() as signals, start_proxy(config) as proxy:
        request = signals.enter_context(stop_signals(stop_now, lambda: proxy.stop(0)))
        wrapped = run_wrapped(job.words, proxy, stop=stop, intercept=job.intercept, hook=job.hook)
        if waiting := proxy.in_flight:
            with suppress(OSError):  # the terminal may be gone
                note(f"Waiting up to {config.drain_s:g} s for {counted(waiting, 'call')} in flight.")
    if request.signal:
        wrapped = replace(wrapped, interrupted=True, exit_status=_SIGNALLED + request.signal)
    return proxy, wrapped


def _for_recording(config: ProxyConfig, job: _RunOptions) -> ProxyConfig:
    """A replay needs none of this, since it has what its recording was given."""
    if config.upstream is None and (found := default_upstream(config.rules, os.environ)):
        name, url = found
        note(f"The upstream is {public_url(parse_base_url(url, name))}, as for {name}.")
        config = replace(config, upstream=url)
    if job.intercept and not (config.captures or any(route.host for route in config.rules.route)):
        raise InputError(
            "--intercept decrypts only the hosts that you name. Add --capture HOST, or a preset."
        )
    warn_of_reused_run(config)
    warn_of_missing_rules(config)
    return with_services(config, os.environ)


def _require_task_rules(config: ProxyConfig, recorded: Rules) -> None:
    """The task is part of a call's key. Without it every call would miss, and a resume would pay again."""
    if recorded.task and config.rules.texts and not config.rules.task:
        raise InputError(
            f"The run {config.replay!r} was recorded with [[task]] rules, which the new rules would replace. "
            "Repeat the recording's own --rules or --preset beside the new ones."
        )


def _conclude(proxy: RunningProxy, job: _RunOptions, wrapped: Wrapped, watch: ResultWatch) -> int:
    """Import, sync and sum up. Gives the exit status."""
    summary = proxy.summary()
    if wrapped.interrupted:  # that is why a held call's client left
        summary = replace(summary, held=0, dropped=0)
    note(f"\n{describe(summary)}")
    for warning in run_warnings(proxy, summary, wrapped, hook=job.hook):
        note(warning, "Warning")
    warn_of_mistyped_arm(proxy.config, proxy.run)

    status = wrapped.exit_status
    was_signalled = wrapped.interrupted or _SIGNALLED < status <= _SIGNALLED + signal.NSIG
    if proxy.halt or summary.unwritten:
        note(f"Stopped. {proxy.halt.worded(as_flag) if proxy.halt else 'Some calls did not reach the tape.'}")
        _not_imported(job, "tasks whose calls were refused would count as failures")
        _say_how_to_resume(proxy, job)
        status = 1
    elif summary.dropped:
        _not_imported(job, "tasks whose calls were dropped would count as failures")
        _say_how_to_resume(proxy, job)
        status = 1
    elif summary.misses and not wrapped.interrupted:
        _not_imported(job, "a replay with misses never replaces a scoring")
        note("To send the missing calls upstream, add --on-miss record.")
        status = 1
    elif wrapped.journal.uncaptured and not proxy.config.goes_upstream:
        note("Calls that go round a replay are misses: they were not answered from the recording.")
        _not_imported(job, "a replay with misses never replaces a scoring")
        status = status or 1
    elif was_signalled:
        _not_imported(job, "the command was interrupted")
        if summary.calls:
            _say_how_to_resume(proxy, job)
    elif job.results:
        try:
            if not _import_finished(proxy, job, watch):
                _say_how_to_resume(proxy, job)
                status = status or 1
        except MemtollError as error:
            note(error.notice, "Error")
            if summary.calls:
                _say_how_to_import(proxy, job, error.notice.settings)
            if summary.calls and status and not watch.written():  # it crashed
                _say_how_to_resume(proxy, job)
            status = status or error.exit_status

    if toll := sync_and_describe_toll(summary):
        note(toll)
    warn_of_mixed_arm(proxy.config, proxy.run)
    return status


def _import_finished(proxy: RunningProxy, job: _RunOptions, watch: ResultWatch) -> bool:
    """Score the tasks that no outside fault cut off. Return whether that is all of them."""
    calls = job_calls(proxy.summary().read_calls(), proxy.config.rules)
    if (reason := calls.cut_off.get(None)) and watch.written():
        problem = f"{reason}, and the call names no task, so any of the failures may be due to it"
        if proxy.config.goes_upstream:
            _not_imported(job, problem)
            _say_how_to_import(proxy, job)
            return False
        note(f"In the recording, {problem}.", "Warning")
    note("\n".join(watch.import_into(proxy, calls, **job.columns)))
    for line in changed_outcomes(proxy) if proxy.config.replay is not None else ():
        note(line)
    if watch.unfinished:
        task, reason = next(iter(watch.unfinished.items()))
        count = counted(len(watch.unfinished), "task")
        note(f"Unfinished, and so not scored: {count}. For {one_line(task)}, {reason}.")
    return not watch.unfinished


def _not_imported(job: _RunOptions, reason: str) -> None:
    if job.results:
        note(f"The results were not imported: {reason}.")


def _say_how_to_import(proxy: RunningProxy, job: _RunOptions, at_fault: tuple[str, ...] = ()) -> None:
    """With the columns that were given, and a blank for each one `at_fault`."""
    run, (cell, _) = scored_as(proxy)
    words = ["memtoll", "import", "FILE", "--store", str(proxy.config.store.root), "--run", run]
    words += ["--arm", cell.arm or "ARM"]
    words += [word for name, value in cell.factors.items() for word in ("--factor", f"{name}={value}")]
    columns = job.columns | {setting: "COLUMN" for setting in at_fault if setting.endswith("_column")}
    words += [word for setting, name in columns.items() for word in (as_flag(setting), name)]
    note(f"The calls are kept. To add outcomes:\n  {shlex.join(words)}")


def _say_how_to_resume(proxy: RunningProxy, job: _RunOptions) -> None:
    config = proxy.config
    if not config.goes_upstream:
        return
    words = ["memtoll", "run", "--store", str(config.store.root), "--replay", config.replay or proxy.run]
    words += ["--on-miss", "record"]
    if config.max_spend is not None:
        is_reached = proxy.halt is not None and proxy.halt.code == SPEND_CAP
        words += ["--max-spend", "HIGHER_USD" if is_reached else f"{config.max_spend:g}"]
    if proxy.halt and "price" in proxy.halt.settings:
        words += ["--price", "IN,OUT"]
    note(f"To go on without paying twice:\n  {shlex.join([*words, *job.arguments()])}")
