"""A model's price, and what one call costs at it. The `calls` view does the same sum in SQL."""

from typing import Literal

from msgspec import Struct

from memtoll.proxy.wire.types import Usage


class Rates(Struct, frozen=True):
    """USD per million tokens, for calls with more than `above_tokens` of input."""

    above_tokens: int
    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    per_call: float = 0.0
    """USD."""


class Price(Struct, frozen=True):
    label: str
    """Names the row of the price list, for the report."""
    source: Literal["genai-prices", "file", "flag"]
    tiers: tuple[Rates, ...]
    """In rising order, from 0."""

    def rates(self, input_tokens: int) -> Rates:
        """The tier that prices the whole of a call this long."""
        found = self.tiers[0]
        for tier in self.tiers:
            if tier.above_tokens < input_tokens:
                found = tier
        return found

    def cost(self, usage: Usage) -> float:
        """In USD."""
        return self.token_cost(usage) + self.rates(usage.input_tokens).per_call

    def plain_cost(self, input_tokens: int, output_tokens: int) -> float:
        """That of a call which uses no cache."""
        rates = self.rates(input_tokens)
        return (input_tokens * rates.input + output_tokens * rates.output) / 1e6 + rates.per_call

    def lacks_rate_for(self, usage: Usage) -> bool:
        """Long-lived cache writes cost more than others, and the list does not always say how much."""
        if not usage.cache_write_1h_tokens or self.source != "genai-prices":
            return False
        rates = self.rates(usage.input_tokens)
        return 0 < rates.cache_write_1h == rates.cache_write

    def token_cost(self, usage: Usage) -> float:
        """Less the fee for a call. Cache counts over the input are cut to fit: reads first, then writes."""
        rates = self.rates(usage.input_tokens)
        read = min(usage.cache_read_tokens or 0, usage.input_tokens)
        write = min(usage.cache_write_tokens or 0, usage.input_tokens - read)
        write_1h = min(usage.cache_write_1h_tokens or 0, write)
        per_million = (
            (usage.input_tokens - read - write) * rates.input
            + read * rates.cache_read
            + (write - write_1h) * rates.cache_write
            + write_1h * rates.cache_write_1h
            + usage.output_tokens * rates.output
        )
        return per_million / 1e6


def resolved_rates(
    above_tokens: int,
    input: float,
    output: float,
    cache_read: float | None = None,
    cache_write: float | None = None,
    cache_write_1h: float | None = None,
    per_call: float = 0.0,
) -> Rates:
    """A cache rate that is not given is the input rate; that of 1-hour writes is the write rate."""
    read = input if cache_read is None else cache_read
    write = input if cache_write is None else cache_write
    write_1h = write if cache_write_1h is None else cache_write_1h
    return Rates(above_tokens, input, output, read, write, write_1h, per_call)
