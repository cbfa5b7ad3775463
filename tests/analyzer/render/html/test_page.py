"""One report whose every name is markup, read in a real browser."""

import re
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.render.compose import compose
from memtoll.analyzer.render.html import embedded, render_html, save_charts
from memtoll.analyzer.render.html.grid import grid_of
from memtoll.analyzer.report.build import build_report
from memtoll.analyzer.report.options import ReportOptions
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.common.text import printable
from memtoll.proxy.store import Store
from tests.support.audits import MARKERS
from tests.support.tapes import record, score

MARKUP = """</script><!--<script><img src=x onerror=alert(1)>"'&amp;{{7*7}}"""
ARM = "<u>'\"&]]>"
FACTOR = "<u>.k[0]"
VALUES = ("__proto__", "</text><u>\x1b\uffff")
PURPOSE = "<u>plan"
HARMED, RESCUED = f"harmed {MARKUP}", "rescued"
TASKS = [*(f"t{n}" for n in range(20)), RESCUED, HARMED]


def calls_of(task, memory):
    yield {"task": task, "purpose": "task", "prompt": f"do {task}{memory}", "reply": f"done {MARKUP}"}
    if memory:
        yield {"task": task, "purpose": PURPOSE, "prompt": "think", "model": MARKUP}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    store = Store.at(folder / "store")
    for arm, memory, failed in (("none", "", RESCUED), (ARM, f"<memory>{MARKUP}</memory> now", HARMED)):
        for value in VALUES:
            calls = [call for task in TASKS for call in calls_of(task, memory)]
            record(store, arm + value, calls, arm=arm, factors={FACTOR: value}, rules=MARKERS)
            score(store, arm + value, arm, {t: int(t != failed) for t in TASKS}, factors={FACTOR: value})
    with connect(store, prices=Prices.from_options("1,2", None)) as db:
        report = build_report(db, ReportOptions(title=MARKUP, notes=(f"{MARKUP} Run `memtoll check`.",)))
        (folder / "report.html").write_text(render_html(report, db), encoding="utf-8")
        yield SimpleNamespace(db=db, report=report, path=folder / "report.html")


@pytest.fixture
def page(visit, made):
    return visit(made.path.as_uri())


def test_the_answer_comes_first_and_every_section_and_chart_follows(page, made):
    sections = compose(made.report).sections
    headings = page.locator("main h2").all_text_contents()
    assert [title for title in headings if title != "Task by task"] == [s.title for s in sections]
    expect(page.locator("#answer > p").first).to_have_text(printable(made.report.answer).replace("`", ""))
    expect(page.locator("#answer > p").first).to_be_in_viewport()
    assert page.locator("figure").evaluate_all("all => all.map(figure => figure.id)") == [
        "gains",
        "gain-by-factor",
        "success-against-cost",
        "toll-by-cause",
        "cost-by-purpose",
        "prompt-parts",
    ]
    assert page.evaluate(
        "[...contents.querySelectorAll('a')].every(link => document.querySelector(link.hash))"
    )


def test_commands_are_set_as_code_without_their_backticks(page):
    expect(page.locator(".banners code")).to_have_text("memtoll check")
    assert "`" not in page.locator("main").inner_text()


def test_markup_in_names_and_prompts_stays_text_in_the_page_the_charts_and_the_transcripts(page):
    page.locator("#grid a").first.click()
    assert page.locator("img, u").count() == 0
    assert page.locator("script").count() == 2
    assert page.title() == page.locator("h1").text_content() == MARKUP
    assert page.locator("#reader-task").text_content() == HARMED
    assert page.locator(".reply pre").first.text_content() == f"done {MARKUP}"
    words = page.locator("figure .wide text").all_text_contents()
    assert {ARM, FACTOR, PURPOSE, "__proto__", "</text><u>\\x1b\ufffd"} <= set(words)


def test_the_grid_puts_harmed_tasks_first_and_names_each_mark(page):
    rows = page.locator("#grid tbody tr")
    assert rows.locator("th a").all_text_contents()[:2] == [HARMED, RESCUED]
    marks = "marks => marks.map(mark => mark.title + mark.textContent)"
    assert rows.nth(0).get_by_role("img").evaluate_all(marks) == ["passed●", "harmed▼"] * 2
    assert rows.nth(1).get_by_role("img").evaluate_all(marks) == ["failed○", "rescued▲"] * 2
    expect(rows).to_have_count(16)
    page.get_by_role("button", name="Show all 22 tasks").click()
    expect(rows).to_have_count(22)


def test_a_mark_opens_its_own_pair_of_transcripts_side_by_side_with_memory_highlighted(page):
    page.locator("#grid td.rescued").last.click()
    baseline, arm = page.locator(".side").all()
    expect(page.locator(".answer h3")).to_have_text(
        [f"none {FACTOR}=__proto__○ failed", f"{ARM} {FACTOR}=__proto__▲ rescued"]
    )
    assert baseline.locator("mark").count() == 0
    assert arm.locator("mark").all_text_contents() == [f"<memory>{MARKUP}</memory>"]
    left, right = baseline.bounding_box(), arm.bounding_box()
    assert left["y"] == right["y"] and left["x"] + left["width"] <= right["x"] + 1
    page.locator("#reader-arm").select_option(index=0)
    expect(baseline.locator("h4")).to_contain_text("</text><u>")


def test_transcripts_open_and_close_from_the_keyboard(page):
    task = page.locator("#grid a").first
    task.focus()
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_be_hidden()
    expect(task).to_be_focused()


def test_on_a_phone_nothing_overflows_and_chart_type_stays_legible(page):
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    scales = page.locator("svg:visible").evaluate_all("all => all.map(svg => svg.getScreenCTM().a)")
    assert len(scales) == 6 and min(scales) > 0.9


def test_the_page_and_its_charts_follow_the_colour_scheme(page):
    def brightness(selector, paint):
        colour = page.locator(selector).first.evaluate(f"node => getComputedStyle(node).{paint}")
        return sum(map(int, re.findall(r"\d+", colour))) / 3

    for scheme, is_dark in (("light", False), ("dark", True)):
        page.emulate_media(color_scheme=scheme)
        paper = brightness("body", "backgroundColor")
        assert (paper < 40) == is_dark
        assert brightness("#gains svg > rect", "fill") == paper
        assert abs(brightness("#gains text", "fill") - paper) > 120


def test_charts_are_saved_as_svg_files_that_stand_alone(made, tmp_path):
    paths = save_charts(made.report, tmp_path / "new" / "charts")
    assert len(paths) == 6
    for path in paths:
        tags = {node.tag.rpartition("}")[2] for node in ElementTree.parse(path).iter()}
        assert tags <= {"svg", "title", "style", "defs", "pattern", "g", "rect", "path", "text"}
    stacked = (tmp_path / "new" / "charts" / "cost-by-purpose.svg").read_text(encoding="utf-8")
    fills = set(re.findall(r'fill="url\(#(.*?)\)"', stacked))
    assert len(fills) == 2 and fills <= set(re.findall(r'<pattern [^>]*id="(.*?)"', stacked))


def test_when_transcripts_do_not_all_fit_harmed_tasks_are_kept_first(made, monkeypatch):
    monkeypatch.setattr(embedded, "MOST_CALL_BYTES", 8000)
    grid = grid_of(made.report)
    kept = embedded.embed(made.db, made.report, grid)
    pairs = [
        (row, column)
        for row, task in kept.tasks.items()
        for column, side in task.sides.items()
        if side.difference
    ]
    assert [grid.rows[row].marks[column].state for row, column in pairs][:5] == [
        "harmed",
        "harmed",
        "rescued",
        "rescued",
        "passed",
    ]
    assert kept.left_out == 44 - len(pairs) > 0
    assert all(side.reply for task in kept.tasks.values() for side in task.sides.values())
