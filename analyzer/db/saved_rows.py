"""A store's rows without their prompts, saved as Parquet for a bundle and opened again."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import msgspec
from duckdb import DuckDBPyConnection

from memtoll import sql
from memtoll.analyzer.db.public_params import public_params
from memtoll.analyzer.db.queries import without_progress_bar
from memtoll.analyzer.db.scope import IS_SELECTED, narrow
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.store.detail import TextFreeDetail

# A call's error message may quote a prompt.
_ROWS_WITHOUT_TEXT = {
    "derivation": "SELECT * FROM derivation",
    "price_tiers": "SELECT * FROM price_tiers WHERE price_id IN (SELECT price_id FROM step_priced_calls"
    f" WHERE {IS_SELECTED} UNION SELECT unnest(steps).price_id FROM tape_calls WHERE {IS_SELECTED})",
    "tape_segments": f"SELECT * FROM tape_segments WHERE run IS NULL OR {IS_SELECTED}",
    "tape_runs": f"SELECT * FROM tape_runs WHERE {IS_SELECTED}",
    "tape_run_ends": f"SELECT * FROM tape_run_ends WHERE {IS_SELECTED}",
    "tape_libraries": f"SELECT * FROM tape_libraries WHERE {IS_SELECTED}",
    "tape_calls": f"SELECT * REPLACE (NULL::VARCHAR AS error) FROM tape_calls WHERE {IS_SELECTED}",
    "tape_outcomes": "SELECT * REPLACE (text_free(detail)::JSON AS detail)"
    f" FROM tape_outcomes WHERE {IS_SELECTED}",
}


def _text_free(detail: str) -> str:
    """Decoding drops every key that the type does not name."""
    return msgspec.json.encode(msgspec.json.decode(detail, type=TextFreeDetail)).decode()


def save_rows(db: DuckDBPyConnection, folder: Path, *, whole_params: bool = True) -> None:
    """Write the selected runs' rows as Parquet, with no text of a prompt or a response."""
    folder.mkdir(parents=True, exist_ok=True)
    db.create_function("text_free", _text_free)
    db.create_function("public_params", public_params)
    try:
        for table, query in _ROWS_WITHOUT_TEXT.items():
            if table == "tape_calls" and not whole_params:
                public = (f"public_params({name})::JSON AS {name}" for name in ("params", "changes"))
                query = f"SELECT * REPLACE ({', '.join(public)}) FROM ({query})"
            db.sql(query).write_parquet(str(folder / f"{table}.parquet"), compression="zstd")
    finally:
        db.remove_function("text_free")
        db.remove_function("public_params")


@contextmanager
def open_rows(
    folder: Path, runs: Iterable[str] | None = None, prices: Prices | None = None
) -> Iterator[DuckDBPyConnection]:
    """Every view, over what `save_rows` wrote. A column added to a table since then needs a default."""
    with duckdb.connect(config={"temp_directory": ""}) as db:
        without_progress_bar(db)
        for statement in sql.statements():
            db.execute(statement)
        for table in _ROWS_WITHOUT_TEXT:
            file = folder / f"{table}.parquet"
            if table == "tape_libraries" and not file.exists():  # release 0.1.0 saved none
                continue
            try:
                with tempfile.NamedTemporaryFile(suffix=".parquet") as copy:
                    # DuckDB would find wildcards and partitions in the names of the user's folders.
                    shutil.copyfile(file, copy.name)
                    db.execute(f"INSERT INTO {table} BY NAME FROM read_parquet(?)", [copy.name])
            except (duckdb.Error, OSError) as error:
                raise InputError(f"Cannot read the rows in {file}: {error}") from error
        for step in sql.steps():
            db.execute(step)
        narrow(db, runs, prices)
        yield db
