"""Run an unmodified command against a running proxy. Several may run at once, from threads."""

import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memtoll.harness.wrap.hook_env import HOOK_OFF, hook_environment
from memtoll.harness.wrap.intercept import intercepting
from memtoll.harness.wrap.journal import UNCAPTURED, Journal, JournalReader, uncaptured_notice
from memtoll.harness.wrap.log import masked_log
from memtoll.harness.wrap.process import KeptProcess, require_program
from memtoll.harness.wrap.variables import base_url_variables
from memtoll.proxy.common.errors import Notice, TapeError
from memtoll.proxy.common.secrets import known_secrets
from memtoll.proxy.server.start import RunningProxy
from memtoll.proxy.server.tag_parser import url_prefix
from memtoll.proxy.store.records import RunEnd

_POLL_S = 0.05


@dataclass(frozen=True, kw_only=True)
class Wrapped:
    exit_status: int
    """As a shell gives it: 128 + n for a command that signal n ended."""
    timed_out: bool
    stopped: bool
    """It was ended because `stop` was set or the proxy halted."""
    interrupted: bool
    """It was passed a signal, such as Ctrl-C's, that asks a program to end."""
    journal: Journal


def _streams(files: ExitStack, stdin: Path | None, stdout: Path | None, log: int | None) -> dict[str, Any]:
    streams: dict[str, Any] = {}
    if log is not None:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
    if stdin:
        streams["stdin"] = files.enter_context(stdin.open("rb"))
    if stdout:
        streams["stdout"] = files.enter_context(stdout.open("wb"))
    return streams


def _report_uncaptured(journal: JournalReader, proxy: RunningProxy) -> None:
    for place in journal.read():
        notice = uncaptured_notice("A model call", known_secrets().scrub_text(place))
        if proxy.budget and proxy.budget.limit_usd is not None:
            text = f"The spend cap cannot hold. {notice.text}"
            proxy.notify(Notice(text, notice.settings, UNCAPTURED), halts=True)
        else:
            proxy.notify(notice)


def run_wrapped(
    command: Sequence[str],
    proxy: RunningProxy,
    *,
    cwd: str | Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: Path | None = None,
    stdout: Path | None = None,
    log: Path | None = None,
    tags: Mapping[str, str] | None = None,
    timeout: float | None = None,
    stop: threading.Event | None = None,
    intercept: bool = False,
    hook: bool = True,
) -> Wrapped:
    """Run `command` to its end, leave none of its processes behind, and append a `RunEnd`.

    `env` adds to our environment, and `tags` go on every call. With no `log`, the command shares our terminal
    and gets our signals. With one, its output is appended there less any key, and only `stop`
    interrupts it.
    """
    environment = {**os.environ, **(env or {})}
    require_program(command, cwd, environment)
    prefix = url_prefix(tags or {})
    with ExitStack() as held:
        scratch = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="memtoll-")))
        journal = scratch / "journal"
        environment |= base_url_variables(proxy.url + prefix, proxy.config, environment)
        if intercept:
            environment |= held.enter_context(intercepting(proxy, prefix, environment, scratch))
        environment |= hook_environment(environment, proxy, prefix, journal) if hook else HOOK_OFF

        streams = _streams(
            held, stdin, stdout, held.enter_context(masked_log(log, environment)) if log else None
        )
        deadline = None if timeout is None else time.monotonic() + timeout
        timed_out = stopped = False
        reader = JournalReader(journal)
        process = KeptProcess(command, scratch, foreground=not log, cwd=cwd, env=environment, **streams)
        with process, nullcontext() if log else process.relaying_signals():
            while not (stopped or timed_out or process.ended_within(_POLL_S)):
                _report_uncaptured(reader, proxy)
                if process.interrupted:
                    proxy.finish_streams()
                stopped = proxy.halted.is_set() or bool(stop and stop.is_set())
                timed_out = deadline is not None and time.monotonic() > deadline
            if stopped or process.interrupted:
                proxy.finish_streams()
            exit_status = process.end()
        _report_uncaptured(reader, proxy)
        recorded = reader.journal

    with suppress(TapeError):  # a tape that fails has halted the proxy, which says so
        proxy.tape.append(RunEnd(run=proxy.run, exit_status=exit_status, uncaptured=recorded.uncaptured))
    return Wrapped(
        exit_status=exit_status,
        timed_out=timed_out,
        stopped=stopped,
        interrupted=process.interrupted,
        journal=recorded,
    )
