"""Rows under named columns, each row knowing where it came from."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self


def column_key(name: str) -> str:
    """A column's name less its spelling: `Task ID`, `task-id` and `taskId` are all `task_id`."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.sub(r"[\s_-]+", "_", name.lower()).strip("_")


@dataclass(frozen=True)
class Table:
    name: str
    """The file, as messages call it."""
    columns: tuple[str, ...]
    rows: list[dict[str, Any]]
    """Cells of CSV and xlsx are text, "" when empty. JSON values stay as they are, and keys may be absent."""
    places: list[str]
    """For each row, `line 7` or the like."""
    notes: tuple[str, ...] = ()
    """What was skipped or guessed, for the user."""

    def where(self, index: int) -> str:
        return f"{self.name}, {self.places[index]}"

    def find(self, name: str) -> str | None:
        """The column called `name`, however it is spelled."""
        if name in self.columns:
            return name
        key = column_key(name).replace("_", "")
        return next((column for column in self.columns if column_key(column).replace("_", "") == key), None)

    def spelled(self, names: Iterable[str]) -> Self:
        """The table with each of `names` that it has spelled that way."""
        new = {found: name for name in names if (found := self.find(name)) and found != name}
        if not new:
            return self
        return replace(
            self,
            columns=tuple(new.get(column, column) for column in self.columns),
            rows=[{new.get(column, column): cell for column, cell in row.items()} for row in self.rows],
        )

    def noting(self, notes: Iterable[str]) -> Self:
        return replace(self, notes=(*self.notes, *notes))

    def keeping(self, indexes: Iterable[int]) -> Self:
        kept = list(indexes)
        return replace(self, rows=[self.rows[i] for i in kept], places=[self.places[i] for i in kept])
