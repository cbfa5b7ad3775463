"""`memtoll proxy`."""

import os
import shlex
import signal
import sys
import time
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import replace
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
from memtoll.harness.wrap.signals import stop_signals
from memtoll.proxy.common.errors import MemtollError, as_flag
from memtoll.proxy.common.secrets import public_url
from memtoll.proxy.common.text import counted
from memtoll.proxy.common.urls import parse_base_url
from memtoll.proxy.server.http.listener import PORT_IN_USE
from memtoll.proxy.server.start import RunningProxy, start_proxy
from memtoll.proxy.server.summary import describe

DEFAULT_PORT = 8484
TOKEN_VARIABLE = "MEMTOLL_TOKEN"
_POLL_S = 0.05


@click.command()
@proxy_options
@click.option(
    "--host",
    default="127.0.0.1",
    metavar="ADDRESS",
    show_default=True,
    help=f"Where to listen. Beyond loopback, callers must present the token in ${TOKEN_VARIABLE}.",
)
def command(**options: Any) -> None:
    """Record model calls, or replay a recorded run.

    Point your agent's OPENAI_BASE_URL at the address that this prints, and press Ctrl-C when it is done.
    Without --port, it listens on 8484 if that is free.

    \b
      memtoll proxy --upstream https://api.openai.com/v1 --arm notes --run notes-1
      memtoll proxy --replay notes-1
    """
    config = proxy_config(token=os.environ.get(TOKEN_VARIABLE) or None, **options)
    warn_of_reused_run(config)
    warn_of_missing_rules(config)
    live = None
    if sys.stderr.isatty():
        from memtoll.harness.commands.live_table import LiveTable  # it loads rich, which is slow

        live = LiveTable()
    on_call = live.on_call if live else None
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:  # a script's `&` does that, unasked
        signal.signal(signal.SIGINT, signal.default_int_handler)
    with ExitStack() as signals, ExitStack() as running:
        try:
            first_choice = replace(config, port=DEFAULT_PORT) if options["port"] is None else config
            proxy = running.enter_context(start_proxy(first_choice, on_call=on_call))
        except MemtollError as error:
            if error.notice.code != PORT_IN_USE or options["port"] is not None:
                raise
            note(f"Port {DEFAULT_PORT} is in use, so this proxy takes another.")
            proxy = running.enter_context(start_proxy(config, on_call=on_call))
        request = signals.enter_context(stop_signals(lambda: None, lambda: proxy.stop(0)))
        _announce(proxy)
        with live.showing(proxy) if live else nullcontext():
            while not request.signal:
                time.sleep(_POLL_S)
        _announce_drain(proxy)
    _conclude(proxy)


def _announce(proxy: RunningProxy) -> None:
    config = proxy.config
    if config.replay is not None:
        doing = f"{'Resuming' if config.goes_upstream else 'Replaying'} {config.replay} as run {proxy.run}"
    else:
        doing = f"Recording run {proxy.run}"
    if config.goes_upstream and config.upstream:
        doing += f", on the way to {public_url(parse_base_url(config.upstream, '--upstream'))}"
    note(f"{doing}. Press Ctrl-C to stop.")
    root, has_token, _ = proxy.url.partition("/t/token=")
    url = f"{root}/t/token=${TOKEN_VARIABLE}/v1" if has_token else proxy.base_url
    click.echo(f"export OPENAI_BASE_URL={url}")


def _announce_drain(proxy: RunningProxy) -> None:
    if waiting := proxy.in_flight:
        with suppress(OSError):  # the terminal may be gone
            note(
                f"Waiting up to {proxy.config.drain_s:g} s for {counted(waiting, 'call')} in flight. "
                "Press Ctrl-C again to stop now."
            )


def _conclude(proxy: RunningProxy) -> None:
    summary, config = proxy.summary(), proxy.config
    if summary.unwritten:
        raise MemtollError(
            f"{counted(summary.unwritten, 'call')} did not reach {config.store.tape}. See above."
        )
    try:
        toll = sync_and_describe_toll(summary)
        click.echo(f"{describe(summary)}\n{toll}".rstrip())
    except KeyboardInterrupt:
        note("Every call is on the tape. The next report brings the database up to date.")
        return
    warn_of_mistyped_arm(config, proxy.run)
    warn_of_mixed_arm(config, proxy.run)
    if proxy.halt or summary.dropped:
        run = shlex.quote(config.replay or proxy.run)
        if proxy.halt:
            note(f"Some calls failed. {proxy.halt.worded(as_flag)}")
        cap = " --max-spend USD" if config.max_spend is not None else ""
        note(f"To go on without paying twice: memtoll proxy --replay {run} --on-miss record{cap}")
        sys.exit(1)
    elif summary.calls and config.replay is None:
        note("Next: `memtoll import FILE --arm ARM` adds outcomes, and `memtoll report` compares the arms.")
