import duckdb
import pytest

from memtoll.analyzer.db.sync.insert import insert


def test_a_misspelt_column_is_an_error_and_one_left_out_is_null():
    db = duckdb.connect().execute("CREATE TABLE t (tokens INTEGER, model TEXT)")
    with pytest.raises(KeyError, match="tokns"):
        insert(db, "t", [{"tokens": 1}, {"tokns": 2}])
    insert(db, "t", [{"tokens": 1}])
    assert db.sql("FROM t").fetchall() == [(1, None)]
