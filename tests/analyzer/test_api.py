import json
import subprocess
import sys

import msgspec
import pytest
from click.testing import CliRunner

import memtoll.analyzer
from memtoll.analyzer import Analysis, InputError, Report
from memtoll.analyzer.cli import main
from tests.support.tapes import record, score


def test_importing_the_package_loads_no_heavy_library():
    check = "import sys, memtoll.analyzer; print({'duckdb', 'polars', 'scipy', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"


def test_every_public_name_exists():
    assert all(isinstance(getattr(memtoll.analyzer, name), type) for name in memtoll.analyzer.__all__)
    assert not hasattr(memtoll.analyzer, "connect")


def test_each_call_sees_the_tape_as_it_is_now(store):
    record(store, "first", [{"task": "a"}], arm="none")
    analysis = Analysis(store.root, price=(1, 10))
    query = "SELECT run, round(cost_usd, 6) FROM calls WHERE task = ? ORDER BY run"
    assert analysis.sql(query, ["a"]).rows() == [("first", 0.0002)]
    record(store, "second", [{"task": "a"}], arm="ace")
    assert analysis.sql(query, ["a"]).height == 2
    assert Analysis(store.root, runs="second").table("runs")["run"].to_list() == ["second"]


def test_a_name_that_a_query_repeats_is_numbered(store):
    score(store, "r", "none", {"a": 1})
    frame = Analysis(store.root).sql("SELECT a.run, b.run FROM runs AS a, runs AS b")
    assert frame.to_dicts() == [{"run": "r", "run_1": "r"}]


def test_the_report_is_the_commands(store):
    score(store, "r1", "none", {"a": 0, "b": 1})
    score(store, "r2", "ace", {"a": 1, "b": 1})
    report = Analysis(store.root).report("none", margin=0.1)
    assert isinstance(report, Report)
    assert (report.comparisons[0].arm, report.comparisons[0].gain) == ("ace", 0.5)
    options = ["--baseline", "none", "--margin", "0.1", "--format", "json", "--store", str(store.root)]
    printed = CliRunner().invoke(main, ["report", *options]).stdout
    assert json.loads(msgspec.json.encode(report)) == json.loads(printed)


def test_bad_input_is_an_input_error(store):
    with pytest.raises(InputError, match="holds nothing yet"):
        Analysis(store.root)
    score(store, "r", "none", {"a": 0})
    with pytest.raises(InputError, match="Did you mean 'calls'"):
        Analysis(store.root).table("call")
    with pytest.raises(InputError, match="The query failed"):
        Analysis(store.root).sql("SELECT nothing FROM runs")


def test_an_error_names_the_argument_in_python_and_the_flag_in_a_command(store):
    score(store, "r", "none", {"a": 7})
    with pytest.raises(InputError, match=r"outside the range.*See `score_range`\.$"):
        Analysis(store.root).report()
    assert "See --range." in CliRunner().invoke(main, ["report", "--store", str(store.root)]).stderr


def test_a_guessed_encoding_is_a_warning_in_python_and_in_a_command(store, tmp_path):
    score(store, "r", "none", {"a": 1})
    attributes, prices = tmp_path / "attributes.csv", tmp_path / "prices.toml"
    attributes.write_bytes("task,client\na,Příjemce Jiří Dvořák\n".encode("cp1250"))
    prices.write_bytes("# 請求書の価格です\n[m]\ninput = 1\noutput = 2\n".encode("cp932"))
    with pytest.warns(UserWarning, match="attributes.csv is not UTF-8 and was read as Windows-1250"):
        Analysis(store.root).report(attributes=attributes, by="client")
    options = ["--attributes", str(attributes), "--prices", str(prices), "--store", str(store.root)]
    printed = CliRunner().invoke(main, ["report", *options]).stderr
    assert f"Warning: {attributes} is not UTF-8" in printed and f"Warning: {prices} is not UTF-8" in printed


def test_the_reports_records_load_no_database_or_statistics():
    check = "import sys, memtoll.analyzer.report.model; print({'duckdb', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"


def test_the_report_command_loads_none_of_the_slowest_libraries():
    slow = "{'polars', 'genai_prices', 'scipy.stats', 'jinja2'}"
    check = f"import sys, memtoll.analyzer.commands.report; print({slow} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"
