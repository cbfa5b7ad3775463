"""Which price a call has: the user's row for its model, else the user's flat price, else the price list's."""

import functools
import json
import re
import time
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

import msgspec
from msgspec import Meta, Struct

from memtoll.proxy.accounting.price import Price, resolved_rates
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.settings import convert, read_settings

_MAX_RATE = 1e9
_DATE = re.compile(r"[-@]20\d\d-?\d\d-?\d\d$")
_DECIMAL_COMMAS = re.compile(r"\d+,\d+, \d+,\d+|0,\d+,\d+,\d+")
_EXAMPLE = 'Give each model a table, such as ["my-model"] with input = 0.20 and output = 1.20.'

_Rate = Annotated[float, Meta(ge=0, le=_MAX_RATE)]


class _RateTable(Struct, kw_only=True, forbid_unknown_fields=True):
    input: _Rate
    output: _Rate
    cache_read: _Rate | None = None
    cache_write: _Rate | None = None
    cache_write_1h: _Rate | None = None


class _TierTable(_RateTable, kw_only=True):
    above_tokens: Annotated[int, Meta(gt=0, le=10**12)]


class _ModelTable(_RateTable, kw_only=True):
    per_call: _Rate = 0.0
    tiers: list[_TierTable] = []


class Prices(Struct, frozen=True, omit_defaults=True):
    models: dict[str, Price] = {}
    """By the model's name in lower case."""
    flat: Price | None = None

    @classmethod
    def from_options(cls, price: str | Sequence[float] | None, file: Path | None) -> Self:
        """From one price for every model, as numbers or as text with commas, and a file of prices."""
        rows = cls.from_table(_read_file(file), str(file)) if file is not None else cls()
        return cls(rows.models, rows.flat if price is None else _flat_price(price))

    @classmethod
    def from_table(cls, table: Mapping[str, Any], where: str = "[prices]") -> Self:
        """From a table of models and their rates. The model `*` stands for every other."""
        models: dict[str, Price] = {}
        for name, row in _rows(table, where):
            if name.lower() in models:
                raise InputError(f"{where}: {name!r} is priced twice; letter case does not count. Keep one.")
            models[name.lower()] = _row_price(name, row, f"{where}, model {name!r}")
        flat = models.pop("*", None)
        return cls(models, flat)

    @classmethod
    def loads(cls, text: str | None) -> Self:
        return msgspec.json.decode(text, type=cls) if text else cls()

    def dumps(self) -> str | None:
        """None when the user gave no prices."""
        return None if self == Prices() else msgspec.json.encode(self, order="deterministic").decode()

    def own(self, model: str | None, request_model: str | None = None) -> Price | None:
        """The user's price: for the name reported, the name sent, or either less a snapshot's date."""
        if self.models:
            names = [name.lower() for name in (model, request_model) if name]
            for name in (*names, *(_DATE.sub("", name) for name in names)):
                if name in self.models:
                    return self.models[name]
        return self.flat

    def of_service(self, *names: str | None) -> Price | None:
        """A memory service's fee: the row with one of its names, else a `per_call` given for everything."""
        named = (self.models.get(name.lower()) for name in names if name)
        return next(filter(None, named), self.flat if self.flat and self.flat.tiers[0].per_call else None)

    def find(
        self,
        model: str | None,
        request_model: str | None = None,
        upstream: str | None = None,
        at: float | None = None,
        service_tier: str | None = None,
    ) -> Price | None:
        """The price of a call to the URL `upstream` at the time `at`, which is now by default."""
        price = self.own(model, request_model)
        if price or not (model or request_model):
            return price
        when = time.time() if at is None else at
        return _listed_price(model, request_model, upstream, int(when // 60), service_tier)


@functools.lru_cache(maxsize=1024)
def _listed_price(
    model: str | None, request_model: str | None, upstream: str | None, minute: int, service_tier: str | None
) -> Price | None:
    from memtoll.proxy.accounting import catalog  # slow to load

    return catalog.listed_price(model, request_model, upstream, minute, service_tier)


def _flat_price(price: str | Sequence[float]) -> Price:
    parts = [part.strip().removeprefix("$") for part in price.split(",")] if isinstance(price, str) else price
    try:
        rates = [float(part) for part in parts]
    except (ValueError, TypeError):
        rates = []
    if not 2 <= len(rates) <= 4 or not all(0 <= rate <= _MAX_RATE for rate in rates):
        raise InputError(
            f"The price {price!r} is not IN,OUT[,CACHE_READ[,CACHE_WRITE]]. Give two to four numbers, none "
            "negative, in USD per million tokens, such as 0.20,1.20.",
            settings=("price",),
        )
    if isinstance(price, str) and _DECIMAL_COMMAS.fullmatch(price.strip()) and rates[1]:
        raise InputError(
            f"The price {price!r} seems to have decimal commas. Use points: 0.20,1.20.", settings=("price",)
        )
    # Tapes and reports hold this label, so it stays as it was released.
    label = "--price " + ",".join(f"{rate:.10g}" for rate in rates)
    return Price(label, "flag", (resolved_rates(0, *rates),))


def _read_file(file: Path) -> dict[str, Any]:
    text = read_settings(file)
    is_json = text.lstrip().startswith("{") or file.suffix.lower() == ".json"
    try:
        table = json.loads(text, object_pairs_hook=_without_repeats) if is_json else tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{file} is not valid {'JSON' if is_json else 'TOML'}: {error}. {_EXAMPLE}"
        ) from error
    if not isinstance(table, dict) or not table:
        raise InputError(f"{file} names no model. {_EXAMPLE}")
    return table


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"the key {key!r} is given twice")
        table[key] = value
    return table


def _rows(table: Mapping[str, Any], where: str) -> list[tuple[str, Any]]:
    """Each model and its rates, also where they stand under `[prices]` or `[models]`."""
    rows = []
    for name, row in table.items():
        if not isinstance(row, dict):
            raise InputError(f"{where}: {name!r} is not a model with its rates. {_EXAMPLE}")
        if not row or not all(isinstance(inner, dict) for inner in row.values()):
            rows.append((name, row))
        elif name in ("prices", "models"):
            rows += _rows(row, where)
        else:  # TOML reads [gpt-4.1] as the table `1` inside the table `gpt-4`
            rows += _rows({f"{name}.{rest}": inner for rest, inner in row.items()}, where)
    return rows


def _row_price(name: str, table: Any, where: str) -> Price:
    if table.keys() == {"per_call"}:  # a service, which is not charged by tokens
        table = {"input": 0, "output": 0, **table}
    row = convert(table, _ModelTable, where)
    tiers: dict[int, _RateTable] = {0: row}
    for tier in row.tiers:
        if tiers.setdefault(tier.above_tokens, tier) is not tier:
            raise InputError(f"{where}: two tiers have above_tokens = {tier.above_tokens}. Keep one.")
        for key in ("cache_read", "cache_write", "cache_write_1h"):
            if getattr(row, key) is not None and getattr(tier, key) is None:
                raise InputError(
                    f"{where}: the tier above {tier.above_tokens:,} tokens has no {key}, though the model "
                    "has one. Give that rate for the tier too."
                )
    rates = (
        resolved_rates(above, r.input, r.output, r.cache_read, r.cache_write, r.cache_write_1h, row.per_call)
        for above, r in sorted(tiers.items())
    )
    return Price(name, "file", tuple(rates))
