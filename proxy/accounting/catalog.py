"""Prices from the list that genai-prices installs. It is never updated over the network.

The library matches many names by their beginning, which would price `claude-3-haiku-mine` as
`claude-3-haiku`. So its match counts only if the name adds no more than a namespace and a snapshot's date.
"""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache

from genai_prices import types
from genai_prices.data import providers
from genai_prices.data_snapshot import find_provider_by_id

from memtoll.proxy.accounting.price import Price, Rates, resolved_rates
from memtoll.proxy.wire.paid_tools import FILE_SEARCH, WEB_SEARCH

_NAMESPACE = re.compile(r"^(?:.*/)?(?:(?:[a-z-]+\.)?(?:anthropic|amazon|meta|mistral|openai|qwen|google)\.)?")
_SNAPSHOT = re.compile(
    r"(?:[-@](?:20\d\d-?\d\d-?\d\d|\d\d-\d\d|\d\d-20\d\d|\d{4}|00\d|latest|preview|exp|default)"
    r"|-v\d(?::\d+|(?=@))|(?<=\d)-v1){0,4}[-@]?$"
)
_FINE_TUNE_OWNER = re.compile(r"^(ft:[^:]+):.*|(?<=\.ft)-\w*$")
_GOOGLE_RESOURCE = re.compile(r"^(?:(?:projects/[^/]+/locations/[^/]+/)?publishers/google/)?models/")
_MAX_NAME_CHARACTERS = 300
_STANDARD_TIERS = (None, "default", "standard", "auto", "on_demand")
_TIERS_WITH_OWN_RATES = ("flex", "priority", "fast", "batch")
_ONE_RATE_FOR_ALL_TIERS = ("groq",)
_TOOL_RATES = {WEB_SEARCH: "web_searches_kcount", FILE_SEARCH: "storage_searches_kcount"}

_Listed = tuple[types.Provider, types.ModelInfo]


def listed_price(
    model: str | None, request_model: str | None, upstream: str | None, minute: int, service_tier: str | None
) -> Price | None:
    """The price in force in a minute since the Unix epoch."""
    tier = None if service_tier in _STANDARD_TIERS else service_tier
    listed = _row_of(model, request_model, upstream)
    return row_price(*listed, datetime.fromtimestamp(minute * 60, UTC), tier) if listed else None


def listed_tool_fees(
    model: str | None, request_model: str | None, upstream: str | None, at: float
) -> dict[str, float]:
    """USD for one use of each of the provider's tools that the list has a rate for."""
    if not (listed := _row_of(model, request_model, upstream)):
        return {}
    prices = listed[1].get_prices(datetime.fromtimestamp(at, UTC))
    rates = {tool: getattr(prices, key, None) for tool, key in _TOOL_RATES.items()}
    return {tool: float(rate) / 1000 for tool, rate in rates.items() if isinstance(rate, Decimal)}


def _row_of(model: str | None, request_model: str | None, upstream: str | None) -> _Listed | None:
    listed = _look_up(model or request_model or "", upstream)
    if listed is None and model and request_model and _words(model) == _words(request_model):
        return _look_up(request_model, upstream)  # a snapshot newer than the list, served for its alias
    return listed


@lru_cache(maxsize=1024)
def _look_up(model: str, upstream: str | None) -> _Listed | None:
    if len(model) > _MAX_NAME_CHARACTERS:
        return None
    model = _GOOGLE_RESOURCE.sub("", model.lower())
    hosts = [(provider, model) for provider in providers if re.match(provider.api_pattern, upstream or "")]
    for provider, name in hosts or _likely_makers(model):
        row = provider.find_model(name, all_providers=providers)
        # That its maker serves a model for nothing does not mean that another gateway does.
        if row and _has_name(row, name) and (hosts or row.prices != types.ModelPrice()):
            return provider, row
    return None


def _likely_makers(name: str) -> Iterator[tuple[types.Provider, str]]:
    """For a gateway with no list of its own: who may have made the model, and what they call it."""
    prefix, _, rest = name.partition("/")
    if rest and (named := find_provider_by_id(providers, prefix)):
        yield named, rest
    makers = [provider for provider in providers if provider.model_match]
    claimed = [maker for maker in makers if maker.model_match and maker.model_match.is_match(name)]
    if not rest or name.startswith(("@cf/", "accounts/")):  # any other prefix is someone's own copy
        yield from ((maker, name) for maker in claimed or makers)
    if not rest and _NAMESPACE.sub("", name) != name and (bedrock := find_provider_by_id(providers, "aws")):
        yield bedrock, name


def _stem(name: str) -> str:
    name = _FINE_TUNE_OWNER.sub(r"\1", name.lower())
    return _SNAPSHOT.sub("", _NAMESPACE.sub("", name), count=1)


def _words(name: str) -> tuple[list[str], list[str]]:
    """A name less its snapshot, such that `claude-4.6-sonnet` is `claude-sonnet-4-6`."""
    words = re.split(r"[-.]", _SNAPSHOT.sub("", name[:_MAX_NAME_CHARACTERS].lower(), count=1))
    return [word for word in words if not word.isdigit()], [word for word in words if word.isdigit()]


def _has_name(row: types.ModelInfo, name: str) -> bool:
    stem = _stem(name)
    return any(_stem(spelling) == stem for spelling in (row.id, *_spellings(row.match, name)))


def _spellings(clause: types.MatchLogic, name: str) -> Iterator[str]:
    """The names that a row's rule spells out."""
    if isinstance(clause, types.ClauseOr | types.ClauseAnd):
        for inner in clause.or_ if isinstance(clause, types.ClauseOr) else clause.and_:
            yield from _spellings(inner, name)
    elif isinstance(clause, types.ClauseRegex):
        if clause.regex.endswith("$") and (found := re.search(clause.regex, name)):
            yield found[0]
    else:
        yield from vars(clause).values()


def row_price(
    provider: types.Provider, row: types.ModelInfo, when: datetime, tier: str | None
) -> Price | None:
    """A row of the list as it stood `when`, or None if it has no rates for text tokens in this tier."""
    standard = row.get_prices(when)
    own_row = any(row is model for model in provider.models)  # a reseller does not offer the maker's tiers
    listed = row.get_prices(when, {"service_tier": tier, "speed": tier}) if tier and own_row else standard
    if tier in _TIERS_WITH_OWN_RATES and listed == standard and provider.id not in _ONE_RATE_FOR_ALL_TIERS:
        return None
    given = {key: value for key, value in vars(listed).items() if value is not None}
    # Such a model is not charged by text tokens, and pricing it by them would give far too little.
    makes_media = "output_image_mtok" in given or (
        "output_audio_mtok" in given and "output_mtok" not in given
    )
    if makes_media or (given and not given.keys() & {"input_mtok", "output_mtok", "requests_kcount"}):
        return None
    tiered = [value for value in given.values() if isinstance(value, types.TieredPrices)]
    starts = sorted({0, *(step.start for value in tiered for step in value.tiers)})
    conditions = row.prices if isinstance(row.prices, list) else []
    notes = [_describe(each.constraint) for each in conditions if each.prices is standard and each.constraint]
    notes += [tier] if tier and listed != standard else []
    label = f"{provider.id}/{row.id}" + (f" ({', '.join(notes)})" if notes else "")
    return Price(label, "genai-prices", tuple(_rates(listed, start) for start in starts))


def _rates(listed: types.ModelPrice, above_tokens: int) -> Rates:
    def rate(key: str) -> float | None:
        value = getattr(listed, key)
        if isinstance(value, types.TieredPrices):
            value = [value.base, *(step.price for step in value.tiers if step.start <= above_tokens)][-1]
        return None if value is None else float(value)

    return resolved_rates(
        above_tokens,
        rate("input_mtok") or 0.0,
        rate("output_mtok") or 0.0,
        rate("cache_read_mtok"),
        rate("cache_write_mtok"),
        rate("cache_write_1h_mtok"),
        (rate("requests_kcount") or 0.0) / 1000,
    )


def _describe(constraint: types.StartDateConstraint | types.TimeOfDateConstraint) -> str:
    if isinstance(constraint, types.StartDateConstraint):
        return f"from {constraint.start_date}"
    return f"{constraint.start_time:%H:%M} to {constraint.end_time:%H:%M %Z}".strip()
