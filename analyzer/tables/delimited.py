"""Delimited text: cells separated by commas, semicolons, tabs or bars."""

import csv
import io
import re
from collections.abc import Iterator, Set
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from memtoll.analyzer.tables.grid import HEADER_SEARCH_ROWS, Line, find_header, grid_table
from memtoll.analyzer.tables.table import Table
from memtoll.proxy.common.errors import InputError

_SEPARATORS = "\t;,|"  # in a tie the first wins: a file of semicolons may well hold decimal commas
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*(?=\n)', re.IGNORECASE)  # Excel's first line
_MARKDOWN_RULE = re.compile(r":?-{2,}:?")
_CELL_CHARACTERS = 1 << 30  # a cell may hold a whole transcript


def delimited_table(name: str, text: str, expect: Set[str]) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), _CELL_CHARACTERS))
    if declared := _DECLARED.match(text):
        separator, text = declared[1], text[declared.end() :]
    else:
        separator = max(_SEPARATORS, key=lambda candidate: _fit(name, text, candidate, expect))
    lines = list(_lines(name, text, separator))
    if not lines:
        raise InputError(f"{name} has only empty cells. Check that the program which wrote it finished.")
    advice = f"Put quotes round any value that holds {separator!r}."
    return replace(grid_table(name, lines, expect, ragged_advice=advice), separator=separator)


def _fit(name: str, text: str, separator: str, expect: Set[str]) -> tuple[int, int]:
    """How well a separator explains the file: by its header's names, then by the rows as wide as that."""
    lines: list[Line] = []
    with suppress(InputError):
        lines.extend(islice(_lines(name, text, separator), 2 * HEADER_SEARCH_ROWS))
    if not lines:
        return -1, 0
    header = lines[find_header(lines, expect)]
    width = len(header.cells)
    if width == 1:
        return 0, int(separator == ",") - 1
    return header.matches(expect), sum(len(line.cells) == width for line in lines)


def _lines(name: str, text: str, separator: str) -> Iterator[Line]:
    source = io.StringIO(text)
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True)
    number, offset = 1, 0
    for cells in reader:
        # A stray quote swallows the rows after it, which a strict reading of the same lines reveals.
        if any("\n" in cell for cell in cells):
            try:
                raw = re.sub(r'" +', '"', text[offset : source.tell()])
                list(csv.reader(io.StringIO(raw), delimiter=separator, skipinitialspace=True, strict=True))
            except csv.Error as error:
                raise InputError(
                    f'{name}, line {number}: a quote (") opens a value and is never closed. '
                    "Close it, or double it if it belongs to the value."
                ) from error
        cells = [cell.strip() for cell in cells]
        if any(cells) and not (separator == "|" and all(map(_MARKDOWN_RULE.fullmatch, filter(None, cells)))):
            yield Line(f"line {number}", cells)
        number, offset = reader.line_num + 1, source.tell()
