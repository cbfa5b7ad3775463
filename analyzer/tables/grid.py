"""Finding the table in a grid of cells: its header may stand below a title, among empty rows and columns."""

import re
from collections import Counter
from collections.abc import Sequence, Set
from typing import NamedTuple

from memtoll.analyzer.tables.table import Table, column_key
from memtoll.proxy.common.errors import InputError

HEADER_SEARCH_ROWS = 50


class Line(NamedTuple):
    place: str
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    def matches(self, expect: Set[str]) -> int:
        return len(expect & set(map(column_key, self.cells)))


def find_header(lines: Sequence[Line], expect: Set[str]) -> int:
    """The index of the line that names most expected columns, else of the first as wide as the table."""
    head = lines[:HEADER_SEARCH_ROWS]
    usual_width = Counter(line.filled for line in reversed(lines)).most_common(1)[0][0]
    wide = next((index for index, line in enumerate(head) if line.filled >= usual_width), 0)
    best = max(range(len(head)), key=lambda index: (head[index].matches(expect), -index))
    # One word, such as "Task" in a title or "pass" in a row, is too little to go by.
    if (matches := head[best].matches(expect)) > 1 or (matches and head[best].filled >= usual_width > 1):
        has_numbers = any(re.fullmatch(r"[-\d.,]+", cell) for cell in head[best].cells)
        if best <= wide or (matches > 1 and not has_numbers):
            return best
    return wide


def grid_table(name: str, lines: Sequence[Line], expect: Set[str], *, ragged_advice: str = "") -> Table:
    """The table in `lines`, none of them empty. With `ragged_advice`, a cell past the header is refused."""
    start = find_header(lines, expect)
    header, body = lines[start], lines[start + 1 :]
    keys = _keys(header)
    # Files joined end to end repeat their header.
    body = [line for line in body if line.cells[0].lower() != header.cells[0].lower() or _keys(line) != keys]
    for line in body:
        if ragged_advice and any(line.cells[len(keys) :]):
            raise InputError(
                f"{name}, {line.place}, has {len(line.cells)} cells, but the header ({header.place}) has "
                f"{len(keys)}. {ragged_advice}"
            )
    columns = {index: cell for index, cell in enumerate(header.cells) if cell}
    for key, count in Counter(keys[index] for index in columns).items():
        if count > 1:
            raise InputError(
                f"{name}, {header.place}: {count} columns are called {header.cells[keys.index(key)]!r}. "
                "Give each its own name."
            )
    # A column with values and no name, such as the index that pandas writes, is called by its position.
    unnamed = {i for line in body for i, cell in enumerate(line.cells) if cell and i not in columns}
    columns = dict(sorted((columns | {index: f"column_{index + 1}" for index in unnamed}).items()))
    rows = [
        {column: line.cells[index] if index < len(line.cells) else "" for index, column in columns.items()}
        for line in body
    ]
    notes = (f"{name}: the header is {header.place}; what stands above it was skipped.",) if start else ()
    return Table(name, tuple(columns.values()), rows, [line.place for line in body], notes)


def _keys(line: Line) -> list[str]:
    return list(map(column_key, line.cells))
