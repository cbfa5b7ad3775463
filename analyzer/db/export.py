"""The store's tables as files that other tools read as they are."""

import re
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import redirect_stdout
from pathlib import Path

from duckdb import DuckDBPyConnection

from memtoll.analyzer.document.listing import print_rows
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.secrets import MASK, known_secrets

_CELL = (
    "concat_ws(' ', arm, list_aggregate(factors::JSON ->> '$.*', 'string_agg', ' '))",
    "concat(arm, factors)",
)
TABLES = {
    "calls": _CELL,
    "messages": ("role", "role"),
    "outcomes": _CELL,
    "episodes": _CELL,
    "costs": _CELL,
    "runs": ("kind", "kind"),
}
"""Each table, with the words that label its partitions and the value that tells them apart."""

_MARKER = ".memtoll-export"  # lets a later export know that the folder is its to replace
# Spark has no unsigned or JSON type. The unsigned columns are hashes, which are only ever compared.
_PORTABLE = {"UBIGINT": "VARCHAR", "UBIGINT[]": "VARCHAR[]", "JSON": "VARCHAR", "HUGEINT": "BIGINT"}
_FREE_TEXT = ("error", "text", "tool_calls", "params", "changes", "attributes", "detail")


def portable_query(db: DuckDBPyConnection, view: str, *, narrowed: bool) -> str:
    """A view in types that every reader has. `narrowed` keeps only the messages of the selected runs."""
    relation = db.sql(f"FROM {view}")
    columns = ", ".join(
        f'"{name}"::{_PORTABLE[str(kind)]} AS "{name}"' if str(kind) in _PORTABLE else f'"{name}"'
        for name, kind in zip(relation.columns, relation.types, strict=True)
    )
    if view == "messages" and narrowed:
        used = "SELECT unnest(message_ids || [reply_id, removed_id]) FROM calls"
        return f"SELECT {columns} FROM messages WHERE messages.message_id IN ({used})"
    return f"SELECT {columns} FROM {view}"


def _without_keys(db: DuckDBPyConnection, query: str) -> str:
    """The tape may hold a key that was not known when it was written."""
    keys = [re.escape(key.decode("utf-8", "replace")) for key in known_secrets().in_content]
    relation = db.sql(query)
    masked = [
        f"regexp_replace(\"{name}\", getvariable('keys'), '{MASK.decode()}', 'g') AS \"{name}\""
        for name, kind in zip(relation.columns, relation.types, strict=True)
        if name in _FREE_TEXT and str(kind) == "VARCHAR"
    ]
    if not keys or not masked:
        return query
    db.execute("SET VARIABLE keys = ?", ["|".join(keys)])
    return f"SELECT * REPLACE ({', '.join(masked)}) FROM ({query})"


def export(
    db: DuckDBPyConnection, folder: Path, form: str, tables: Iterable[str], *, narrowed: bool
) -> dict[Path, int]:
    """Write `tables`, in place of any earlier export there. Return what was written, with its rows."""
    ours = [folder / f"{table}{suffix}" for table in TABLES for suffix in ("", ".csv")]
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. An export is several, so name a folder.", settings=("output",))
    if not (folder / _MARKER).exists() and (taken := next(filter(Path.exists, ours), None)):
        raise InputError(
            f"{taken} exists, and memtoll did not export it. Name another folder.", settings=("output",)
        )
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds prompts, as the store does
    write = _csv if form == "csv" else _parquet
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder) as draft:
        rows = {}
        for table in dict.fromkeys(tables):
            query = _without_keys(db, portable_query(db, table, narrowed=narrowed))
            [(count,)] = db.sql(f"SELECT count(*) FROM ({query})").fetchall()
            rows[write(db, table, query, Path(draft))] = count
        (folder / _MARKER).touch()
        # Nothing of an earlier export stays, or its rows would pass for part of this one.
        for earlier in filter(Path.exists, ours):
            shutil.move(earlier, Path(draft) / f"earlier-{earlier.name}")
        return {written.rename(folder / written.name): count for written, count in rows.items()}


def _csv(db: DuckDBPyConnection, table: str, query: str, folder: Path) -> Path:
    path = folder / f"{table}.csv"
    with path.open("w", encoding="utf-8", newline="") as file, redirect_stdout(file):
        print_rows(db.sql(query), "csv")
    return path


def _parquet(db: DuckDBPyConnection, table: str, query: str, folder: Path) -> Path:
    """Readers guess a partition's type from its folder's name, and would make the arm `007` the number 7.

    So every real column stays in the files, and the folders bear a label that can only be text.
    """
    words, value = TABLES[table]
    slug = f"trim(left(regexp_replace(lower({words}), '[^a-z0-9]+', '-', 'g'), 60), '-')"
    part = f"ltrim({slug} || '-h' || left(md5({value}), 8), '-')"
    path = folder / table
    options = "FORMAT parquet, COMPRESSION zstd, PARTITION_BY part"
    db.execute(f"COPY (SELECT *, {part} AS part FROM ({query})) TO ? ({options})", [str(path)]).fetchall()
    if not any(path.glob("*/*")):  # readers need one file to learn the columns from
        (path / "part=empty").mkdir(parents=True)
        db.sql(query).write_parquet(str(path / "part=empty" / "data_0.parquet"))
    return path
