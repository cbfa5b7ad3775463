"""Finding and ordering the names of tasks, owners, metrics and attributes."""

import re
from collections.abc import Iterable

from memtoll.analyzer.tables import column_key


def find_name(name: str, names: Iterable[str]) -> str | None:
    """`name` however it is spelled. `context_id` and `metadata.context_id` find each other."""
    names = sorted(names)
    for spelling in (str, column_key, lambda text: column_key(text.rpartition(".")[2])):
        if fitting := [other for other in names if spelling(other) == spelling(name)]:
            return fitting[0]
    return None


def natural_order(text: str) -> tuple[list[tuple[int, str]], str]:
    """A sort key that puts `task-2` before `task-10`."""
    parts = re.split(r"0*([0-9]+)", text)
    return [(len(part) if index % 2 else 0, part) for index, part in enumerate(parts)], text
