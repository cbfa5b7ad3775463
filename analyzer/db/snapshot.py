"""Working out the views that an analysis asks for many times only once."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from duckdb import DuckDBPyConnection

# Each view, the table that its size follows, and the most rows of that for which it is held in memory.
# In a small store, planning these views takes far longer than running them.
_VIEWS = (
    ("step_priced_calls", "tape_calls", 20_000),
    ("step_placed_calls", "tape_calls", 20_000),
    ("build_costs", "step_runs", 100_000),
    ("episodes", "tape_outcomes", 100_000),
    ("costs", "step_call_groups", 1_000_000),
)


@contextmanager
def views_as_tables(db: DuckDBPyConnection) -> Iterator[None]:
    """Temporary tables shadow those views within the block, so do not `narrow` the store there."""
    with ExitStack() as shadows:
        for view, source, most_rows in _VIEWS:
            [(rows,)] = db.execute(f"SELECT count(*) FROM {source}").fetchall()
            if rows <= most_rows:
                db.execute(f"CREATE TEMP TABLE {view} AS FROM {view}")
                shadows.callback(db.execute, f"DROP TABLE temp.{view}")
        yield
