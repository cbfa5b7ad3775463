"""The history that memories are built from: a table, a folder of text files, or one text file."""

import re
from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from memtoll.analyzer.tables import read_table, read_text
from memtoll.harness.ownwork.inputs import columns
from memtoll.harness.ownwork.inputs.dates import find_date
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.text import composed, escape_surrogates

_ID_COLUMNS = ("id", "record_id")
_TEXT_COLUMNS = ("text", "content", "note", "body", "message")
_PROSE_SUFFIXES = (".txt", ".md", ".markdown", ".rst")
_DATED_OPENING = re.compile(
    r"\A\W*(?=\d)(.{8,12})|^\W*(?:date|日付|日期)\W+(.+)", re.IGNORECASE | re.MULTILINE
)
_OPENING_CHARACTERS = 400


class Record(Struct, frozen=True):
    """One piece of past work."""

    id: str
    date: str | None
    """As 2025-03-04."""
    text: str

    def __str__(self) -> str:
        """The record as a model is shown it."""
        return f"[{', '.join(filter(None, (self.id, self.date)))}] {self.text}"


class _RawRecord(NamedTuple):
    id: str
    when: datetime | None
    text: str
    owner: str | None = None


def read_history(path: Path) -> tuple[tuple[Record, ...], list[str]]:
    """The records, oldest first, and notes on what was skipped or assumed."""
    histories, notes = read_histories(path, None)
    return histories[None], notes


def read_histories(
    path: Path, owner_column: str | None
) -> tuple[dict[str | None, tuple[Record, ...]], list[str]]:
    """`read_history` for each owner. In a folder, each owner has a subfolder."""
    if path.is_dir():
        entries, notes = _from_folder(path)
        if owner_column:
            entries = [_owned_by_subfolder(entry, path) for entry in entries]
    elif path.suffix.lower() in _PROSE_SUFFIXES:
        if owner_column:
            raise InputError(
                f"{path} cannot say whose each record is. Give `history` a table with the column "
                f"{owner_column!r}, or a folder with a subfolder for each owner."
            )
        entries, notes = _from_paragraphs(path)
    else:
        entries, notes = _from_table(path, owner_column)
    if empty := [entry.id for entry in entries if not entry.text]:
        notes.append(
            f"The history leaves out {len(empty)} of its records for having no text, such as {empty[0]}."
        )
    entries = [entry for entry in entries if entry.text]
    if not entries:
        raise InputError(
            f"The history {path} holds no text. Give `history` a folder of notes or a table of them."
        )
    if 0 < (undated := sum(entry.when is None for entry in entries)) < len(entries):
        notes.append(
            f"{undated} of the history's {len(entries)} records have no date, and count as the oldest."
        )
    entries.sort(key=lambda entry: entry.when or datetime.min)
    histories: dict[str | None, list[Record]] = {}
    for name, when, text, owner in entries:
        histories.setdefault(owner, []).append(Record(name, when.date().isoformat() if when else None, text))
    return {owner: tuple(records) for owner, records in histories.items()}, notes


def _owned_by_subfolder(entry: _RawRecord, folder: Path) -> _RawRecord:
    owner, _, name = entry.id.partition("/")
    if not name:
        raise InputError(f"The note {entry.id} in {folder} has no owner. Move it into its owner's subfolder.")
    return entry._replace(id=name, owner=composed(owner))


def _opening_date(text: str) -> datetime | None:
    """The date that a note begins with, or gives as `date:` near its top."""
    found = _DATED_OPENING.finditer(text[:_OPENING_CHARACTERS])
    return next(filter(None, (find_date(line[1] or line[2]) for line in found)), None)


def _natural_order(name: Path) -> list[str]:
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part.casefold()) for part in name.parts]


def _from_folder(folder: Path) -> tuple[list[_RawRecord], list[str]]:
    names = [file.relative_to(folder) for file in folder.rglob("*") if file.is_file()]
    names = [name for name in names if not any(part.startswith(".") for part in name.parts)]
    stems = Counter(name.with_suffix("") for name in names)
    entries, skipped = [], []
    notes: list[str] = []
    for name in sorted(sorted(names), key=_natural_order):
        try:
            text = read_text(folder / name, notes.append, name=f"{folder.name}/{name.as_posix()}").strip()
        except InputError:
            if name.suffix.lower() in _PROSE_SUFFIXES:
                raise
            skipped.append(escape_surrogates(name.as_posix()))
            continue
        short = name.with_suffix("") if stems[name.with_suffix("")] == 1 else name
        entries.append(
            _RawRecord(
                escape_surrogates(short.as_posix()), find_date(name.as_posix()) or _opening_date(text), text
            )
        )
    if skipped:
        notes.append(
            f"The history leaves out {len(skipped)} of its files, which are not text: "
            f"{', '.join(skipped[:5])}."
        )
    return entries, notes


def _from_paragraphs(path: Path) -> tuple[list[_RawRecord], list[str]]:
    """A paragraph with no date of its own has that of the one before, as under a heading in a diary."""
    entries, when = [], None
    notes: list[str] = []
    for number, paragraph in enumerate(
        re.split(r"\n\s*\n", read_text(path, notes.append, name=path.name).strip()), 1
    ):
        when = _opening_date(paragraph) or when
        entries.append(_RawRecord(f"record-{number}", when, paragraph.strip()))
    return entries, notes


def _from_table(path: Path, owner_column: str | None) -> tuple[list[_RawRecord], list[str]]:
    table = read_table(path, (*_ID_COLUMNS, *columns.DATE_COLUMNS, *_TEXT_COLUMNS), name=path.name)
    id_column = columns.first_column(table, _ID_COLUMNS)
    date_column = columns.first_column(table, columns.DATE_COLUMNS)
    text_column = columns.first_column(table, _TEXT_COLUMNS)
    owner_column, owners = columns.owners(table, owner_column)
    used = (id_column, date_column, text_column, owner_column)
    others = [column for column in table.columns if column not in used]
    bodies = []
    for row, text in zip(table.rows, columns.texts(table, text_column), strict=True):
        labelled = [f"{column}: {cell}" for column in others if (cell := columns.text_of(row.get(column)))]
        bodies.append("; ".join(filter(None, [*labelled, text])))
    names = columns.ids(table, id_column, "record", within=owners)
    entries = map(_RawRecord, names, columns.dates(table, date_column), bodies, owners)
    return list(entries), list(table.notes)
