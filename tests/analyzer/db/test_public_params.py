import json

import polars as pl

from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.db.saved_rows import save_rows
from tests.support.tapes import record


def test_rows_without_bodies_keep_known_settings_and_show_only_that_others_differ(store, tmp_path):
    known = {"temperature": 0.5, "reasoning": {"effort": "low"}, "tool_choice": "auto"}
    record(store, "r", [{"body": known | {"vendor": {"pin": pin}}} for pin in ("hush-1", "hush-2")])
    with connect(store) as db:
        save_rows(db, tmp_path / "rows", whole_params=False)
    rows = pl.read_parquet(tmp_path / "rows" / "tape_calls.parquet").to_dicts()
    first, second = (json.loads(row["params"]) for row in rows)
    assert "hush" not in str(rows)
    assert first.pop("vendor") != second.pop("vendor")
    assert first == known
