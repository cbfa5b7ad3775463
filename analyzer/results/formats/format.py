"""What memtoll needs to know about one kind of result file."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from memtoll.analyzer.tables import Table


@dataclass(frozen=True, kw_only=True)
class ResultFormat:
    """Columns go by their `column_key`; a nested JSON value goes by its path, as in `metadata.context_id`."""

    name: str
    signature: tuple[str, ...]
    """A file with all of these columns is of this format."""
    files: str = "*"
    """What its name must match too, where the columns alone could be anyone's."""
    needs_objects: tuple[str, ...] = ()
    """Columns that must hold JSON objects too."""
    records: str = ""
    """The path to the rows, in a JSON document that has other lists."""
    task: str
    trial: str | None = None
    scores: tuple[str, ...]
    """The first of these that the file has is the score. `*` stands for any part of a name."""
    tokens: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For a field of `TokenColumns`, the columns that add up to it."""
    latency: str | None = None
    usd: str | None = None
    """The column of the dollars that the agent's own calls cost."""
    keep: tuple[str, ...] = ("*",)
    derived: tuple[str, ...] = ()
    """Of the other columns, those that match a pattern of `keep` and none of `derived` are kept."""
    texts: Mapping[str, str] = field(default_factory=dict)
    """The columns of the `question`, the `expected` answer and the `output`, whatever their names."""
    prepare: Callable[[Table, Sequence[Path]], Table] | None = None
    """Makes one row for each task, where the file needs it. It is also given every file being imported."""
    caveat: str | None = None
    """What the user should know about the runner's figures."""

    def fits(self, table: Table) -> bool:
        return (
            fnmatchcase(Path(table.name).name, self.files)
            and all(map(table.find, self.signature))
            and all(any(isinstance(row.get(c), dict) for row in table.rows) for c in self.needs_objects)
        )
