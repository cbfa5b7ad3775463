"""Part of a store: some of its runs, at other prices, or saved without the prompts."""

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
from memtoll.analyzer.db.sync.insert import insert
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.store.detail import TextFreeDetail
from memtoll.proxy.store.runs import no_such_run

_SELECTED = "run IN (SELECT run FROM step_selected_runs)"
# A call's error message may quote a prompt.
_ROWS_WITHOUT_TEXT = {
    "derivation": "SELECT * FROM derivation",
    "price_tiers": "SELECT * FROM price_tiers WHERE price_id IN (SELECT price_id FROM step_priced_calls"
    f" WHERE {_SELECTED} UNION SELECT unnest(steps).price_id FROM tape_calls WHERE {_SELECTED})",
    "tape_segments": f"SELECT * FROM tape_segments WHERE run IS NULL OR {_SELECTED}",
    "tape_runs": f"SELECT * FROM tape_runs WHERE {_SELECTED}",
    "tape_run_ends": f"SELECT * FROM tape_run_ends WHERE {_SELECTED}",
    "tape_libraries": f"SELECT * FROM tape_libraries WHERE {_SELECTED}",
    "tape_calls": f"SELECT * REPLACE (NULL::VARCHAR AS error) FROM tape_calls WHERE {_SELECTED}",
    "tape_outcomes": "SELECT * REPLACE (text_free(detail)::JSON AS detail)"
    f" FROM tape_outcomes WHERE {_SELECTED}",
}


def narrow(
    db: DuckDBPyConnection,
    runs: Iterable[str] | None,
    prices: Prices | None,
    tasks: Iterable[str] | None = None,
    *,
    drop_other_calls: bool = False,
) -> None:
    """Shadow stored objects with temporary ones, which the views then read in their place."""
    narrowed = runs is not None and _select_runs(db, set(runs))
    if tasks is not None:
        _select_tasks(db, list(tasks), drop_other_calls)
    if narrowed or tasks is not None:
        for step in sql.steps(temporary=True):
            db.execute(step)
    if prices is not None:
        _reprice(db, prices)


def _select_runs(db: DuckDBPyConnection, names: set[str]) -> bool:
    """Whether that leaves any run out."""
    known = db.sql("SELECT run, root, uses FROM step_runs").fetchall()
    root_of = {run: root for run, root, _ in known}
    if unknown := names - root_of.keys():
        raise no_such_run(min(unknown), root_of)
    roots = {root_of[name] for name in names}
    roots |= {root_of.get(build) for _, root, uses in known if root in roots for build in uses}
    selected = [run for run, root in root_of.items() if root in roots]
    db.execute(
        "CREATE OR REPLACE TEMP TABLE step_selected_runs AS SELECT unnest(?::VARCHAR[]) AS run", [selected]
    )
    return len(selected) < len(known)


def _select_tasks(db: DuckDBPyConnection, tasks: list[str], drop_other_calls: bool) -> None:
    """Keep only these tasks' outcomes. Another task's calls are a cost of these, unless it was scored itself.

    The first release dropped all other tasks' calls, and its bundles are still verified that way.
    """
    db.execute("CREATE OR REPLACE TEMP TABLE selected_tasks AS SELECT unnest(?::VARCHAR[]) AS task", [tasks])
    ((catalog,),) = db.sql("SELECT current_database()").fetchall()
    db.execute(
        f"""CREATE OR REPLACE TEMP TABLE step_left_out_tasks AS
        SELECT DISTINCT task FROM "{catalog}".main.tape_outcomes
        WHERE {_SELECTED} AND task NOT IN (FROM selected_tasks)"""
    )
    for table, is_cut in {"tape_calls": drop_other_calls, "tape_outcomes": True}.items():
        db.execute(
            f"""CREATE OR REPLACE TEMP VIEW {table} AS FROM "{catalog}".main.{table}
            WHERE NOT {is_cut} OR task IS NULL OR task IN (FROM selected_tasks)
            OR run IN (SELECT run FROM tape_runs WHERE builds)"""
        )


def _reprice(db: DuckDBPyConnection, prices: Prices) -> None:
    from memtoll.analyzer.db.sync.rows import price_id, price_rows

    named = db.sql(
        "SELECT model, request_model, is_service FROM tape_calls UNION SELECT NULL, NULL, false"
        " UNION SELECT unnest(steps).other_model, NULL, false FROM tape_calls"
    )
    found = {
        (model, requested): price
        for model, requested, is_service in named.fetchall()
        if (price := (prices.of_service if is_service else prices.own)(model, requested))
    }
    if not found:
        return
    overrides = [
        {"model": model, "request_model": requested, "price_id": price_id(price)}
        for (model, requested), price in found.items()
    ]
    db.execute("CREATE TEMP TABLE price_overrides AS FROM price_overrides")
    insert(db, "price_overrides", overrides)
    db.execute("CREATE TEMP TABLE price_tiers AS FROM price_tiers ANTI JOIN price_overrides USING (price_id)")
    insert(db, "price_tiers", [row for price in set(found.values()) for row in price_rows(price)])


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
        db.execute("SET enable_progress_bar = false")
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
