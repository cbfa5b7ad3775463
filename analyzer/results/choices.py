"""What the user says about how to read result files."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Choices:
    task: str | None = None
    score: str | None = None
    trial: str | None = None
    owner: str | None = None
    answer: str | None = None
    expected: str | None = None
    """This and those above are names of columns."""
    match: str | None = None
    records: str | None = None
    """The path to the rows in a JSON file, as `results.details`."""
    where: Sequence[str] = ()
    """Each as `COLUMN=VALUE`."""
    encoding: str | None = None
    first_rules: bool = False
    """Read as release 0.1.0 did, to recognise the imports and locks that it made."""

    @property
    def columns(self) -> list[str]:
        return list(filter(None, (self.task, self.score, self.trial, self.owner, self.answer, self.expected)))

    @property
    def scores_answers(self) -> bool:
        return bool(self.answer or self.match)
