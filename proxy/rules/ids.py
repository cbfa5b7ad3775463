"""Rules that say where a call's task or owner is named."""

import re
from collections.abc import Sequence
from typing import Any

from memtoll.proxy.common.secrets import is_credential
from memtoll.proxy.common.settings import StrictTable
from memtoll.proxy.rules.sites import Sites

MAX_ID_LENGTH = 512
NOT_TEXT = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")


class IdRule(StrictTable, frozen=True, kw_only=True):
    """The id is a local variable of a frame on the stack, a field of the request, or one of its headers."""

    site: Sites = ()
    local: str | None = None
    """A name and any keys or attributes, joined by dots: `entry.id`."""
    field: str | None = None
    """A key of the body, with dots for nesting: `metadata.thread`."""
    header: str | None = None
    question: bool = False
    """The local holds a question's text, and the id is the one that `import` gives that question."""

    def __post_init__(self) -> None:
        if sum(map(bool, (self.site, self.field, self.header))) != 1 or bool(self.site) != bool(self.local):
            raise ValueError("give one of `site` with `local`, `field` or `header`")
        if self.local and not re.fullmatch(r"\w+(\.[^.\[\]]+)*", self.local):
            raise ValueError(f"`local` is {self.local!r}. Join names with dots: entry.id, not entry['id']")
        if self.question and not self.local:
            raise ValueError("`question` goes with `site` and `local`")
        if self.header and is_credential(self.header):
            raise ValueError(
                f"the header {self.header!r} may hold a key, which is never stored. Name another"
            )


def as_id(value: Any) -> str | None:
    """Text or a number, made fit to be a tag."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return None
    return NOT_TEXT.sub(" ", str(value).strip()[:MAX_ID_LENGTH]).strip() or None


def id_in_body(rules: Sequence[IdRule], body: Any) -> str | None:
    """The id that the first of these rules finds in a request's JSON."""
    return next(filter(None, (as_id(_follow(body, rule.field)) for rule in rules if rule.field)), None)


def _follow(value: Any, field: str) -> Any:
    for step in field.split("."):
        if isinstance(value, list):
            value = value[int(step)] if step.isdecimal() and int(step) < len(value) else None
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value
