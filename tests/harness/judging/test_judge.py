"""`memtoll judge`, against a mock whose judge knows the truth: an answer is right if it holds the key."""

import csv
import json
import re

import openpyxl
import pytest
from click.testing import CliRunner

from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.render import render
from memtoll.analyzer.report.build import build_report
from memtoll.analyzer.report.options import ReportOptions
from memtoll.analyzer.results.storing.importer import import_outcomes
from memtoll.harness.commands.judge import command
from memtoll.proxy.common.errors import InputError, MemtollError
from memtoll.proxy.store.records import Outcome
from tests.support.upstream import Reply, Upstream

TASKS = range(20)
FORMULA = '=HYPERLINK("x")\x07'


def _outcomes(right, accepted, wrong):
    def detail(task):
        return {
            "question": f"Q{task}?",
            "expected": f"key{task}.",
            "output": f"key{task}." if task in right else wrong,
        }

    return [Outcome(task=f"t{task}", score=float(task in accepted), detail=detail(task)) for task in TASKS]


@pytest.fixture
def answered(store):
    """The true gain is 10 points. The stored scores make it 40."""
    import_outcomes(store, _outcomes(range(10), range(10), FORMULA), arm="none")
    import_outcomes(store, _outcomes(range(12), range(18), "it may be so"), arm="mem-x")
    return store


def _truthful(request):
    prompt = request.json["messages"][0]["content"]
    expected, answer = (re.search(f"<{tag}>\n(.*)\n</{tag}>", prompt)[1] for tag in ("reference", "answer"))
    return json.dumps({"correct": expected in answer})


def _judge(store, *arguments):
    words = [*map(str, arguments), "--store", str(store.root)]
    return CliRunner().invoke(command, words, catch_exceptions=False).stdout


def _report(store, **options):
    with connect(store) as db:
        return build_report(db, ReportOptions(**options))


def test_one_blind_judge_scores_every_arm_and_is_paid_once(answered):
    before = _report(answered)
    with Upstream(_truthful) as upstream:
        flags = ["--model", "j", "--upstream", upstream.base_url, "--price", "100,0", "--format", "json"]
        assert json.loads(_judge(answered, *flags, "--dry-run"))["calls"] == 30
        assert not upstream.requests
        with pytest.raises(MemtollError, match="spend cap"):
            _judge(answered, *flags, "--max-spend", "0.1")
        assert 0 < len(upstream.requests) <= 10
        found = json.loads(_judge(answered, *flags))
    assert len(upstream.requests) == 30  # ten answers are the same in both arms
    assert not any("mem-x" in f"{request.headers}{request.body}" for request in upstream.requests)
    assert {(flip["cell"], flip["task"], flip["now"]) for flip in found["flips"]} == {
        ("mem-x", f"t{task}", "wrong") for task in range(12, 18)
    }
    after, by_judge = _report(answered), _report(answered, metric="judge:j")
    assert (after.cells, after.comparisons) == (before.cells, before.comparisons)
    assert (after.spending.judge_usd, after.spending.spent_usd, after.spending.arms_calls) == (0.3, 0.3, 0)
    assert after.rejudged[0].gain == by_judge.comparisons[0].gain == 0.1
    assert after.rejudged[0].interval == by_judge.comparisons[0].interval


def test_a_failed_call_is_missing_until_it_is_asked_again(answered):
    with Upstream(_truthful) as upstream:
        upstream.script("I cannot say", Reply(status=400))
        flags = ["--model", "j", "--upstream", upstream.base_url]
        with pytest.raises(MemtollError, match="2 distinct answers"):
            _judge(answered, *flags)
        report = _report(answered, metric="judge:j", errors_fail=True)
        assert 2 <= sum(cell.missing_episodes for cell in report.cells) <= 4
        _judge(answered, *flags)
    assert len(upstream.requests) == 32
    assert _report(answered).rejudged[0].tasks == 20


def test_a_marked_sheet_corrects_the_gain_however_it_was_saved(answered, tmp_path):
    _judge(answered, "--sheet", tmp_path / "sheet.xlsx")
    cells = list(openpyxl.load_workbook(tmp_path / "sheet.xlsx").active.iter_rows())
    assert {cell.data_type for row in cells for cell in row if cell.value} == {"s"}
    header, *rows = ([cell.value for cell in row] for row in cells)
    assert len(rows) == 30 and "mem-x" not in str(rows) and FORMULA[:-1] in str(rows)
    assert _report(answered).corrected[0].gap == "too-few-marks"
    with pytest.raises(InputError, match="may hold your marks"):
        _judge(answered, "--sheet", tmp_path / "sheet.xlsx")

    def read_back(rows, encoding="utf-16", delimiter="\t"):
        with (tmp_path / "marked.csv").open("w", encoding=encoding, newline="") as file:
            csv.writer(file, delimiter=delimiter).writerows([header, *rows])
        _judge(answered, "--marks", tmp_path / "marked.csv")

    marked = [[*row[:4], "WAHR" if row[2] == row[3] else "0"] for row in rows]
    read_back(marked[:20] + rows[20:])
    assert 0 < _report(answered).corrected[0].marked < 20
    read_back(sorted(marked[20:] + rows[:20], key=lambda row: row[3]), "cp1252", ";")
    report = _report(answered)
    (corrected,) = report.corrected
    assert (corrected.marked, corrected.judged_gain, corrected.gain) == (20, 0.4, 0.1)
    assert all("Corrected gain" in render(report, form) for form in ("text", "markdown", "html"))
    assert _report(answered, baseline="mem-x").corrected[0].gain == -0.1

    with pytest.raises(InputError, match="line 2: 'perhaps' is no mark"):
        read_back([[*rows[0][:4], "perhaps"]])
    with pytest.raises(InputError, match="another question"):
        read_back([[rows[-1][0], *marked[0][1:]]])
    import_outcomes(answered, _outcomes(range(3), range(3), "other"), arm="mem-x", trial=1)
    assert _report(answered).corrected[0].gap == "answers-changed"


def test_a_csv_sheet_holds_no_formula_and_follows_its_seed(answered, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        _judge(answered, "--sheet", tmp_path / f"{name}.csv", "--seed", seed)
    first, again, other = ((tmp_path / f"{name}.csv").read_text("utf-8-sig") for name in "abc")
    assert first == again != other
    assert "'=HYPERLINK" in first and '"=' not in first
