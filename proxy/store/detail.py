"""The keys of an outcome's `detail`. A new key is private unless it is added to `TextFreeDetail`."""

from typing import TypedDict


class FieldDetail(TypedDict):
    reason: str | None
    """The code for why the field failed. None if it is right."""
    trace: str | None
    """The code for how far its fact got. None if the task names no evidence."""


class TextFreeDetail(TypedDict, total=False):
    """What quotes no prompt or response, and so may be published without the bodies."""

    fields: dict[str, FieldDetail]
    text_hash: str
    asked: dict[str, str]
    """A hash of each imported column that says what the task asked, by the column's name."""
    usd: float
    """What the runner says that the episode cost."""


class Detail(TextFreeDetail, total=False):
    question: str
    """What the task asked."""
    expected: str
    """The answer key, as a person would read it."""
    output: str
    """What the agent wrote."""
    recalled: list[int | str]
    """The memory in its prompt: each passage's position among those stored, or else its text."""
