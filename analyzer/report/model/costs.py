"""Money beside the arms' own cost: building, prices and what went upstream."""

from msgspec import Struct

from memtoll.proxy.common.cell import CellKey


class OwnerBuildCost(Struct, frozen=True, kw_only=True):
    owner: str
    calls: int
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    cost_is_partial: bool


class BuildCost(CellKey, frozen=True, kw_only=True):
    """What it cost to build a cell's memory, which is outside the cell's own totals."""

    calls: int
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    cost_is_partial: bool
    uses: int
    cost_per_use_usd: float | None
    break_even_uses: int | None
    """The uses after which the arm has cost less than the baseline. None: it saves nothing per task."""
    owners: tuple[OwnerBuildCost, ...] = ()
    builds: int = 1
    """How many times it was built. The totals are of them all; the break-even is of one."""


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
    is_service: bool = False
    """`model` names a memory service."""


class Spending(Struct, frozen=True, kw_only=True):
    """What went upstream, as `spent`: the arms and every other part, less the coupled copies."""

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
    unplanned_calls: int = 0
    unplanned_usd: float | None = None
    """Of scored tasks that a study's plan no longer has."""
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
    unused_memory_calls: int = 0
    unused_memory_usd: float | None = None
    """Memory's own calls in arms whose memory the proxy removed."""
    entry_test_calls: int = 0
    entry_test_usd: float | None = None
    """Of an ablation, as are the next two parts. Each has its own judging in it."""
    placebo_calls: int = 0
    placebo_usd: float | None = None
    """Where the placebo is no arm of the report."""
    cut_off_calls: int = 0
    cut_off_usd: float | None = None
    """Answers in tasks whose other requests a stop left unsent."""
