"""The options that `memtoll proxy` and `memtoll run` share, and the `ProxyConfig` that they make."""

import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import click

from memtoll.analyzer.cli import note, store_option
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.common.cell import parse_factors
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.rules.load import load_rules
from memtoll.proxy.server.config import MIB, ProxyConfig, parse_captures
from memtoll.proxy.server.tag_parser import CellTrial
from memtoll.proxy.store.runs import move_command, read_runs

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = (
    click.option("--upstream", metavar="URL", help="The gateway: what you had in OPENAI_BASE_URL."),
    click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="0 takes any free port."),
    click.option("--run", metavar="NAME", help="The run's name.  [default: a new one]"),
    click.option("--arm", metavar="A", help="The arm, for calls that name none."),
    click.option("--factor", "factors", metavar="K=V", multiple=True, help="A factor's value. Repeatable."),
    click.option("--trial", type=int, metavar="N", help="The trial.  [default: each task's next]"),
    click.option("--rules", metavar="FILE", multiple=True, help="A rules file. Repeatable."),
    click.option("--preset", "presets", metavar="NAME", multiple=True, help="Built-in rules. Repeatable."),
    click.option(
        "--capture",
        "captures",
        metavar="HOST[=URL]",
        multiple=True,
        help="Also record calls meant for HOST, and send them to URL if given. Repeatable.",
    ),
    click.option(
        "--without-memory",
        is_flag=True,
        help="Remove memory from task calls, to make the agent its own baseline.",
    ),
    click.option("--max-spend", type=float, metavar="USD", help="Refuse calls once the run has spent this."),
    click.option("--price", metavar="IN,OUT", help="USD per million tokens, for every model."),
    click.option("--prices", type=click.Path(path_type=Path), metavar="FILE", help="Prices by model."),
    click.option("--replay", metavar="RUN", help="Answer from this run's recordings."),
    click.option(
        "--on-miss",
        type=click.Choice(["error", "record"]),
        default="error",
        show_default=True,
        help="With --replay: refuse a call that was not recorded, or send it upstream to resume the run.",
    ),
    click.option(
        "--ask-usage/--no-ask-usage",
        default=True,
        show_default=True,
        help="Ask the gateway for a stream's usage when the client does not.",
    ),
    click.option(
        "--max-body",
        type=click.IntRange(1, 2047),
        default=ProxyConfig.max_body_bytes // MIB,
        metavar="MIB",
        show_default=True,
        help="The largest request or response.",
    ),
    click.option(
        "--upstream-timeout",
        "timeout_s",
        type=click.FloatRange(0, min_open=True),
        default=ProxyConfig.timeout_s,
        metavar="SECONDS",
        show_default=True,
        help="How long the gateway may stay silent.",
    ),
    click.option(
        "--drain",
        "drain_s",
        type=click.FloatRange(0),
        default=ProxyConfig.drain_s,
        metavar="SECONDS",
        show_default=True,
        help="How long calls in flight may take to finish on stopping.",
    ),
    store_option,
)


def proxy_options(function: F) -> F:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def proxy_config(
    *,
    port: int | None,
    factors: Iterable[str],
    rules: Iterable[str],
    presets: Iterable[str],
    captures: Iterable[str],
    price: str | None,
    prices: Path | None,
    max_body: int,
    **settings: Any,
) -> ProxyConfig:
    """From the values of `proxy_options`, and any other field of `ProxyConfig`."""
    if math.isnan(settings["timeout_s"] + settings["drain_s"]):
        raise InputError("--upstream-timeout and --drain take a number of seconds.")
    return ProxyConfig(
        port=port or 0,
        factors=parse_factors(factors),
        rules=load_rules(rules, presets),
        captures=parse_captures(captures),
        prices=Prices.from_options(price, prices),
        max_body_bytes=max_body * MIB,
        **settings,
    )


def warn_of_mistyped_arm(config: ProxyConfig, run: str) -> None:
    from memtoll.analyzer.results.storing.corrections import likely_meant  # slow to load

    if config.arm and config.replay is None:
        others = (each for name, each in read_runs(config.store).items() if name != run)
        if alike := likely_meant(others, config.arm):
            note(
                f"The arm {config.arm!r} is new, and is like {alike!r}. If it is mistyped, "
                f"{move_command([run], alike)} moves this run there.",
                "Warning",
            )


def warn_of_reused_run(config: ProxyConfig) -> None:
    run = read_runs(config.store).get(config.run) if config.run and config.replay is None else None
    if not run or run.root != run.name:
        return
    if CellTrial.of(config) in map(CellTrial.of, run.starts):
        note(
            f"The run {config.run} exists, and is added to: a task that it repeats stays one trial, and "
            "costs both attempts. For another trial, give --run another name. To pay only for what is "
            f"missing, use --replay {config.run} --on-miss record."
        )
    else:
        note(
            f"The run {config.run} exists, with another arm, factor or trial, and is added to. Each call "
            "keeps its own, but the run is listed under its first. To keep them apart, give --run another "
            "name."
        )
