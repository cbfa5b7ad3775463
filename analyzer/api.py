"""The Python API: a store's tables as Polars frames, and its report as typed records."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb
import polars as pl

from memtoll.analyzer.audit.finding import Finding
from memtoll.analyzer.db.connect import connect, damage, require_tape
from memtoll.analyzer.db.export import portable_query
from memtoll.analyzer.report.build import build_report
from memtoll.analyzer.report.data.attributes import read_side_table
from memtoll.analyzer.report.model import Report
from memtoll.analyzer.report.model.cells import Cell
from memtoll.analyzer.report.model.gains import Comparison, Contrast
from memtoll.analyzer.report.options import IntervalMethod, ReportOptions
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.common.errors import InputError, MemtollError
from memtoll.proxy.common.settings import did_you_mean
from memtoll.proxy.store import Store
from memtoll.sql import view_names

__all__ = ["Analysis", "Cell", "Comparison", "Contrast", "Finding", "InputError", "MemtollError", "Report"]

Names = str | Iterable[str]
AnyPath = str | os.PathLike[str]

_ARGUMENTS = {"range": "score_range", "factor": "factors", "run": "runs", "arm": "arms"}
"""Where an argument is not named as its setting is."""


def _names(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


@contextmanager
def _naming_arguments() -> Iterator[None]:
    """End an error's message with the arguments that its advice is about."""
    try:
        yield
    except MemtollError as error:
        error.args = (error.notice.worded(lambda setting: f"`{_ARGUMENTS.get(setting, setting)}`"),)
        raise


def _frame(relation: duckdb.DuckDBPyRelation) -> pl.DataFrame:
    """Polars reads the result itself. `relation.pl()` would need pyarrow, which is 190 MB."""
    if len({name.lower() for name in relation.columns}) < len(relation.columns):
        relation = relation.select("*")  # this numbers the names that are repeated
    return pl.DataFrame(relation)


class Analysis:
    """A view of one store. It holds nothing open, and each call sees what the tape holds at that moment.

    Args:
        store: The store's folder; else `$MEMTOLL_STORE`, else `./.memtoll`.
        runs: Only these runs, with their replays, resumes and the runs that built their memory.
        price: USD per million input and output tokens, for every model.
        prices: A file of prices by model.
    """

    @_naming_arguments()
    def __init__(
        self,
        store: AnyPath | None = None,
        *,
        runs: Names | None = None,
        price: tuple[float, float] | None = None,
        prices: AnyPath | None = None,
    ) -> None:
        self._store = Store.at(store)
        require_tape(self._store)
        self._runs = None if runs is None else _names(runs)
        self._prices = Prices.from_options(price, None if prices is None else Path(prices))

    def __repr__(self) -> str:
        return f"Analysis({str(self._store.root)!r})"

    @contextmanager
    def _connect(self) -> Iterator[duckdb.DuckDBPyConnection]:
        with connect(self._store, self._runs, self._prices) as db:
            for warning in damage(db):
                warnings.warn(warning, stacklevel=5)
            yield db

    @_naming_arguments()
    def table(self, name: str) -> pl.DataFrame:
        """A whole view, such as `calls` or `outcomes`, in the types that `memtoll export` writes."""
        if name not in (views := view_names()):
            hint = did_you_mean(name, views)
            raise InputError(f"There is no table {name!r}.{hint} The tables are {', '.join(views)}.")
        with self._connect() as db:
            query = portable_query(db, name, narrowed=self._runs is not None)
            return _frame(db.sql(query))

    @_naming_arguments()
    def sql(
        self, query: str, parameters: Sequence[object] | Mapping[str, object] | None = None
    ) -> pl.DataFrame:
        """The result of a DuckDB query on the views. `parameters` fill its `?` or `$name` marks."""
        values = dict(parameters) if isinstance(parameters, Mapping) else list(parameters or ())
        with self._connect() as db:
            try:
                relation = db.sql(query, params=values or None)
                return pl.DataFrame() if relation is None else _frame(relation)
            except (duckdb.Error, pl.exceptions.ComputeError) as error:
                raise InputError(f"The query failed. {error}") from error

    @_naming_arguments()
    def report(
        self,
        baseline: str | None = None,
        *,
        arms: Names = (),
        factors: Mapping[str, Names] | None = None,
        metric: str | None = None,
        score_range: tuple[float, float] = (0.0, 1.0),
        pass_mark: float | None = None,
        by: Names = (),
        attributes: Iterable[AnyPath] | AnyPath = (),
        attributes_key: str | None = None,
        tier_trials: Iterable[int] = (),
        cluster: str | None = None,
        interval: IntervalMethod = "default",
        seed: int = 0,
        margin: float | None = None,
        uses: int | None = None,
        per_task: bool = False,
        errors_fail: bool = False,
        lower_is_better: bool | None = None,
    ) -> Report:
        """What `memtoll report --format json` prints, as frozen records. The arguments are its options."""
        files = [attributes] if isinstance(attributes, str | os.PathLike) else attributes
        options = ReportOptions(
            baseline=baseline,
            arms=_names(arms),
            factors={name: _names(values) for name, values in (factors or {}).items()},
            metric=metric,
            score_range=score_range,
            pass_mark=pass_mark,
            by=_names(by),
            side_tables=tuple(read_side_table(Path(file), attributes_key) for file in files),
            tier_trials=tuple(tier_trials),
            cluster=cluster,
            interval=interval,
            seed=seed,
            margin=margin,
            uses=uses,
            per_task=per_task,
            errors_fail=errors_fail,
            lower_is_better=lower_is_better,
        )
        with connect(self._store, self._runs, self._prices) as db:  # damage is among its findings
            return build_report(db, options)
