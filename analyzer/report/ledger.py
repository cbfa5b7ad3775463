"""The parts of a report that belong to no cell: the prices used, and what was spent."""

from msgspec import Struct


class ModelPrice(Struct, frozen=True, kw_only=True):
    """USD per million tokens. The rates are None for a model with no price."""

    model: str | None
    for_runner: bool
    """The price of a runner's own token columns, which name no model."""
    price: str | None
    source: str | None
    from_tokens: int | None
    """Where a price has tiers, the least input to which this one applies."""
    input: float | None
    output: float | None
    cache_read: float | None
    cache_write: float | None
    per_call_usd: float | None


class Spending(Struct, frozen=True, kw_only=True):
    """What went upstream, beside what the arms cost: arms + build + judge + abandoned - coupled = spent."""

    arms_calls: int = 0
    arms_usd: float | None = None
    """From recorded calls alone. Dollars are None where there are no calls, or none has a price."""
    build_calls: int = 0
    build_usd: float | None = None
    """A memory that several cells use is counted once."""
    judge_calls: int = 0
    judge_usd: float | None = None
    abandoned_calls: int = 0
    abandoned_usd: float | None = None
    coupled_calls: int = 0
    coupled_usd: float | None = None
    """In the arms' cost, but never sent."""
    replayed_calls: int = 0
    spent_calls: int = 0
    spent_usd: float | None = None
    unknown_cost: int = 0
    billed_calls: int = 0
    billed_usd: float | None = None
    """The gateway's own figure, for the calls that carried one."""
