"""The spreadsheet that the user marks. A row is known by its id alone, so rows may be sorted or left out."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook

from memtoll.analyzer.db.answers import Answer
from memtoll.analyzer.tables import Table, read_table, spreadsheet_safe
from memtoll.analyzer.tables.grid import Line, grid_table
from memtoll.analyzer.tables.values import cell_text, verdict
from memtoll.harness.ownwork.scoring.answers import without_reasoning
from memtoll.proxy.common.decoding import read_bytes
from memtoll.proxy.common.errors import InputError

_WIDTHS = {"id": 19, "question": 45, "expected": 35, "answer": 60, "correct": 10}
_LONGEST_CELL = 32_000  # Excel holds 32,767 characters
_OTHER_MARKS = {"1": 1.0, "right": 1.0, "0": 0.0}


def write_sheet(path: Path, answers: Sequence[Answer], marks: Mapping[str, bool]) -> None:
    """`marks` are those that the user has given already. An existing file may hold more, so it is kept."""
    forms = {".xlsx": _workbook, ".csv": _csv}
    if path.suffix.lower() not in forms:
        raise InputError(f"Cannot write a sheet as {path.name}. End its name with .xlsx or .csv.")
    if path.exists():
        raise InputError(f"{path} exists, and may hold your marks. Give the new sheet another name.")
    rows = [list(_WIDTHS)]
    for answer in answers:
        mark = "" if answer.id not in marks else "yes" if marks[answer.id] else "no"
        texts = (answer.question, answer.expected, without_reasoning(answer.output).strip())
        rows.append([answer.id, *map(_fitted, texts), mark])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(forms[path.suffix.lower()](rows))


def _fitted(text: str) -> str:
    units = text.encode("utf-16-le")  # as Excel counts
    if len(units) <= 2 * _LONGEST_CELL:
        return text
    return units[: 2 * _LONGEST_CELL].decode("utf-16-le", "ignore") + " [cut to fit the cell]"


def _csv(rows: Sequence[Sequence[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(spreadsheet_safe, row) for row in rows)
    return text.getvalue().encode("utf-8-sig")  # Excel needs the byte-order mark


def _workbook(rows: Sequence[Sequence[str]]) -> bytes:
    from openpyxl import Workbook  # slow to import
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.styles import Alignment, Font

    book = Workbook()
    sheet = book.worksheets[0]
    sheet.title, sheet.freeze_panes = "Marks", "A2"
    for number, row in enumerate(rows, 1):
        for column, text in enumerate(row, 1):
            legal = ILLEGAL_CHARACTERS_RE.sub(" ", text).translate({0xFFFE: " ", 0xFFFF: " "})
            cell = sheet.cell(number, column, legal or None)
            if legal:
                cell.data_type, cell.quotePrefix = "s", True  # never a formula, even after an edit
            cell.alignment, cell.font = Alignment(wrap_text=True, vertical="top"), Font(bold=number == 1)
    for letter, width in zip("ABCDE", _WIDTHS.values(), strict=True):
        sheet.column_dimensions[letter].width = width
    data = io.BytesIO()
    book.save(data)
    return data.getvalue()


def read_marks(path: Path, answers: Sequence[Answer]) -> tuple[dict[str, bool], list[str]]:
    """The marks by answer id, and notes for the user. An empty cell is no mark."""
    table = _read_sheet(path)
    if lacking := [column for column in ("id", "correct") if column not in table.columns]:
        raise InputError(
            f"{table.name} has no column {lacking[0]!r}. Give the marked sheet, with its heading row."
        )
    questions = {answer.id: cell_text(answer.question) for answer in answers}
    asked = set(questions.values()) - {""}
    marks: dict[str, bool] = {}
    unknown = []
    for index, row in enumerate(table.rows):
        id_, question = cell_text(row.get("id")).lower(), cell_text(row.get("question"))
        if not cell_text(row.get("correct")):
            continue
        if id_ not in questions:
            unknown.append(index)
            continue
        if question in asked and question != questions[id_]:
            raise InputError(
                f"{table.where(index)}: the id belongs to another question. Undo any sorting of only some "
                "columns, and sort whole rows."
            )
        mark = _mark(table, index)
        if marks.setdefault(id_, mark) != mark:
            raise InputError(f"{table.where(index)}: {id_} is marked both yes and no. Keep one.")
    notes = list(table.notes)
    if unknown:
        problem = f"{table.where(unknown[0])}: no answer in the store has this id"
        if not marks:
            raise InputError(f"{problem}. Name the store that the sheet came from.", settings=("store",))
        notes.append(f"{problem}. Such marks were left out: {len(unknown)} in all.")
    if not marks:
        raise InputError(f"{table.name} has no marks. Write yes or no in the column 'correct', and save it.")
    return marks, notes


def _read_sheet(path: Path) -> Table:
    """Any table, and also the forms that LibreOffice and older versions of Excel save in."""
    if path.suffix.lower() not in (".ods", ".xls", ".xlsb"):
        return read_table(path, _WIDTHS, fill_merged=False)
    try:
        rows = CalamineWorkbook.from_filelike(io.BytesIO(read_bytes(path))).get_sheet_by_index(0).to_python()
    except CalamineError as error:
        raise InputError(f"Cannot read {path} ({error}). Save it again, as xlsx or CSV.") from error
    texts = (
        [cell_text(cell) if isinstance(cell, float) else str(cell).strip() for cell in row] for row in rows
    )
    lines = [Line(f"row {number}", cells) for number, cells in enumerate(texts, 1) if any(cells)]
    if not lines:
        raise InputError(f"{path} is empty. Check that it was saved after it was filled in.")
    return grid_table(str(path), lines, _WIDTHS.keys()).spelled(_WIDTHS)


def _mark(table: Table, index: int) -> bool:
    text = cell_text(table.rows[index]["correct"])
    mark = _OTHER_MARKS.get(text.lower(), verdict(text))
    if mark is None:
        raise InputError(
            f"{table.where(index)}: {text[:40]!r} is no mark. Write yes or no, or leave it empty."
        )
    return bool(mark)
