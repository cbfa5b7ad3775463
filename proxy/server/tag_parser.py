"""Reading a call's tags from its headers and its base URL.

Invariants:
- A header is stronger than the base URL, and both are stronger than the command's flags.
- A tag is accepted whole or refused: nothing is guessed, except that a long call site is cut short.
"""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from msgspec import Struct

from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.settings import did_you_mean
from memtoll.proxy.rules.ids import MAX_ID_LENGTH, NOT_TEXT

HEADER_PREFIX = "x-memtoll-"
URL_PREFIX = "/t/"
MAX_FACTORS = 32
MAX_TRIAL = 999_999_999
MAX_SITE_LENGTH = 8192

_NAMES = ("purpose", "task", "owner", "arm", "trial", "run", "factor", "token", "host", "site")


class CellTrial(NamedTuple):
    """A cell and a trial: what the command's flags give to a call that does not say."""

    cell: CellKey
    trial: int | None

    @classmethod
    def of(cls, holder: Any) -> "CellTrial":
        """From anything that has `arm`, `factors` and `trial`."""
        return cls(CellKey.of(holder.arm, holder.factors), holder.trial)


class Tags(Struct, frozen=True, kw_only=True):
    """What a call says about itself."""

    purpose: str | None = None
    task: str | None = None
    owner: str | None = None
    arm: str | None = None
    trial: int | None = None
    run: str | None = None
    factors: dict[str, str] = {}
    site: tuple[str, ...] = ()
    host: str | None = None
    """The origin that a captured call was meant for."""

    def over(self, flags: CellTrial) -> CellTrial:
        """`flags`, with these tags taking precedence."""
        cell = CellKey(self.arm or flags.cell.arm, flags.cell.factors | self.factors)
        return CellTrial(cell, self.trial or flags.trial)


def check_tag(name: str, value: str) -> str:
    if not value.strip():
        raise InputError(f"The {name} is empty. Give it a value, or leave it out.")
    if len(value) > MAX_ID_LENGTH:
        raise InputError(f"The {name} is longer than {MAX_ID_LENGTH} characters. Shorten it.")
    if NOT_TEXT.search(value):
        raise InputError(f"The {name} holds a control character or is not UTF-8. Give plain text.")
    return value


def check_cell(arm: str | None, factors: Mapping[str, str], trial: int | None) -> None:
    if arm is not None:
        check_tag("arm", arm)
    if len(factors) > MAX_FACTORS:
        raise InputError(f"There are more than {MAX_FACTORS} factors. Keep only the settings that you vary.")
    for name, value in factors.items():
        check_tag("factor's name", name)
        check_tag(f"factor {name[:40]!r}", value)
    if trial is not None and not 1 <= trial <= MAX_TRIAL:
        raise InputError(f"The trial is {trial}. Trials count from 1, up to {MAX_TRIAL:,}.")


def url_prefix(tags: Mapping[str, str]) -> str:
    """What goes between the proxy's address and `/v1` to tag every call sent there."""
    items = ",".join(f"{name}={quote(value, safe='')}" for name, value in tags.items())
    return f"{URL_PREFIX}{items}" if items else ""


def split_target(target: str) -> tuple[list[str], str]:
    """The `name=value` items of any `/t/…` prefixes, still percent-encoded, and the target without them."""
    items: list[str] = []
    while target.startswith(URL_PREFIX):
        prefix, *rest = re.split(r"(?=[/?])", target[len(URL_PREFIX) :], maxsplit=1)
        items += prefix.split(",")
        target = "/" + "".join(rest).removeprefix("/")
    return items, target


def presented_tokens(url_items: Iterable[str], headers: Iterable[tuple[str, str]]) -> list[str]:
    """The access tokens that a call carries, whatever state its other tags are in."""
    in_url = [unquote(item.removeprefix("token=")) for item in url_items if item.startswith("token=")]
    return in_url + [value for name, value in headers if name == "token"]


@functools.lru_cache(maxsize=256)  # the calls of one task and purpose repeat their tags
def read_tags(url_items: tuple[str, ...], headers: tuple[tuple[str, str], ...]) -> Tags:
    """`headers` have lower-case names, less `HEADER_PREFIX`."""
    weak, weak_factors = _read(_url_pairs(url_items))
    found, factors = _read(headers)
    found, factors = weak | found, weak_factors | factors
    found.pop("token", None)
    if trial := found.get("trial"):
        if not (trial.isascii() and trial.isdigit()):
            raise InputError(f"The trial {trial[:40]!r} is not a whole number. Trials count from 1.")
        found["trial"] = int(trial)
    check_cell(None, factors, found.get("trial"))
    return Tags(factors=factors, **found)


def _url_pairs(items: Iterable[str]) -> Iterator[tuple[str, str]]:
    for item in items:
        name, equals, value = item.partition("=")
        if not equals:
            raise InputError(
                f"The tag {item[:40]!r} in the base URL is not NAME=VALUE. "
                "Write it as in /t/arm=ace,purpose=curation/v1."
            )
        kind, dot, factor = name.partition(".")
        yield ("factor", f"{factor}={value}") if dot and kind.lower() == "factor" else (name.lower(), value)


def _read(pairs: Iterable[tuple[str, str]]) -> tuple[dict[str, Any], dict[str, str]]:
    found: dict[str, Any] = {}
    factors: dict[str, str] = {}
    for name, value in pairs:
        if name == "site":
            found[name] = _frames(value[:MAX_SITE_LENGTH])
        elif name == "factor":
            for factor, level in _factors(value):
                _set_once(factors, factor, level, f"factor {factor[:40]!r}")
        elif name in _NAMES:
            _set_once(found, name, check_tag(name, _decode(value)), name)
        else:
            raise InputError(
                f"There is no tag {name[:40]!r}.{did_you_mean(name[:40], _NAMES)} The tags are purpose, "
                "task, owner, arm, trial, run and factor, as in factor=budget=16000."
            )
    return found, factors


def _set_once(found: dict[str, Any], name: str, value: str, what: str) -> None:
    if found.setdefault(name, value) != value:
        raise InputError(f"The {what} is given twice, with different values. Give one.")


def _decode(value: str) -> str:
    return unquote(value, errors="surrogateescape").strip()


def _factors(text: str) -> Iterator[tuple[str, str]]:
    encoded_whole = "=" not in text
    for setting in (_decode(text) if encoded_whole else text).split(","):
        name, equals, value = setting.partition("=")
        if not equals:
            raise InputError(f"The factor {setting[:40]!r} is not NAME=VALUE. Write it as in budget=16000.")
        yield (name.strip(), value.strip()) if encoded_whole else (_decode(name), _decode(value))


@functools.lru_cache(maxsize=256)
def _frames(site: str) -> tuple[str, ...]:
    return tuple(unquote(frame.strip()) for frame in site.split(",") if frame.strip())
