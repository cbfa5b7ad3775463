"""The history that memories are built from: a table, a folder of text files, or one text file."""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import datetime, time
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from memtoll.analyzer.tables import Table, column_key, read_text
from memtoll.analyzer.tables.values import number
from memtoll.harness.ownwork.inputs import columns
from memtoll.harness.ownwork.inputs.dates import at_time, instant
from memtoll.harness.ownwork.inputs.note_dates import note_dates
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.text import composed, escape_surrogates

_ID_COLUMNS = ("id", "record_id")
_TEXT_COLUMNS = ("text", "content", "note", "body", "message")
_PROSE_SUFFIXES = (".txt", ".md", ".markdown", ".rst")
_DATE_NAME = re.compile(
    r"((created?|creation|sent|posted|session|message)_?)(at|on|date|time|date_?time)?"
    r"|date_?time|time|ts|when|day|datum|fecha|日付|日時|日期"
)
_TIME_NAME = re.compile(
    r"((start|sent|created|message|local)_?)?time(_?stamp|_of_day|_utc| ?_?\(.*\))?|hour|clock|ts|date_?time"
    r"|created_at|(uhr)?zeit|hora|heure|時刻|時間|时间"
)
_DATE_CHARACTERS = 45
_CLUTTER = re.compile(
    r".*~|#.*#|~\$.*|.*\.(bak|orig|swp|tmp)|desktop\.ini|thumbs\.db|.*:zone\.identifier", re.IGNORECASE
)
_RICH_TEXT = "{\\rtf"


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


def read_histories(
    path: Path, owner_column: str | None, first_rules: bool = False
) -> tuple[dict[str | None, tuple[Record, ...]], list[str]]:
    """Each owner's records, oldest first, and notes on what was skipped or assumed.

    In a folder, each owner has a subfolder. With no `owner_column`, the one owner is None.
    """
    if path.is_dir():
        entries, notes = _from_folder(path, first_rules)
        if owner_column:
            entries = [_owned_by_subfolder(entry, path) for entry in entries]
    elif path.suffix.lower() in _PROSE_SUFFIXES:
        if owner_column:
            raise InputError(
                f"{path} cannot say whose each record is. Give `history` a table with the column "
                f"{owner_column!r}, or a folder with a subfolder for each owner."
            )
        entries, notes = _from_paragraphs(path, first_rules)
    else:
        entries, notes = _from_table(path, owner_column, first_rules)
    if empty := [entry.id for entry in entries if not entry.text]:
        notes.append(
            f"The history leaves out {len(empty)} of its records for having no text, such as {empty[0]}."
        )
    entries = [entry for entry in entries if entry.text]
    if not entries:
        raise InputError(
            f"The history {path} holds no text. Give `history` a folder of notes or a table of them."
        )
    undated = [entry.id for entry in entries if entry.when is None]
    if 0 < len(undated) < len(entries):
        notes.append(
            f"{len(undated)} of the history's {len(entries)} records have no date, and count as the oldest: "
            f"{', '.join(undated[:5])}{', ...' if undated[5:] else ''} in {escape_surrogates(path.name)}."
        )
    elif len(undated) > 1:
        order = "their names" if path.is_dir() else "the file"
        notes.append(f"No date was found in the history, so its records are in the order of {order}.")
    if first_rules:
        entries = [it._replace(when=it.when and it.when.replace(tzinfo=None)) for it in entries]
    entries.sort(key=lambda entry: instant(entry.when))
    histories: dict[str | None, list[Record]] = {}
    for name, when, text, owner in entries:
        histories.setdefault(owner, []).append(Record(name, when.date().isoformat() if when else None, text))
    return {owner: tuple(records) for owner, records in histories.items()}, notes


def _owned_by_subfolder(entry: _RawRecord, folder: Path) -> _RawRecord:
    owner, _, name = entry.id.partition("/")
    if not name:
        raise InputError(f"The note {entry.id} in {folder} has no owner. Move it into its owner's subfolder.")
    return entry._replace(id=name, owner=composed(owner))


def _natural_order(name: Path) -> list[str]:
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part.casefold()) for part in name.parts]


def _from_folder(folder: Path, first_rules: bool) -> tuple[list[_RawRecord], list[str]]:
    names = [file.relative_to(folder) for file in folder.rglob("*") if file.is_file()]
    names = [name for name in names if not any(part.startswith(".") for part in name.parts)]
    names = sorted(sorted(names), key=_natural_order)
    clutter = [name for name in names if _CLUTTER.fullmatch(name.name) and not first_rules]
    names = [name for name in names if name not in clutter]
    stems = Counter(name.with_suffix("") for name in names)
    texts, skipped = {}, []
    notes: list[str] = []
    for name in names:
        try:
            text = read_text(folder / name, notes.append, name=f"{folder.name}/{name.as_posix()}").strip()
        except InputError:
            if name.suffix.lower() in _PROSE_SUFFIXES:
                raise
            text = None
        if text is None or (text.startswith(_RICH_TEXT) and not first_rules):
            skipped.append(name)
        else:
            texts[name] = text
    for left_out, what in ((skipped, "not text"), (clutter, "backups or a system's own")):
        if left_out:
            some = ", ".join(escape_surrogates(name.as_posix()) for name in left_out[:5])
            notes.append(f"The history leaves out {len(left_out)} of its files, which are {what}: {some}.")
    paths = [escape_surrogates(name.as_posix()) for name in texts]
    dates, remarks = note_dates(list(texts.values()), paths, paths, first_rules)
    shorts = (name.with_suffix("") if stems[name.with_suffix("")] == 1 else name for name in texts)
    ids = [escape_surrogates(short.as_posix()) for short in shorts]
    return list(map(_RawRecord, ids, dates, texts.values())), notes + remarks


def _from_paragraphs(path: Path, first_rules: bool) -> tuple[list[_RawRecord], list[str]]:
    """A paragraph with no date of its own has that of the one before, as under a heading in a diary."""
    entries, when = [], None
    notes: list[str] = []
    paragraphs = re.split(r"\n\s*\n", read_text(path, notes.append, name=path.name).strip())
    places = [f"{escape_surrogates(path.name)}, paragraph {n}" for n in range(1, len(paragraphs) + 1)]
    dates, remarks = note_dates(paragraphs, [""] * len(paragraphs), places, first_rules)
    for position, (paragraph, own) in enumerate(zip(paragraphs, dates, strict=True), 1):
        when = own or when
        entries.append(_RawRecord(f"record-{position}", when, paragraph.strip()))
    return entries, notes + remarks


def _other_date_column(table: Table, taken: Sequence[str | None]) -> str | None:
    """The one column that holds dates, or of several, the one that is named for a record's own."""

    def holds_dates(column: str) -> bool:
        cells = list(filter(None, columns.texts(table, column)))
        is_named = _DATE_NAME.fullmatch(column_key(column))
        # Under any name, a number or a sentence with a date in it is something else.
        if not is_named and not all(len(it) < _DATE_CHARACTERS and not number(it, ".") for it in cells):
            return False
        try:
            return 2 * sum(map(bool, columns.dates(table, column))) > len(table.rows)
        except InputError:
            return False

    found = [column for column in table.columns if column not in taken and holds_dates(column)]
    found = [column for column in found if _DATE_NAME.fullmatch(column_key(column))] or found
    return found[0] if len(found) == 1 else None


def _with_times(table: Table, date_column: str | None) -> tuple[list[datetime | None], list[str]]:
    """Each row's date, at the time of day that another column gives, and notes."""
    dates = columns.dates(table, date_column)
    if not any(dates) or any(date and date.time() != time() for date in dates):
        return dates, []
    notes = []
    for column in table.columns:
        if column == date_column or not _TIME_NAME.fullmatch(column_key(column)):
            continue
        cells = columns.texts(table, column)
        timed = [
            at_time(date, cell) if date and cell else date for date, cell in zip(dates, cells, strict=True)
        ]
        unread = [index for index, date in enumerate(dates) if date and not timed[index]]
        if unread:
            notes.append(
                f"{table.where(unread[0])}: {column!r} holds no time of that day, such as 15:30, so the "
                "column does not order a day's records."
            )
        elif any(cells):
            return timed, []
    return dates, notes


def _from_table(
    path: Path, owner_column: str | None, first_rules: bool
) -> tuple[list[_RawRecord], list[str]]:
    if path.suffix.lower() == ".rtf":
        raise InputError(f"The history {path} is rich text. Save it as plain text.")
    table = columns.read_input(path, (*_ID_COLUMNS, *columns.DATE_COLUMNS, *_TEXT_COLUMNS), first_rules)
    id_column = table.find_first(_ID_COLUMNS)
    date_column = table.find_first(columns.DATE_COLUMNS)
    text_column = table.find_first(_TEXT_COLUMNS)
    owner_column, owners = columns.owners(table, owner_column)
    if not (date_column or first_rules) and (
        date_column := _other_date_column(table, (id_column, text_column, owner_column))
    ):
        table = table.with_notes([f"The history is dated and ordered by its column {date_column!r}."])
    used = (id_column, date_column, text_column, owner_column)
    others = [column for column in table.columns if column not in used]
    bodies = []
    for row, text in zip(table.rows, columns.texts(table, text_column), strict=True):
        labelled = [f"{column}: {cell}" for column in others if (cell := columns.text_of(row.get(column)))]
        bodies.append("; ".join(filter(None, [*labelled, text])))
    names = columns.ids(table, id_column, "record", within=owners)
    dates, notes = (columns.dates(table, date_column), []) if first_rules else _with_times(table, date_column)
    return list(map(_RawRecord, names, dates, bodies, owners)), [*table.notes, *notes]
