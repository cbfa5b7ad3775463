"""Reading one column of a result file. A cell that cannot be read is named with its line, value and fix."""

import re
from collections.abc import Set
from functools import cached_property
from typing import Any

from memtoll.analyzer.tables import Table
from memtoll.analyzer.tables.values import (
    MARKS,
    DecimalMark,
    cell_text,
    decimal_mark,
    is_missing,
    number,
    verdict,
)
from memtoll.proxy.common.errors import InputError

_LARGEST_COUNT = 1 << 40  # far above any real count, and far below what a 64-bit sum of them can hold
LARGEST_TRIAL = 1 << 30
_ERROR_CHARACTERS = 2000


def _readings(cell: Any, *, verdicts: bool, whole: bool) -> dict[DecimalMark, float]:
    """The cell's value under each decimal mark that can read it."""
    if verdicts and (passed := verdict(cell)) is not None:
        return dict.fromkeys(MARKS, passed)
    return {
        mark: value
        for mark in MARKS
        if (value := number(cell, mark)) is not None
        and (not whole or (value.is_integer() and 0 <= value <= _LARGEST_COUNT))
    }


def _usual_mark(cell: str, whole: bool) -> DecimalMark | None:
    """Read `1,000` tokens and a score of `1.250` the English way. The reverse spellings are ambiguous."""
    return "." if ("," in cell) == whole else None


def number_trials(labels: Set[str], column: str) -> tuple[dict[str, int], list[str]]:
    """Each label's trial, counted from 1, and a note if the files count them another way."""
    values = {label: number(label, ".") for label in labels}
    whole = {
        k: int(v) for k, v in values.items() if v is not None and v.is_integer() and 0 <= v < LARGEST_TRIAL
    }
    if len(whole) < len(labels):
        order = sorted(labels, key=lambda label: (len(label), label))
        numbered = {label: trial for trial, label in enumerate(order, 1)}
        named = ", ".join(f"{label!r} is {numbered[label]}" for label in order[:5])
        return numbered, [f"Trials are numbered from {column!r}: {named}."]
    if 0 in whole.values():
        note = f"{column!r} counts from 0, so each trial is one higher here."
        return {label: trial + 1 for label, trial in whole.items()}, [note]
    return whole, []


class ColumnReader:
    """Each method gives one value for each row, None where the cell is empty."""

    def __init__(self, table: Table, task_column: str) -> None:
        self._table = table
        self._task_column = task_column

    def raw(self, column: str) -> list[Any]:
        return [row.get(column) for row in self._table.rows]

    def cell_error(self, index: int, column: str, problem: str, settings: tuple[str, ...] = ()) -> InputError:
        value = cell_text(self._table.rows[index].get(column))
        shown = repr(value if len(value) <= 60 else f"{value[:57]}...")
        return InputError(
            f"{self._table.where(index)}: {shown} in column {column!r} {problem}", settings=settings
        )

    def tasks(self) -> list[str]:
        tasks = []
        for index, cell in enumerate(self.raw(self._task_column)):
            if isinstance(cell, list | dict) or not (task := cell_text(cell)):
                raise InputError(
                    f"{self._table.where(index)} has no task id in column {self._task_column!r}. "
                    "Fill it in, or remove the row if it is not a task."
                )
            tasks.append(task)
        return tasks

    @cached_property
    def _file_mark(self) -> DecimalMark | None:
        rows = self._table.rows
        return decimal_mark(cell for row in rows for name, cell in row.items() if name != self._task_column)

    def numbers(
        self,
        column: str,
        advice: str,
        *,
        verdicts: bool = False,
        whole: bool = False,
        settings: tuple[str, ...] = (),
    ) -> list[float | None]:
        """`1,234` is read as its column shows, else as the file shows. A count has no fraction."""
        cells = self.raw(column)
        readings = [_readings(cell, verdicts=verdicts, whole=whole) for cell in cells]
        shown = {mark for each in readings if len(each) == 1 for mark in each}
        values: list[float | None] = []
        for index, (cell, each) in enumerate(zip(cells, readings, strict=True)):
            if len(set(each.values())) > 1:
                mark = (next(iter(shown)) if len(shown) == 1 else self._file_mark) or _usual_mark(cell, whole)
                if mark is None:
                    low, high = sorted(each.values())
                    raise self.cell_error(
                        index, column, f"could be {low:g} or {high:g}. Write it as one of those."
                    )
                values.append(each[mark])
            elif each or is_missing(cell):
                values.append(next(iter(each.values()), None))
            else:
                raise self.cell_error(index, column, advice, settings)
        return values

    def scores(self, column: str) -> list[float | None]:
        advice = (
            "is not a score. Write 1 or 0, true or false, pass or fail, or a number; leave it empty if "
            "there is none. If the scores are in another column, name it."
        )
        return self.numbers(column, advice, verdicts=True, settings=("score_column",))

    def counts(self, column: str) -> list[int | None]:
        advice = "is not a count of tokens. Write a whole number, or leave it empty if it is unknown."
        return [None if value is None else int(value) for value in self.numbers(column, advice, whole=True)]

    def trial_labels(self, column: str) -> list[str]:
        labels = list(map(cell_text, self.raw(column)))
        if "" in labels:
            raise InputError(f"{self._table.where(labels.index(''))} has no trial in {column!r}. Fill it in.")
        return labels

    def errors(self, column: str) -> list[str | None]:
        def error(cell: Any) -> str | None:
            text = cell_text(cell)
            is_none = (
                not cell or is_missing(cell) or re.fullmatch(r"0(\.0*)?|false|no|ok", text, re.IGNORECASE)
            )
            return None if is_none else text[:_ERROR_CHARACTERS]

        return list(map(error, self.raw(column)))
