import csv
import functools
import io
import json
import resource
import sys

import duckdb
import pytest
from click.testing import CliRunner

from memtoll.analyzer.cli import main
from memtoll.analyzer.db.connect import sync
from tests.support.tapes import record, score

HOSTILE = '=1+1\x1b[2J\r"日本語"\n\x00'


@pytest.fixture
def analyzer(store):
    record(store, "r", [{"task": "t", "prompt": HOSTILE, "model": "gpt-4o"}], arm="a", factors={"k": "3"})
    score(store, "r", "a", {"t": 1}, factors={"k": "3"})

    def run(*arguments, status=0):
        result = CliRunner().invoke(main, [*arguments, "--store", str(store.root)], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


def test_sql_prints_every_type_as_json(analyzer):
    query = """SELECT factors, sum(input_tokens) AS n, 1.50 AS d, 'nan'::DOUBLE AS x, NULL AS n, [1] AS l,
        '2026-01-02 03:04:05'::TIMESTAMP AS t, now() IS NOT NULL AS b, now() AS z FROM calls GROUP BY 1"""
    (row,) = json.loads(analyzer("sql", query, "--format", "json").stdout)
    assert row.pop("z").startswith("20")
    assert row == {
        "factors": {"k": "3"},
        "n": 100,
        "d": 1.5,
        "x": None,
        "n_5": None,
        "l": [1],
        "t": "2026-01-02T03:04:05",
        "b": True,
    }
    assert json.loads(analyzer("sql", "FROM calls LIMIT 0", "--format", "json").stdout) == []


def test_text_stays_text_in_every_format(analyzer):
    query = "SELECT text, -1 AS n FROM messages WHERE role = 'user'"
    assert json.loads(analyzer("sql", query, "--format", "json").stdout) == [{"text": HOSTILE, "n": -1}]
    table = analyzer("sql", query).stdout
    assert "\x1b" not in table
    assert len(table.splitlines()) == 3
    rows = list(csv.reader(io.StringIO(analyzer("sql", query, "--format", "csv").stdout_bytes.decode())))
    assert rows == [["text", "n"], [f"'{HOSTILE}", "-1"]]


@pytest.mark.parametrize(
    "query", ["SELEC 1", "FROM cals", "DELETE FROM tape_calls", "SELECT task::INT FROM calls"]
)
def test_a_bad_query_is_a_clear_error_that_prints_no_result(analyzer, query):
    result = analyzer("sql", query, "--format", "json", status=2)
    assert "its views are" in result.stderr
    assert result.stdout == ""


def test_runs_lists_what_the_store_holds(analyzer):
    (run,) = json.loads(analyzer("runs", "--format", "json").stdout)
    assert run.items() >= {"run": "r", "kind": "record", "arm": "a", "calls": 1, "outcomes": 1}.items()
    assert run["spent_usd"] == pytest.approx(0.00035)


def test_check_finds_a_database_that_disagrees_and_rebuild_mends_it(analyzer, store):
    sync(store)
    with duckdb.connect(store.database) as db:
        db.execute("DELETE FROM tape_calls")
    assert "--rebuild" in analyzer("check", status=1).stdout
    assert "Sound calls: 1. Outcomes: 1." in analyzer("check", "--rebuild").stdout


def test_a_store_that_forgot_its_only_run_shows_that_it_has_gone(analyzer):
    analyzer("forget", "r", "--yes")
    query = "SELECT (SELECT count(*) FROM calls) + (SELECT count(*) FROM messages) AS n"
    assert json.loads(analyzer("sql", query, "--format", "json").stdout) == [{"n": 0}]
    assert "Sound calls: 0" in analyzer("check").stdout
    assert "memtoll import" in analyzer("report", status=2).stderr


def test_runs_names_every_arm_that_a_run_was_started_with(analyzer, store):
    record(store, "r", [{}], arm="b")
    assert "started with several arms: a, b" in analyzer("runs").stderr


def test_running_out_of_memory_is_a_plain_error(analyzer, monkeypatch):
    monkeypatch.setattr("memtoll.analyzer.commands.runs.connect", lambda store: bytearray(1 << 60))
    assert "not enough memory" in analyzer("runs", status=1).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a limit on address space")
def test_a_memory_limit_too_low_to_load_the_libraries_is_a_plain_error(analyzer, memtoll):
    limit = functools.partial(resource.setrlimit, resource.RLIMIT_AS, (100 << 20,) * 2)
    assert "not enough memory" in memtoll("runs", status=1, preexec_fn=limit).stderr
