"""The keys of an outcome's `detail`. A new key is private unless it is added to `TextFreeDetail`."""

from typing import TypedDict


class FieldDetail(TypedDict):
    reason: str | None
    """The code for why the field failed. None if it is right."""
    trace: str | None
    """The code for how far its fact got. None if the task names no evidence."""


class BuilderReplies(TypedDict):
    total: int
    unread: int
    """Those that were empty, or not in the form that the memory asked for."""


class TextFreeDetail(TypedDict, total=False):
    """What quotes no prompt or response, and so may be published without the bodies."""

    fields: dict[str, FieldDetail]
    text_hash: str
    asked: dict[str, str]
    """A hash of each imported column that says what the task asked, by the column's name."""
    usd: float
    """What the runner says that the episode cost."""
    builder_replies: BuilderReplies
    """Those that made its memory, if any could not be read."""


class Detail(TextFreeDetail, total=False):
    question: str
    """What the task asked."""
    expected: str
    """The answer key, as a person would read it."""
    output: str
    """What the agent wrote."""
    recalled: list[int | str]
    """The memory in its prompt: each passage's position among those stored, or else its text."""
