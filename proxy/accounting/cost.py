"""What a recorded call cost. `sql/steps/step_priced_calls.sql` does the same sums."""

from typing import NamedTuple

from memtoll.proxy.accounting.call import ParsedCall
from memtoll.proxy.accounting.price import Price
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.store.records import Call
from memtoll.proxy.wire.apis import makes_cache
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


def cost_of(call: Call, steps: list[Step], price: Price) -> Cost:
    """A fee for each call is paid once, at `price`. A step with no price is left out."""
    usd = price.tiers[0].per_call
    is_lower_bound = price.source == "genai-prices" and makes_cache(call.path)
    for step in steps:
        if step.price:
            usd += step.price.token_cost(step.usage)
        is_lower_bound |= step.price is None or step.price.lacks_rate_for(step.usage)
    return Cost(usd, is_lower_bound)
