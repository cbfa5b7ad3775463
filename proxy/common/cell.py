"""A cell, which is an arm at one value of every factor; the order of factor values; and names for runs."""

import re
import time
from collections.abc import Iterable, Mapping
from secrets import token_hex

from msgspec import Struct

from memtoll.proxy.common.errors import InputError

UNNAMED_ARM = "unnamed"
_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*([km]?)", re.IGNORECASE)


class CellKey(Struct, frozen=True):
    """Which cell something belongs to. It can be hashed, and its JSON is `{"arm": …, "factors": {…}}`."""

    arm: str
    """Empty for calls that were recorded with none."""
    factors: dict[str, str] = {}

    @classmethod
    def of(cls, arm: str | None, factors: Mapping[str, str]) -> "CellKey":
        return CellKey(arm or "", dict(factors))

    @property
    def key(self) -> "CellKey":
        """The cell alone, where a subclass adds fields."""
        return CellKey(self.arm, self.factors)

    @property
    def label(self) -> str:
        return cell_label(self.arm or UNNAMED_ARM, self.factors)

    def __hash__(self) -> int:
        return hash((self.arm, frozenset(self.factors.items())))


def parse_factors(settings: Iterable[str]) -> dict[str, str]:
    """Read `NAME=VALUE` settings."""
    factors: dict[str, str] = {}
    for setting in settings:
        name, _, value = (part.strip() for part in setting.partition("="))
        if not name or not value:
            raise InputError(f"The factor {setting!r} is not NAME=VALUE. Write it as in budget=16000.")
        if factors.setdefault(name, value) != value:
            raise InputError(f"The factor {name!r} is both {factors[name]!r} and {value!r}. Give one value.")
    return dict(sorted(factors.items()))


def value_order(value: str) -> tuple[int, float, str]:
    """A sort key: numbers such as `16000` and `16k` by size, then other text."""
    if number := _NUMBER.fullmatch(value.strip()):
        return 0, float(number[1]) * {"": 1, "k": 1e3, "m": 1e6}[number[2].lower()], value
    return 1, 0.0, value


def cell_label(arm: str, factors: Mapping[str, str]) -> str:
    """A cell as people read it: `ace budget=16000`."""
    return " ".join([arm, *(f"{name}={value}" for name, value in sorted(factors.items()))])


def new_run_name(arm: str | None, factors: Mapping[str, str]) -> str:
    """A name that no other run has, and that needs no quoting in a shell."""
    words = re.findall(r"[\w.]+", " ".join([arm or "run", *(factors[name] for name in sorted(factors))]))
    return "-".join(["-".join(words)[:60] or "run", time.strftime("%Y%m%d-%H%M%S"), token_hex(3)])
