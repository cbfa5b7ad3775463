"""The errors and notices that a user sees. Each says what was wrong, where, and what to do.

Invariants:
- No code reads or rewrites a message's wording. What a caller needs to know is in `code`.
- Library code names no flag, since the same setting is `--max-spend` on a command line and `max_spend` in a
  study's file. It gives advice in plain words and lists the `settings` concerned, which the front end spells.
  A whole command, such as `memtoll check --rebuild`, is right everywhere and may be quoted.
"""

from collections.abc import Callable
from dataclasses import dataclass

Spelling = Callable[[str], str]
"""From a setting's name, such as `max_spend`, to what the user of one front end types."""


def as_flag(setting: str) -> str:
    return f"--{setting.replace('_', '-')}"


@dataclass(frozen=True)
class Notice:
    """Something to tell the user."""

    text: str
    settings: tuple[str, ...] = ()
    """Those that the advice in `text` is about, named as in Python: `max_spend`, `score_column`."""
    code: str = ""

    def worded(self, spell: Spelling) -> str:
        """The text, and then its settings as the front end spells them."""
        return f"{self.text} See {', '.join(map(spell, self.settings))}." if self.settings else self.text


class MemtollError(Exception):
    """A job or a check failed. The command exits with status 1."""

    exit_status = 1

    def __init__(self, message: str, *, settings: tuple[str, ...] = (), code: str = "") -> None:
        super().__init__(message)
        self.notice = Notice(message, settings, code)


class InputError(MemtollError):
    """Bad usage or bad input. The command exits with status 2."""

    exit_status = 2


class TapeError(MemtollError):
    """The tape cannot be written."""
