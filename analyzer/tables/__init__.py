"""Tables as people save them: CSV, TSV, xlsx, JSON and JSON Lines, in any common encoding, or gzipped.

A file is read right or refused with its line and the fix. What is skipped or guessed is in `Table.notes`.
"""

import gzip
import re
import zlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from memtoll.analyzer.tables.delimited import delimited_table
from memtoll.analyzer.tables.documents import FindTable, json_table, looks_like_json
from memtoll.analyzer.tables.table import Table, column_key
from memtoll.analyzer.tables.values import spreadsheet_safe
from memtoll.proxy.common.decoding import decode_text, read_bytes, warn
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.text import composed

__all__ = ["Table", "column_key", "read_table", "read_text", "spreadsheet_safe"]

_ZIP = b"PK\x03\x04"
_GZIP = b"\x1f\x8b"
_FENCED = re.compile(r"(\s*)```[\w-]*[ \t]*(\n.*\n)[ \t]*```\s*", re.DOTALL)


def read_text(path: Path, notify: Callable[[str], None] = warn, name: str = "") -> str:
    """A file's text, with accents composed. `notify` is told, under `name`, if its encoding is a guess."""
    return _cleaned(decode_text(read_bytes(path), name or str(path), notify=notify))


def _cleaned(text: str) -> str:
    # Joined files carry a byte-order mark at each joint, exports pad with NUL, and DOS ends with Ctrl-Z.
    return composed(text.replace("\ufeff", "").replace("\x00", "").removesuffix("\x1a"))


def read_table(
    path: str | Path,
    expect: Iterable[str] = (),
    *,
    hints: Iterable[str] = (),
    encoding: str | None = None,
    name: str = "",
    find: FindTable | None = None,
    fill_merged: bool = True,
    as_shown: bool = False,
) -> Table:
    """Read the rows of a file, whose content decides its format.

    `expect` names columns that the file may have. They help to find the header, the sheet or the list of
    records, and a column that differs from one only in case, spaces or hyphens takes its spelling.
    `hints` help in the same way, and change no spelling. Messages call the file `name`, else by its path.
    `find` takes over finding the rows in a JSON document. With `fill_merged`, each row of a workbook's merged
    cell has its value. With `as_shown`, its numbers and times are in their formats, as `15%`.
    """
    path, expected, name = Path(path), tuple(expect), name or str(path)
    keys = frozenset(map(column_key, (*expected, *hints)))
    data = read_bytes(path)
    if data.startswith(_GZIP):
        try:
            data, path = gzip.decompress(data), path.with_name(path.name.removesuffix(".gz") or path.name)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{name} is a damaged gzip file ({error}). Copy it again.") from error
    if data.startswith(_ZIP):
        from memtoll.analyzer.tables.workbook import workbook_table  # openpyxl is slow to import

        return workbook_table(name, data, keys, fill_merged, as_shown).spelled(expected)
    notes: list[str] = []
    text = _cleaned(decode_text(data, name, encoding, notes.append))
    if fenced := _FENCED.fullmatch(text):  # a Markdown code fence around it all; lines keep their numbers
        text = fenced[1] + fenced[2]
    if not text.strip():
        raise InputError(f"{name} is empty. Check that the program which wrote it finished.")
    is_json = looks_like_json(text, path.suffix)
    table = json_table(name, text, keys, find) if is_json else delimited_table(name, text, keys)
    return replace(table.spelled(expected).with_notes(notes), encoding_guessed=bool(notes))
