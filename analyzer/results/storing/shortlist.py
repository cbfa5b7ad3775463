"""Which runs an import has to read. The database serves as an index to the tape, only to rule runs out."""

from collections.abc import Collection
from contextlib import suppress

import msgspec

from memtoll.analyzer.db.queries import without_progress_bar
from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.store import Store
from memtoll.proxy.store.runs import Run

_CELLS = """
SELECT segment, size_bytes, modified_ns, list([arm, factors::VARCHAR]) FILTER (factors IS NOT NULL)
FROM tape_segments
LEFT JOIN (
    SELECT segment, arm, factors FROM tape_calls UNION SELECT segment, arm, factors FROM tape_outcomes
) USING (segment)
GROUP BY ALL
"""


def resembles(other: CellKey, cell: CellKey) -> bool:
    """Whether `other` may be `cell` with its arm or some factor left out by mistake."""
    agrees = all(cell.factors.get(name, value) == value for name, value in other.factors.items())
    return not other.arm or (other.arm == cell.arm and agrees)


def shortlist(store: Store, runs: Collection[Run], cell: CellKey) -> list[Run]:
    """The runs of every lineage that may have calls or outcomes in this cell, or in one that resembles it."""
    unrelated = _unrelated_segments(store, cell)
    roots = {
        run.root for run in runs for s in run.segments if (s.name, s.size, s.modified_ns) not in unrelated
    }
    return [run for run in runs if run.root in roots]


def _unrelated_segments(store: Store, cell: CellKey) -> set[tuple[str, int, int]]:
    """Each with the size and time that it had at the last sync. Empty if the database cannot say."""
    if not store.database.exists():
        return set()
    import duckdb

    rows = []
    with (
        suppress(duckdb.Error, OSError),
        store.lock("sync"),
        duckdb.connect(store.database, read_only=True) as db,
    ):
        without_progress_bar(db)
        rows = db.sql(_CELLS).fetchall()
    return {
        (segment, size, modified_ns)
        for segment, size, modified_ns, cells in rows
        if not any(resembles(CellKey.of(arm, msgspec.json.decode(text)), cell) for arm, text in cells or ())
    }
