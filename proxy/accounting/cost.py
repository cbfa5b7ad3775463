"""What a recorded call cost. `sql/steps/step_priced_calls.sql` does the same sums."""

from typing import NamedTuple

from memtoll.proxy.accounting.call import ParsedCall
from memtoll.proxy.accounting.price import Price
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.store.records import Call
from memtoll.proxy.wire.apis import makes_cache
from memtoll.proxy.wire.paid_tools import OTHER
from memtoll.proxy.wire.types import Usage


class Step(NamedTuple):
    """One of the prompts that the provider ran for a call. Most calls are one step."""

    usage: Usage
    price: Price | None
    other_model: str | None = None
    """Set where it is not the call's own."""


class Cost(NamedTuple):
    usd: float
    is_lower_bound: bool


_NO_TOOLS = Cost(0.0, False)


def steps_of(
    call: Call, reading: ParsedCall, price: Price | None, prices: Prices, overrides: Prices | None = None
) -> list[Step]:
    """`price` is that of the call's own model."""

    def step(usage: Usage) -> Step:
        if usage.model in (None, reading.model):
            return Step(usage, price)
        given = overrides.own(usage.model) if overrides else None
        tier = reading.response.service_tier
        return Step(usage, given or prices.find(usage.model, None, call.upstream, call.at, tier), usage.model)

    return [step(usage) for usage in reading.usage.steps or (reading.usage,)] if reading.usage else []


def tool_fees(call: Call, reading: ParsedCall) -> Cost:
    """What the provider's own tools cost at the list's rates, whoever priced the tokens."""
    uses = reading.response.paid_tools
    if not uses and "web_search_options" in reading.request.params and reading.response.reply:
        uses = {OTHER: 1}  # such a model always searches
    if not uses:
        return _NO_TOOLS
    from memtoll.proxy.accounting import catalog  # the proxy starts without the price list

    fees = catalog.listed_tool_fees(reading.model, reading.request.model, call.upstream, call.at)
    return Cost(sum(fees.get(tool, 0.0) * count for tool, count in uses.items()), bool(uses.keys() - fees))


def cost_of(call: Call, steps: list[Step], price: Price, tools: Cost = _NO_TOOLS) -> Cost:
    """A fee for each call is paid once, at `price`, and stands for any tool that has no rate.

    A step with no price is left out.
    """
    usd = price.tiers[0].per_call + tools.usd
    is_lower_bound = price.source == "genai-prices" and makes_cache(call.path)
    is_lower_bound |= tools.is_lower_bound and not price.tiers[0].per_call
    for step in steps:
        if step.price:
            usd += step.price.token_cost(step.usage)
        is_lower_bound |= step.price is None or step.price.lacks_rate_for(step.usage)
    return Cost(usd, is_lower_bound)
