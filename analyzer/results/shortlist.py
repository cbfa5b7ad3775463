"""Which runs an import has to read. The database serves as an index to the tape, only to rule runs out."""

from collections.abc import Mapping
from contextlib import suppress

import msgspec

from memtoll.proxy.store import Store
from memtoll.proxy.store.folder import run_key

_CELLS = """
SELECT segment, size_bytes, modified_ns, list([arm, factors::VARCHAR]) FILTER (factors IS NOT NULL)
FROM tape_segments
LEFT JOIN (
    SELECT segment, arm, factors FROM tape_calls UNION SELECT segment, arm, factors FROM tape_outcomes
) USING (segment)
GROUP BY ALL
"""


def resembles(arm: str | None, factors: Mapping[str, str], own_arm: str, own: Mapping[str, str]) -> bool:
    """Cells of one sweep differ in their arm or a factor's value; one that is just left out may be a slip."""
    return arm is None or (arm == own_arm and all(own.get(k, value) == value for k, value in factors.items()))


def shortlist(store: Store, arm: str, factors: Mapping[str, str]) -> set[str]:
    """The runs of every lineage that may have calls or outcomes in this cell, or in one that resembles it."""
    unrelated = _unrelated_segments(store, arm, factors)
    keys = {s.run_key for s in store.segments() if (s.name, s.size, s.modified_ns) not in unrelated}
    roots = {start.run: start.replay_of or start.run for start in store.run_starts()}
    wanted = {root for run, root in roots.items() if run_key(run) in keys}
    return {run for run, root in roots.items() if root in wanted}


def _unrelated_segments(store: Store, arm: str, factors: Mapping[str, str]) -> set[tuple[str, int, int]]:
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
        db.execute("SET enable_progress_bar = false")
        rows = db.sql(_CELLS).fetchall()
    return {
        (segment, size, modified_ns)
        for segment, size, modified_ns, cells in rows
        if not any(resembles(other, msgspec.json.decode(text), arm, factors) for other, text in cells or ())
    }
