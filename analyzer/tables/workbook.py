"""Excel workbooks, with each cell read as text."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Set
from dataclasses import replace
from typing import Any

import openpyxl
from openpyxl.worksheet.cell_range import CellRange

from memtoll.analyzer.tables.display import DateCell, displayed, displayed_date
from memtoll.analyzer.tables.grid import Line, find_header, grid_table
from memtoll.analyzer.tables.table import Table
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.text import composed


def workbook_table(name: str, data: bytes, expect: Set[str], fill_merged: bool, as_shown: bool) -> Table:
    """The visible sheet whose header names most expected columns; the first of them in a tie."""
    stored: dict[str, str] = {}

    def text(cell: Any, formula: Any) -> str:
        plain = _text(cell, formula)
        if as_shown and isinstance(cell.value, datetime.datetime):
            date = DateCell(plain)
            date.shown = displayed_date(cell.value, cell.number_format or "")
            return date
        shown = displayed(cell.value, cell.number_format or "") if as_shown else None
        if shown and shown != plain:
            stored[shown] = plain
        return shown or plain

    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which hold no values
            sheets = _sheets(data, text, fill_merged)
    except Exception as error:  # openpyxl lets through whatever its zip and XML readers raise
        raise InputError(f"{name} is not a sound xlsx workbook. Save it again, as xlsx or CSV.") from error
    if not sheets:
        raise InputError(f"{name} is empty. Check that it was saved after it was filled in.")
    title = max(sheets, key=lambda title: sheets[title][find_header(sheets[title], expect)].matches(expect))
    table = replace(grid_table(name, sheets[title], expect), stored=stored)
    if others := ", ".join(repr(other) for other in sheets if other != title):
        return table.with_notes([f"{name}: read the sheet {title!r} and not {others}."])
    return table


def _sheets(data: bytes, text: Callable[[Any, Any], str], fill_merged: bool) -> dict[str, list[Line]]:
    values, formulas = (
        openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=cached) for cached in (True, False)
    )
    merged = _merged_cells(data) if fill_merged else {}
    sheets: dict[str, list[Line]] = {}
    for pair in zip(values.worksheets, formulas.worksheets, strict=True):
        if pair[0].sheet_state != "visible":
            continue
        readers: tuple[Any, ...] = pair
        for sheet in readers:
            sheet.reset_dimensions()  # some programs state a wrong size
        grid: dict[int, list[str]] = {}
        for number, rows in enumerate(zip(*(sheet.iter_rows() for sheet in readers), strict=True), 1):
            if any(cells := list(map(text, *rows))):
                grid[number] = cells
        for area in merged.get(pair[0].title, ()):
            # Only downwards: a title that is merged across the columns is still one cell.
            column, top = area.min_col - 1, grid.get(area.min_row, [])
            for cells in filter(None, map(grid.get, range(area.min_row + 1, area.max_row + 1))):
                cells += [""] * (column + 1 - len(cells))
                cells[column] = top[column] if column < len(top) else ""
        if grid:
            sheets[pair[0].title] = [Line(f"row {number}", cells) for number, cells in grid.items()]
    return sheets


def _merged_cells(data: bytes) -> dict[str, list[CellRange]]:
    """By sheet. Only a full load, which is slow, gives them."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if not any(b"mergeCell " in archive.read(name) for name in archive.namelist() if "sheet" in name):
            return {}
    book = openpyxl.load_workbook(io.BytesIO(data))
    return {sheet.title: list(sheet.merged_cells.ranges) for sheet in book.worksheets}


def _text(cell: Any, formula: Any) -> str:
    value = cell.value
    if value is None:
        # A formula that was never calculated has no value, and must not pass for an empty cell.
        return str(formula.value) if formula.data_type == "f" and cell.data_type != "str" else ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float) and value == int(value):
        # The id 007 is the number 7 in the format 000.
        zeros = re.fullmatch(r"0+", cell.number_format or "")
        return f"{int(value):0{len(zeros[0]) if zeros else 1}d}"
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return composed(str(value)).strip()
