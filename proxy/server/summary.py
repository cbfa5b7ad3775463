"""What a proxy has done, in figures and in words."""

import functools
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from memtoll.proxy.accounting.call import may_have_run, price_of, read_call
from memtoll.proxy.accounting.cost import cost_of, steps_of, tool_fees
from memtoll.proxy.accounting.faults import is_hollow, was_cut_by_client
from memtoll.proxy.accounting.recognise import Recogniser
from memtoll.proxy.accounting.service import service_of
from memtoll.proxy.common.text import counted, one_line, usd
from memtoll.proxy.rules.purposes import TASK, UNTAGGED
from memtoll.proxy.server.config import ProxyConfig
from memtoll.proxy.server.replay.misses import Miss
from memtoll.proxy.store.records import Call

_MAX_PURPOSE_WIDTH = 24  # so that the figures fit beside it in 80 columns


@dataclass
class PurposeTotals:
    """Of the calls to models and memory services that have one purpose."""

    calls: int = 0
    failed: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    estimated: int = 0
    """Calls whose tokens are an estimate."""
    unknown_usage: int = 0
    spent_usd: float = 0.0
    """Of the calls that went upstream and whose cost is known."""
    unknown_cost: int = 0
    unpriced_service: int = 0
    """Those of `unknown_cost` that went to a memory service."""


def add_call(
    purposes: dict[str, PurposeTotals], call: Call, config: ProxyConfig, recogniser: Recogniser
) -> None:
    """Add a call to its purpose's totals. This parses it, so keep it off the request path."""
    reading = read_call(call)
    found = recogniser.request(call, reading.request)
    service = service_of(call, reading, found)
    if reading.api == "other" and not service:
        return
    totals = purposes.setdefault(found.purpose.name, PurposeTotals())
    if recogniser.versions and UNTAGGED in purposes:  # the calls before a library showed itself
        earlier, task = purposes.pop(UNTAGGED), purposes.setdefault(TASK, PurposeTotals())
        for name, amount in vars(earlier).items():
            setattr(task, name, getattr(task, name) + amount)
    totals.calls += 1
    is_broken = reading.response.outcome != "ok" and not was_cut_by_client(call)
    totals.failed += is_broken or is_hollow(call, reading)
    totals.estimated += reading.usage_source == "estimated"
    totals.unknown_usage += reading.billable and reading.usage is None
    if reading.usage:
        totals.input_tokens += reading.usage.input_tokens
        totals.output_tokens += reading.usage.output_tokens
    if service and call.origin == "upstream" and may_have_run(call):
        fee = config.prices.of_service(*service)
        totals.spent_usd += fee.tiers[0].per_call if fee else 0
        totals.unknown_cost += fee is None
        totals.unpriced_service += fee is None
    elif reading.billable and call.origin == "upstream":
        price = price_of(call, reading, config.prices)
        if price and reading.usage:
            cost = cost_of(
                call, steps_of(call, reading, price, config.prices), price, tool_fees(call, reading)
            )
            totals.spent_usd += cost.usd
            totals.unknown_cost += cost.is_lower_bound
        else:
            totals.unknown_cost += 1


@dataclass(frozen=True)
class ProxySummary:
    config: ProxyConfig
    runs: tuple[str, ...]
    """Those that got a call; else the proxy's own."""
    calls: int
    hits: int
    misses: tuple[Miss, ...]
    """Calls that a strict replay refused. What a resume sends upstream is not a miss."""
    unused: int
    unwritten: int
    """Calls that never reached the store, as its tape failed."""
    read_calls: Callable[[], Iterable[Call]] = field(repr=False)
    held: int = 0
    """Calls that the spend cap made wait."""
    dropped: int = 0
    """Those of `held` whose client gave up."""
    removals: int = 0
    """Calls that memory was taken out of."""

    @functools.cached_property
    def purposes(self) -> dict[str, PurposeTotals]:
        """This reads the tape. Everything else here is at hand."""
        purposes: dict[str, PurposeTotals] = {}
        recogniser = Recogniser(self.config.rules)
        for call in self.read_calls():
            add_call(purposes, call, self.config, recogniser)
        return purposes


def _spend(totals: PurposeTotals) -> str:
    known = usd(totals.spent_usd)
    return known if not totals.unknown_cost else f"{known} + unknown" if totals.spent_usd else "unknown"


def totals_table(purposes: dict[str, PurposeTotals]) -> list[str]:
    """Aligned lines, with a note for each kind of figure that is not exact."""
    from rich.cells import cell_len, set_cell_size  # the proxy starts without it

    from memtoll.proxy.common.layout import align_columns

    total = PurposeTotals(
        *map(sum, zip(*(vars(totals).values() for totals in purposes.values()), strict=True))
    )
    entries = sorted(purposes.items()) + ([("total", total)] if len(purposes) > 1 else [])
    rows = [["purpose", "calls", "failed", "input tokens", "output tokens", "spent"]]
    for name, totals in entries:
        figures = (totals.calls, totals.failed, totals.input_tokens, totals.output_tokens)
        if cell_len(label := one_line(name)) > _MAX_PURPOSE_WIDTH:
            label = set_cell_size(label, _MAX_PURPOSE_WIDTH - 1) + "…"
        rows.append([label, *(f"{figure:,}" for figure in figures), _spend(totals)])
    lines = align_columns(rows, right=[column != "purpose" for column in rows[0]])
    if total.estimated:
        lines.append(f"Tokens are estimated for {counted(total.estimated, 'call')}.")
    if total.unknown_usage:
        lines.append(f"Tokens are unknown for {counted(total.unknown_usage, 'call')}.")
    if total.unknown_cost > total.unknown_usage + total.unpriced_service:
        lines.append("Some models or tools have no price. `memtoll report --price IN,OUT` gives a model one.")
    return lines


def describe(summary: ProxySummary) -> str:
    """For the end of a recording or a replay."""
    config, runs = summary.config, ", ".join(map(one_line, summary.runs))
    if config.replay is None:
        noun = "runs" if len(summary.runs) > 1 else "run"
        head = f"Recorded {counted(summary.calls, 'call')} in {noun} {runs}."
    else:
        new = counted(summary.calls - summary.hits, "new call")
        others = new if config.goes_upstream else counted(len(summary.misses), "miss", "misses")
        head = (
            f"{'Resumed' if config.goes_upstream else 'Replayed'} {one_line(config.replay)} as {runs}: "
            f"{counted(summary.hits, 'hit')}, {others}, {counted(summary.unused, 'unused recording')}."
        )
    lines = [head, *(totals_table(summary.purposes) if summary.purposes else [])]
    if summary.held:
        lines.append(describe_held(summary))
    if config.without_memory and summary.calls:
        lines.append(_describe_removals(summary))
    return "\n".join(lines)


def _describe_removals(summary: ProxySummary) -> str:
    if not summary.removals:
        return (
            "Warning: no memory was found to remove, so this run may be no baseline. If the prompts hold "
            "memory, mark it with an [[injected]] or [[memory_tool]] rule, and give the rules to the run "
            "itself. `memtoll tags suggest` drafts them, if you have none. Remove this run with "
            f"`{shlex.join(['memtoll', 'forget', *summary.runs])}`, or it is pooled with the next."
        )
    text = f"Removed memory from {counted(summary.removals, 'call')}."
    if any(map(summary.config.rules.is_memory, summary.purposes)):
        return f"{text} Memory's own calls were spent, and are outside this arm's cost."
    return text


def describe_held(summary: ProxySummary) -> str:
    text = f"The spend cap held {counted(summary.held, 'call')} until others had ended"
    if summary.dropped:
        return f"{text}, and {summary.dropped:,} of them dropped: the client gave up before the answer."
    return f"{text}, which adds to their latency."
