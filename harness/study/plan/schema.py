"""The keys that every `study.toml` has. `docs/study-file.md` is their reference.

Each kind of study subclasses `Plan` to add its own keys, so the whole file is checked in one pass.
"""

import itertools
import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field
from msgspec.structs import force_setattr

from memtoll.analyzer.stats.sequential import MOST_LOOKS, USUAL_LOOKS
from memtoll.proxy.accounting.user_prices import Prices

Split = Literal["test", "dev"]
TomlValue = str | int | float | bool
"""A setting as TOML lets it be written. `as_text` gives the form that cells and commands get."""

MOST_TRIALS = 10_000
"""More is a slip of the keyboard, and only to list that work would exhaust the memory."""

Name = Annotated[str, Meta(min_length=1)]
Count = Annotated[int, Meta(ge=1)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Rate = Annotated[float, Meta(ge=0)]
Positive = Annotated[float, Meta(gt=0)]


def as_text(value: TomlValue) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def as_texts(values: Mapping[str, TomlValue]) -> dict[str, str]:
    return {name: as_text(value) for name, value in sorted(values.items())}


class PlanTable(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The base of every table in the file."""


class _ClaimTable(PlanTable, frozen=True, kw_only=True, tag_field="kind"):
    name: str = ""
    """The claim in the author's words."""
    at: dict[str, TomlValue] = {}
    """The factor values that it is about. It must hold at every value of a factor that is not named."""


class Gain(_ClaimTable, frozen=True, kw_only=True, tag="gain"):
    arm: str
    at_least: Annotated[float, Meta(ge=-1, le=1)] = 0.0


class GainShrinks(_ClaimTable, frozen=True, kw_only=True, tag="gain-shrinks"):
    arm: str
    factor: str
    from_value: TomlValue | None = field(name="from", default=None)
    to_value: TomlValue | None = field(name="to", default=None)
    """Unless given: the factor's least and greatest values."""


class SomeArmBelow(_ClaimTable, frozen=True, kw_only=True, tag="some-arm-below"):
    arms: tuple[str, ...] = ()
    """Unless given: all but the baseline."""


class HurtsAndHelps(_ClaimTable, frozen=True, kw_only=True, tag="hurts-and-helps"):
    arm: str
    by: Name
    hurts: TomlValue
    helps: TomlValue


class HarmUnder(_ClaimTable, frozen=True, kw_only=True, tag="harm-under"):
    arm: str
    rate: Annotated[float, Meta(gt=0, le=1)]
    by: Name = "group"
    group: TomlValue | None = None
    """Unless given: all tasks."""


class CostWithin(_ClaimTable, frozen=True, kw_only=True, tag="cost-within"):
    arm: str
    ratio: Positive
    margin: Fraction


class Learns(_ClaimTable, frozen=True, kw_only=True, tag="learns"):
    arm: str


Claim = Gain | GainShrinks | SomeArmBelow | HurtsAndHelps | HarmUnder | CostWithin | Learns


class Primary(PlanTable, frozen=True, kw_only=True):
    arm: str
    at: dict[str, TomlValue] = {}


class AnalysisSettings(PlanTable, frozen=True, kw_only=True):
    """The options of `memtoll report` that a plan fixes beforehand."""

    metric: Name | None = None
    score_range: tuple[float, float] = (0.0, 1.0)
    pass_mark: float | None = None
    by: tuple[Name, ...] = ()
    cluster: Name | None = None
    margin: Fraction | None = None
    primary: Primary | None = None
    uses: Count | None = None
    errors_fail: bool = False
    lower_is_better: bool | None = None


class StoppingSettings(PlanTable, frozen=True, kw_only=True):
    looks: Annotated[int, Meta(ge=1, le=MOST_LOOKS)] = USUAL_LOOKS


class Plan(PlanTable, frozen=True, kw_only=True):
    name: Name
    """What tells this study's runs from others in the store."""
    kind: str = "commands"
    question: str = ""
    scope: str = ""
    """What the verdict does not reach beyond, in the author's words."""
    baseline: Name
    factors: dict[Name, tuple[TomlValue, ...]] = {}
    trials: Annotated[int, Meta(ge=1, le=MOST_TRIALS)] = 1
    orders: Annotated[int, Meta(ge=1, le=MOST_TRIALS)] | None = None
    builds: Annotated[int, Meta(ge=1, le=MOST_TRIALS)] | None = None
    """Each order, and each build, is one trial. So either of these sets `trials`."""
    seed: int = 0
    model: Name | None = None
    upstream: Name | None = None
    price: tuple[Rate, Rate] | None = None
    prices: dict[str, Any] = {}
    max_spend: Positive | None = None
    parallel: Count = 1
    timeout: Positive | None = None
    """Seconds for one job: a cell's tasks in one trial."""
    couple: bool = False
    analysis: AnalysisSettings = AnalysisSettings()
    stopping: StoppingSettings | None = None
    claims: tuple[Claim, ...] = ()

    def __post_init__(self) -> None:
        for key in ("max_spend", "timeout"):
            if not math.isfinite(getattr(self, key) or 0):
                raise ValueError(f"`{key}` must be a finite number; leave it out for no limit")
        for name, values in self.factors.items():
            texts = [as_text(value) for value in values]
            if not texts or "" in texts or len(set(texts)) < len(texts):
                raise ValueError(f"the factor {name!r} needs one or more values, each given once")
        for key in ("orders", "builds"):
            if count := getattr(self, key):
                if self.trials not in (1, count) or self.orders not in (None, count):
                    raise ValueError(
                        "each order and each build is one trial, so `orders`, `builds` and `trials` cannot "
                        f"differ; keep `{key}` alone"
                    )
                force_setattr(self, "trials", count)

    def own_prices(self) -> Prices:
        """`prices`, with `price` for every other model."""
        flat = {"*": {"input": self.price[0], "output": self.price[1]}} if self.price else {}
        return Prices.from_table(flat | self.prices)

    def levels(self) -> list[dict[str, str]]:
        """Every combination of factor values. Each arm is a cell at each."""
        return [
            as_texts(dict(zip(self.factors, values, strict=True)))
            for values in itertools.product(*self.factors.values())
        ]
