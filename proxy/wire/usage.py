"""Every provider's usage object, read by its shape into one meaning.

Invariants:
- Input includes cache reads and writes; output includes reasoning.
- Every count is a whole number from 0 to `MAX_TOKENS`. Anything else is dropped, and flags the usage.
"""

from typing import Any

from msgspec.structs import replace

from memtoll.proxy.wire.types import Usage
from memtoll.proxy.wire.values import Object, as_object, as_text, objects, pick

# A hundred times the largest context window, and small enough that no sum of calls overflows 64 bits.
MAX_TOKENS = 10**9
MAX_BILLED_USD = 1e6

_TICKS_PER_USD = 1e10


def as_count(value: Any) -> int | None:
    """A number of tokens, also when it is written as 12.0 or "12"."""
    if type(value) is not int:
        is_digits = isinstance(value, str) and value.isascii() and value.isdigit() and len(value) < 20
        if not (is_digits or (isinstance(value, float) and value.is_integer())):
            return None
        value = int(value)
    return value if 0 <= value <= MAX_TOKENS else None


def as_usd(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value <= MAX_BILLED_USD else None


class _Counts:
    """Reads counts, and remembers whether any was absurd."""

    absurd = False

    def __call__(self, *spellings: Any) -> int | None:
        """The first count above 0, since gateways fill the spellings that they do not use with zeros."""
        found = None
        for value in spellings:
            if value is not None:
                count = as_count(value)
                if count:
                    return count
                if count is None:
                    self.absurd = True
                else:
                    found = 0
        return found

    def add(self, *counts: int | None) -> int | None:
        known = [count for count in counts if count is not None]
        return self(sum(known)) if known else None


def read_usage(usage: Object) -> Usage | None:
    """None when it says nothing: gateways that do not count send zeros."""
    count = _Counts()
    if "promptTokenCount" in usage or "totalTokenCount" in usage or "candidatesTokenCount" in usage:
        found = _gemini(usage, count)
    elif not usage.get("prompt_tokens") and "input_tokens_details" not in usage and _excludes_cache(usage):
        found = _anthropic(usage, count)
    else:
        found = _openai(usage, count)
    return (
        found if found.input_tokens or found.output_tokens or found.inconsistent or found.billed_usd else None
    )


def service_tier(usage: Object) -> str:
    """The tier that Anthropic and Gemini name inside the usage."""
    if usage.get("speed") == "fast":
        return "fast"
    return (
        as_text(pick(usage, "service_tier", "serviceTier", "trafficType")).lower().removeprefix("on_demand_")
    )


def _excludes_cache(usage: Object) -> bool:
    return (
        "cache_read_input_tokens" in usage or "cache_creation_input_tokens" in usage or "iterations" in usage
    )


def _openai(usage: Object, count: _Counts) -> Usage:
    get = usage.get
    inner = as_object(get("prompt_tokens_details") or get("input_tokens_details")).get
    outer = as_object(get("completion_tokens_details") or get("output_tokens_details")).get
    prompt = count(get("prompt_tokens"), get("input_tokens"))
    completion = count(get("completion_tokens"), get("output_tokens"))
    reasoning = count(outer("reasoning_tokens"), outer("thinking_tokens"), get("reasoning_tokens"))
    read = count(
        inner("cached_tokens"),
        get("prompt_cache_hit_tokens"),
        get("cache_read_input_tokens"),
        get("cached_tokens"),
        get("num_cached_tokens"),
    )
    write = count(
        inner("cache_write_tokens"),
        inner("cache_creation_tokens"),
        inner("cache_creation_input_tokens"),
        get("cache_creation_input_tokens"),
    )
    write_1h = None
    if write:
        details = inner("cache_creation_token_details") or inner("cache_write_tokens_details")
        lifetimes = as_object(details or get("cache_creation")).get
        write_1h = count(lifetimes("ephemeral_1h_input_tokens"), lifetimes("ttl_12h_tokens"))

    total = count(get("total_tokens"))
    gap = total - (prompt or 0) - (completion or 0) if total else 0
    unexplained = gap < 0
    if gap > 0:
        audio = count(inner("audio_tokens"), get("audio_prompt_tokens"))
        if completion is not None and gap == reasoning:  # xAI leaves reasoning out of the completion
            completion += gap
        elif prompt is None:
            prompt = gap
        elif completion is None:
            completion = gap
        elif gap in (audio, (read or 0) + (write or 0)):
            prompt, unexplained = prompt + gap, True
        else:
            completion, unexplained = completion + gap, True
    return _checked(usage, prompt, completion, read, write, write_1h, reasoning, unexplained or count.absurd)


def _anthropic(usage: Object, count: _Counts) -> Usage:
    steps = objects(usage.get("iterations")) or [usage]  # the top level leaves out compaction and advisors
    whole = _summed(usage, steps, count)
    if len(steps) == 1 or whole.inconsistent:
        return whole
    parts = (
        replace(_summed(step, [step], count), model=as_text(step.get("model")) or None) for step in steps
    )
    return replace(whole, steps=tuple(parts))


def _summed(usage: Object, steps: list[Object], count: _Counts) -> Usage:
    def total(key: str, within: str = "") -> int | None:
        return count.add(
            *[count((as_object(step.get(within)) if within else step).get(key)) for step in steps]
        )

    read = total("cache_read_input_tokens")
    write_1h = total("ephemeral_1h_input_tokens", "cache_creation")
    write = total("cache_creation_input_tokens")
    if write is None:
        write = count.add(total("ephemeral_5m_input_tokens", "cache_creation"), write_1h)
    prompt, output = count.add(total("input_tokens"), read, write), total("output_tokens")
    reasoning = count(as_object(usage.get("output_tokens_details")).get("thinking_tokens"))
    return _checked(usage, prompt, output, read, write, write_1h, reasoning, count.absurd)


def _gemini(usage: Object, count: _Counts) -> Usage:
    get = usage.get
    thoughts = count(get("thoughtsTokenCount"))
    prompt = count.add(count(get("promptTokenCount")), count(get("toolUsePromptTokenCount")))
    output = count.add(count(get("candidatesTokenCount")), thoughts)
    read = count(get("cachedContentTokenCount"))
    total = count(get("totalTokenCount"))
    gap = total - (prompt or 0) - (output or 0) if total else 0
    if gap > 0 and prompt is None:
        prompt, gap = gap, 0
    elif gap > 0:
        output = (output or 0) + gap
    return _checked(usage, prompt, output, read, None, None, thoughts, gap != 0 or count.absurd)


def _checked(
    usage: Object,
    prompt: int | None,
    output: int | None,
    read: int | None,
    write: int | None,
    write_1h: int | None,
    reasoning: int | None,
    suspect: bool,
) -> Usage:
    states_no_output = output == 0 and bool(prompt) and not suspect
    prompt, output = prompt or 0, output or 0
    part_exceeds_whole = (
        (read or 0) + (write or 0) > prompt or (write_1h or 0) > (write or 0) or (reasoning or 0) > output
    )
    return Usage(
        input_tokens=prompt,
        output_tokens=output,
        cache_read_tokens=read,
        cache_write_tokens=write,
        cache_write_1h_tokens=write_1h,
        reasoning_tokens=reasoning,
        states_no_output=states_no_output,
        inconsistent=suspect or part_exceeds_whole,
        billed_usd=_billed_usd(usage),
    )


def _billed_usd(usage: Object) -> float | None:
    cost = pick(usage, "cost", "estimated_cost")
    if cost is None:
        ticks = usage.get("cost_in_usd_ticks")  # xAI's; Azure passes it on as 0
        return (
            ticks / _TICKS_PER_USD
            if type(ticks) is int and 0 < ticks <= MAX_BILLED_USD * _TICKS_PER_USD
            else None
        )
    if isinstance(cost, dict):
        return as_usd(cost.get("total_cost")) if cost.get("currency", "USD") == "USD" else None
    if usage.get("is_byok") is True:  # `cost` is then only OpenRouter's fee, and the provider bills the rest
        fee, rest = as_usd(cost), as_usd(as_object(usage.get("cost_details")).get("upstream_inference_cost"))
        return None if fee is None or rest is None else fee + rest
    return as_usd(cost)
