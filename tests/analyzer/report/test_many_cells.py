"""Three arms at three budgets. Only `varied` scores differently at each."""

import pytest
from pytest import approx

from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.render import render
from memtoll.analyzer.report.build import build_report
from memtoll.analyzer.report.options import ReportOptions
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import TokenColumns
from tests.support.reports import add, flat, passes


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    store = Store.at(tmp_path_factory.mktemp("many"))
    for budget, varied in enumerate(["10000", "110..", "11111"], 1):
        for arm, pattern, used in [
            ("none", "00001", 10),
            ("level", "11111", 20),
            ("varied", varied, 10 * budget),
        ]:
            tokens = TokenColumns(task_input=used, task_output=1)
            add(store, f"{arm} budget={budget}", passes(pattern, tokens=tokens, attributes={"set": "A"}))
    with connect(store) as db:
        return build_report(db, ReportOptions(by=("set",)))


def test_an_arms_pooled_ratio_weighs_each_cell_by_its_paired_tasks(report):
    none, level, varied = (arm.input_ratio for arm in report.arms)
    assert (none, level.ratio, varied.ratio) == (None, 2, approx((5 * 10 + 3 * 20 + 5 * 30) / (13 * 10)))


def test_the_terminal_lists_an_arm_once_where_its_cells_read_alike(report):
    text = flat(render(report))
    assert "level each budget 5 5 100.0%" in text and "varied each" not in text
    assert "varied budget=1 5 1 20.0% 3.6 to 62.4 varied budget=2 3 2 66.7%" in text


def test_the_terminal_shortens_listings_and_says_so(report):
    text = flat(render(report))
    assert "t1, t2, t3 and 1 more" in text and "level each budget +80.0 (5)" in text and "shortened" in text


def test_markdown_keeps_every_row(report):
    text = render(report, "markdown")
    assert (
        "| level budget=3 | A | 20.0% | 100.0% | 5 | 4 | 0 | +80.0 |" in text and "t1, t2, t3 and t4" in text
    )
    assert "each budget" not in text and "shortened" not in text
