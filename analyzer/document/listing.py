"""A query's rows as a terminal table, JSON or CSV. Text stays text in each."""

import csv
import sys
from collections.abc import Iterator
from typing import Any

import msgspec
from duckdb import DuckDBPyRelation

from memtoll.analyzer.tables import spreadsheet_safe
from memtoll.proxy.common.layout import align_columns, column_widths
from memtoll.proxy.common.text import one_line, printable

_ZONED = "TIMESTAMP WITH TIME ZONE"  # DuckDB's client needs pytz to return one
_json = msgspec.json.Encoder(decimal_format="number", enc_hook=str).encode


def print_rows(relation: DuckDBPyRelation, form: str) -> None:
    names, types = relation.columns, [str(kind) for kind in relation.types]
    rows = _fetch(relation, types)
    if form == "json":
        _print_json(names, types, rows)
    elif form == "csv":
        _print_csv(names, rows)
    else:
        _print_table(names, list(rows))


def _fetch(relation: DuckDBPyRelation, types: list[str]) -> Iterator[tuple[Any, ...]]:
    if _ZONED in types:
        columns = (
            f"#{place}::VARCHAR" if kind == _ZONED else f"#{place}" for place, kind in enumerate(types, 1)
        )
        relation = relation.project(", ".join(columns))
    return relation.iter_rows()


def _print_json(names: list[str], types: list[str], rows: Iterator[tuple[Any, ...]]) -> None:
    keys = [f"{name}_{place + 1}" if name in names[:place] else name for place, name in enumerate(names)]
    opening = "["
    for row in rows:
        values = (
            msgspec.Raw(value) if kind == "JSON" and value is not None else value
            for kind, value in zip(types, row, strict=True)
        )
        sys.stdout.write(f"{opening}\n  {_json(dict(zip(keys, values, strict=True))).decode()}")
        opening = ","
    sys.stdout.write("[]\n" if opening == "[" else "\n]\n")


def _text(value: Any) -> str:
    return _json(value).decode() if isinstance(value, list | dict | bool) else str(value)


def _print_csv(names: list[str], rows: Iterator[tuple[Any, ...]]) -> None:
    on_terminal = sys.stdout.isatty()

    def cell(value: Any) -> str:
        text = spreadsheet_safe(value) if isinstance(value, str) else "" if value is None else _text(value)
        return printable(text) if on_terminal else text

    writer = csv.writer(sys.stdout)
    writer.writerow(map(cell, names))
    writer.writerows(map(cell, row) for row in rows)


def _print_table(names: list[str], rows: list[tuple[Any, ...]]) -> None:
    def cell(value: Any) -> str:
        if value is None:
            return "NULL"
        return f"{value:.10g}" if isinstance(value, float) else one_line(_text(value))

    lines = [[cell(value) for value in row] for row in [names, *rows]]
    numeric = [any(type(row[place]) in (int, float) for row in rows) for place in range(len(names))]
    lines.insert(1, ["-" * width for width in column_widths(lines)])
    sys.stdout.writelines(f"{line}\n" for line in align_columns(lines, numeric))
