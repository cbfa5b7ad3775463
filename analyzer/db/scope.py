"""Part of a store: some of its runs and tasks, or at other prices."""

from collections.abc import Iterable

from duckdb import DuckDBPyConnection

from memtoll import sql
from memtoll.analyzer.db.sync.insert import insert
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.store.runs import no_such_run

IS_SELECTED = "run IN (SELECT run FROM step_selected_runs)"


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
        WHERE {IS_SELECTED} AND task NOT IN (FROM selected_tasks)"""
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
