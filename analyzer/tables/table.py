"""Rows under named columns, each row knowing where it came from."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from memtoll.analyzer.tables.values import cell_text
from memtoll.proxy.common.decoding import warn

ID_COLUMNS = ("id", "task_id", "task")
"""Names that mean a task's id in any table."""
_ID_PREFIXES = ("instance", "question", "problem", "sample", "example", "item", "case", "test", "query")
RUNNER_ID_TIERS = (
    ("task_id",),
    ("task", "id", "task_name", "qid", *(f"{prefix}_id" for prefix in _ID_PREFIXES)),
    ("idx", "name", "case", "test", "problem", "item", "タスク", "タスクid"),
)
"""Those and the names that runners' files use, in groups, the surest first."""
RUNNER_ID_COLUMNS = tuple(name for tier in RUNNER_ID_TIERS for name in tier)


def column_key(name: str) -> str:
    """A column's name in one spelling: `Task ID`, `task-id` and `taskId` are all `task_id`."""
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
    encoding_guessed: bool = False
    separator: str = ""
    """Of delimited text."""
    stored: Mapping[str, str] = field(default_factory=dict)
    """For a workbook that was read as it is shown, the value behind each formatted text."""
    path: str = ""
    """Where the rows stand in a JSON document, as `results.details`."""
    keyed: bool = False
    """Each row stood under a key of a JSON object, and not in a list."""

    def where(self, index: int) -> str:
        return f"{self.name}, {self.places[index]}"

    def find(self, name: str) -> str | None:
        """The column called `name`, however it is spelled."""
        if name in self.columns:
            return name
        key = column_key(name).replace("_", "")
        return next((column for column in self.columns if column_key(column).replace("_", "") == key), None)

    def find_first(self, names: Iterable[str]) -> str | None:
        """The column for the first of `names` that has one."""
        return next(filter(None, map(self.find, names)), None)

    def text_rows(self) -> list[dict[str, str]]:
        """Each row's cells as text, without the empty ones."""
        return [{name: text for name, cell in row.items() if (text := cell_text(cell))} for row in self.rows]

    def spelled(self, names: Iterable[str]) -> Self:
        """Rename each column that matches one of `names` to exactly that name."""
        new = {found: name for name in names if (found := self.find(name)) and found != name}
        return self.renamed(new) if new else self

    def renamed(self, new: Mapping[str, str]) -> Self:
        rows = [{new.get(column, column): cell for column, cell in row.items()} for row in self.rows]
        return replace(self, columns=tuple(new.get(column, column) for column in self.columns), rows=rows)

    def with_rows(self, rows: list[dict[str, Any]]) -> Self:
        """The table with each row changed, and the columns that they now have."""
        return replace(self, columns=tuple(dict.fromkeys(key for row in rows for key in row)), rows=rows)

    def only(self, indexes: Sequence[int]) -> Self:
        """The table with these rows alone."""
        return replace(self, rows=[self.rows[i] for i in indexes], places=[self.places[i] for i in indexes])

    def with_column(self, name: str, cells: Iterable[Any]) -> Self:
        return self.with_rows([row | {name: cell} for row, cell in zip(self.rows, cells, strict=True)])

    def with_notes(self, notes: Iterable[str]) -> Self:
        return replace(self, notes=(*self.notes, *notes))

    def warn_of_notes(self) -> Self:
        """Issue the notes as warnings, where the caller has no other way to show them."""
        for note in self.notes:
            warn(note)
        return self
