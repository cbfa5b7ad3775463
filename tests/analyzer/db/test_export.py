import csv
import json
import os
import subprocess
from pathlib import Path

import duckdb
import polars as pl
import pytest
from click.testing import CliRunner

from memtoll.analyzer import Analysis
from memtoll.analyzer.cli import main
from memtoll.analyzer.db.export import TABLES
from memtoll.proxy.store import Store
from tests.support.tapes import record, score

ARMS = sorted(["007", "1e3", "NULL", "a/b=c%20*", "記憶", "記録", "x" * 300, "=HYPERLINK(1)"])


def export(store, folder, *options):
    return CliRunner().invoke(main, ["export", "-o", str(folder), "--store", str(store.root), *options])


@pytest.fixture(scope="module")
def odd_store(tmp_path_factory):
    store = Store.at(tmp_path_factory.mktemp("odd") / "store")
    for number, arm in enumerate(ARMS):
        factors = {"budget": "016"} if number % 2 else {}
        record(
            store, str(number), [{"task": "007", "prompt": f"=ask({number})\r\n"}], arm=arm, factors=factors
        )
        score(store, str(number), arm, {"007": 1}, factors=factors)
    return store


@pytest.fixture(scope="module")
def tables(odd_store):
    folder = odd_store.root.with_name("it's tables")
    assert export(odd_store, folder).exit_code == 0
    return folder


def test_polars_and_duckdb_read_odd_names_unchanged(tables):
    for table in ("calls", "outcomes", "episodes", "costs"):
        assert len(list((tables / table).iterdir())) == len(ARMS)
        frame = pl.read_parquet(tables / table)
        assert sorted(frame.select("arm", "task").rows()) == [(arm, "007") for arm in ARMS]
        rows = duckdb.sql(
            "SELECT arm FROM read_parquet(?) ORDER BY 1", params=[f"{tables}/{table}/*/*.parquet"]
        )
        assert [arm for (arm,) in rows.fetchall()] == ARMS


def test_calls_join_their_messages(tables):
    calls, messages = (pl.read_parquet(tables / table) for table in ("calls", "messages"))
    prompts = calls.explode("message_ids").join(messages, left_on="message_ids", right_on="message_id")
    assert sorted(prompts["text"]) == [f"=ask({number})\r\n" for number in range(len(ARMS))]


def test_no_column_has_a_type_that_spark_lacks(tables):
    for table in TABLES:
        file = str(next((tables / table).glob("*/*.parquet")))
        schema = duckdb.execute(
            "SELECT converted_type, logical_type FROM parquet_schema(?)", [file]
        ).fetchall()
        assert "UTF8" in str(schema)
        assert not [word for word in ("UINT", "JSON", "NanoSeconds", "DECIMAL") if word in str(schema)], table


def test_the_python_api_gives_the_same_table(odd_store, tables):
    exported = pl.read_parquet(tables / "calls").drop("part")
    assert Analysis(odd_store.root).table("calls").sort("run").equals(exported.sort("run"))


def test_csv_holds_no_formula_and_only_the_chosen_runs_prompts(odd_store, tmp_path):
    run = str(ARMS.index("=HYPERLINK(1)"))
    export(odd_store, tmp_path, "--format", "csv", "--run", run, "--table", "calls", "--table", "messages")

    def column(table, name):
        with (tmp_path / f"{table}.csv").open(encoding="utf-8", newline="") as file:
            return sorted(row[name] for row in csv.DictReader(file))

    assert column("calls", "arm") == ["'=HYPERLINK(1)"]
    assert column("messages", "text") == [f"'=ask({run})\r\n", "hi"]


def test_an_export_replaces_an_earlier_one_but_nothing_else(store, tmp_path):
    score(store, "r", "ace", {"a": 1})
    (mine := tmp_path / "out" / "calls.csv").parent.mkdir()
    mine.write_text("mine")
    assert (export(store, mine.parent).exit_code, mine.read_text()) == (2, "mine")
    mine.rename(mine.with_name("notes.txt"))
    export(store, mine.parent, "--table", "runs")
    export(store, mine.parent, "--table", "calls")
    assert {path.name for path in mine.parent.glob("[!.]*")} == {"calls", "notes.txt"}
    empty = pl.read_parquet(mine.with_name("calls"))
    assert empty.is_empty() and "cost_usd" in empty.columns


SPARK = """
import json, sys
from pyspark.sql import SparkSession, functions

spark = (
    SparkSession.builder.master("local[1]")
    .config("spark.ui.enabled", "false")
    .config("spark.driver.host", "127.0.0.1")
    .config("spark.driver.bindAddress", "127.0.0.1")
    .getOrCreate()
)
tables = {name: spark.read.parquet(f"{sys.argv[1]}/{name}") for name in sys.argv[2:]}
prompts = tables["calls"].withColumn("message_id", functions.explode("message_ids"))
print(json.dumps({
    "rows": {name: len(table.collect()) for name, table in tables.items()},
    "arms": sorted(row.arm for row in tables["calls"].collect()),
    "prompts": prompts.join(tables["messages"], "message_id").count(),
}))
spark.stop()
"""


@pytest.mark.optin
@pytest.mark.timeout(600)
def test_spark_reads_every_table_as_it_is(tables, tmp_path):
    if not (python := os.environ.get("MEMTOLL_PYSPARK")):
        pytest.skip("set MEMTOLL_PYSPARK to a Python that has pyspark")
    local = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "localhost", "PYSPARK_PYTHON": python}
    result = subprocess.run(
        [Path(python), "-c", SPARK, tables, *TABLES],
        env=os.environ | local,
        cwd=tmp_path,
        capture_output=True,
    )
    assert result.returncode == 0, result.stderr.decode()
    rows = dict.fromkeys(TABLES, len(ARMS)) | {"messages": len(ARMS) + 1}
    assert json.loads(result.stdout.splitlines()[-1]) == {"rows": rows, "arms": ARMS, "prompts": len(ARMS)}
