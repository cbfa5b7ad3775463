"""What a replay or a resume takes from the run that it continues."""

from dataclasses import replace
from secrets import token_hex

from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.rules import Rules
from memtoll.proxy.rules.ids import MAX_ID_LENGTH
from memtoll.proxy.rules.model import parse_rules
from memtoll.proxy.server.config import ProxyConfig
from memtoll.proxy.store.runs import Lineage, lineages, no_such_run, read_runs


def find_lineage(config: ProxyConfig, run: str) -> Lineage:
    """The lineage that a replay of `run` belongs to."""
    runs = read_runs(config.store)
    if run not in runs:
        raise no_such_run(run, runs)
    lineage = lineages(runs.values())[runs[run].root]
    if config.run in runs and runs[config.run] not in lineage:
        raise InputError(
            f"A replay is a new run, and {config.run!r} exists. Give the replay another name.",
            settings=("run",),
        )
    return lineage


def continuing(config: ProxyConfig, lineage: Lineage) -> ProxyConfig:
    """`config` for a new run of `lineage`, with what it leaves unset taken from the newest recording."""
    recorded = [start for start in lineage.starts if not start.is_replay]
    last = (recorded or lineage.starts)[-1]
    if config.without_memory and not last.without_memory:
        raise InputError(
            f"The run {lineage.root!r} was recorded with its memory, and a replay or a resume keeps to that. "
            "Record the baseline as a new run.",
            settings=("without_memory", "replay"),
        )
    # The recording's own command line, with --replay added, still names the first run.
    is_new = config.run is not None and all(start.run != config.run for start in lineage.starts)
    suffix = f"-{'resume' if config.goes_upstream else 'replay'}-{token_hex(3)}"
    return replace(
        config,
        run=config.run if is_new else lineage.root[: MAX_ID_LENGTH - len(suffix)] + suffix,
        upstream=config.upstream or last.upstream,
        captures={**last.captures, **config.captures},
        arm=config.arm or last.arm,
        factors={**last.factors, **config.factors},
        trial=config.trial or last.trial,
        rules=config.rules if config.rules != Rules() else parse_rules(last.rules),
        prices=config.prices if config.prices.dumps() else Prices.loads(last.prices),
        without_memory=last.without_memory,
        builds=config.builds or last.builds,
        uses=config.uses or last.uses,
        labels={**last.labels, **config.labels},
    )
