"""Tables as people save them: CSV, TSV, xlsx, JSON and JSON Lines, in any common encoding.

A file is read right or refused with its line and the fix. What is skipped or guessed is in `Table.notes`.
"""

from collections.abc import Iterable
from pathlib import Path

from memtoll.analyzer.tables.delimited import delimited_table
from memtoll.analyzer.tables.documents import json_table, looks_like_json
from memtoll.analyzer.tables.table import Table, column_key
from memtoll.analyzer.tables.text import decode, read_bytes, read_text, unfenced
from memtoll.analyzer.tables.values import spreadsheet_safe
from memtoll.proxy.common.errors import InputError

__all__ = ["Table", "column_key", "read_table", "read_text", "spreadsheet_safe"]

_ZIP = b"PK\x03\x04"


def read_table(path: str | Path, expect: Iterable[str] = (), *, hints: Iterable[str] = ()) -> Table:
    """Read the rows of a file, whose content decides its format.

    `expect` names columns that the file may have. They help to find the header, the sheet or the list of
    records, and a column that differs from one only in case, spaces or hyphens takes its spelling.
    `hints` help in the same way, and change no spelling.
    """
    path, expected = Path(path), tuple(expect)
    keys = frozenset(map(column_key, (*expected, *hints)))
    data = read_bytes(path)
    if data.startswith(_ZIP):
        from memtoll.analyzer.tables.workbook import workbook_table  # openpyxl is slow to import

        return workbook_table(str(path), data, keys).spelled(expected)
    text, notes = decode(data, str(path))
    text = unfenced(text)
    if not text.strip():
        raise InputError(f"{path} is empty. Check that the program which wrote it finished.")
    read = json_table if looks_like_json(text, path.suffix) else delimited_table
    return read(str(path), text, keys).spelled(expected).noting(notes)
