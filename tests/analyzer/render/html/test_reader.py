"""Reading tasks in a real browser, with names that are hard to show and memory that has no marker."""

from datetime import UTC, datetime
from importlib.metadata import version
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.render import render
from memtoll.analyzer.report.build import build_report
from memtoll.analyzer.report.options import ReportOptions
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import Outcome
from tests.support.tapes import record, score

LONG = "hybrid-retrieval-with-a-cross-encoder-reranker-and-a-very-long-name-" * 2
ARABIC, JAPANESE = "ذاكرة طويلة", "長期記憶つきのエージェント"
PASSES = {"none": 8, f"{LONG}v1": 2, f"{LONG}v2": 18, ARABIC: 30, JAPANESE: 27}
TOKENS = dict(zip(PASSES, (100, 900, 12_000, 300, 2000), strict=True))
TASKS = 30

# Whether each character of a node's text, from `first` on, is drawn to the right of the one before it.
IN_ORDER = """(node, [name, figures]) => {
  const walker = document.createTreeWalker(node, NodeFilter.SHOW_TEXT), boxes = [];
  let text = "";
  while (walker.nextNode()) for (let at = 0; at < walker.currentNode.length; at++) {
    const range = new Range();
    range.setStart(walker.currentNode, at), range.setEnd(walker.currentNode, at + 1);
    boxes.push(range.getBoundingClientRect().left), text += walker.currentNode.data[at];
  }
  const start = text.indexOf(name), after = text.indexOf(figures, start);
  return start >= 0 && Math.max(...boxes.slice(start, start + name.length)) < boxes[after];
}"""


def calls_of(arm, task):
    memory = "" if arm == "none" else f"Known: the code is {task}.\n"
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": f"{memory}What is the code of locker {task}?"},
    ]
    yield {"task": f"t{task}", "messages": messages, "reply": f"reply {task}", "usage": (TOKENS[arm], 5)}
    if memory:
        yield {
            "task": f"t{task}",
            "prompt": f"Extract facts: What is the code of locker {task}?",
            "reply": "[]",
        }


def outcome_of(task, passed):
    if task % 2:
        return Outcome(task=f"t{task}", score=passed)
    fields = {"code": {"reason": None if passed else "stale", "trace": "not-retrieved"}}
    detail = {"question": f"Locker {task}?", "expected": f"key-{task}", "output": "I guess", "fields": fields}
    return Outcome(task=f"t{task}", score=passed, detail=detail)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    store = Store.at(folder / "store")
    for arm, passes in PASSES.items():
        tasks = range(TASKS - (arm == JAPANESE))
        record(store, arm, [call for task in tasks for call in calls_of(arm, task)], arm=arm)
        score(store, arm, arm, [outcome_of(task, int(task < passes)) for task in tasks])
    with connect(store, prices=Prices.from_options("1,2", None)) as db:
        report = build_report(db, ReportOptions(notes=(f"{ARABIC}: 83% against 25%",)))
        (folder / "report.html").write_text(render(report, "html", db), encoding="utf-8")
    return SimpleNamespace(report=report, url=(folder / "report.html").as_uri())


@pytest.fixture
def page(visit, made):
    return visit(made.url)


def test_a_link_opens_a_task_with_its_question_answer_replies_and_reason_above_what_differs(visit, made):
    page = visit(f"{made.url}#task=t10&arm={ARABIC}")
    expect(page.locator(".question p")).to_have_text("Locker 10?")
    expect(page.locator(".expected p")).to_have_text("key-10")
    expect(page.locator(".said")).to_have_text(["I guess", "I guess"])
    assert page.locator(".reasons p").all_text_contents() == [
        "code: a value that no longer held. The fact was stored, but not retrieved.",
        "The answer is right.",
    ]
    expect(page.locator(".hunks ins")).to_have_text(["Known: the code is 10."])
    assert page.locator(".hunks").bounding_box()["y"] > page.locator(".reasons").last.bounding_box()["y"]
    page.get_by_role("button", name="Close").click()
    expect(page).to_have_url(f"{made.url}#tasks")


def test_without_texts_in_its_outcomes_a_task_takes_them_from_the_call_that_answered(visit, made):
    page = visit(f"{made.url}#task=t11&arm={ARABIC}")
    expect(page.locator(".question p")).to_have_text("What is the code of locker 11?")
    expect(page.locator(".said")).to_have_text(["reply 11", "reply 11"])


def test_tasks_are_filtered_searched_and_stepped_through_and_back_closes_one(page, made):
    names = page.locator("#grid tbody a")
    page.get_by_role("searchbox").fill("KEY-2")
    assert sorted(names.all_text_contents()) == ["t2", "t20", "t22", "t24", "t26", "t28"]
    page.get_by_role("searchbox").fill("")
    page.get_by_role("button", name="harmed 6").click()
    expect(names).to_have_text([f"t{task}" for task in range(2, 8)])
    names.first.click()
    page.get_by_role("button", name="Next task").click()
    page.keyboard.press("ArrowRight")
    expect(page.locator("#reader-task")).to_have_text("t4")
    expect(page.locator(".answer.harmed h3")).to_contain_text(f"{LONG}v1")
    assert "#task=t4&" in page.url
    page.go_back()
    expect(page.get_by_role("dialog")).to_be_hidden()
    expect(page).to_have_url(made.url)
    page.go_forward()
    expect(page.locator("#reader-task")).to_have_text("t4")


def test_a_missing_mark_opens_under_its_own_name_and_a_drag_past_the_edge_does_not_close_it(page):
    page.get_by_role("searchbox").fill("t29")
    page.locator("#grid td.missing").click()
    expect(page.locator(".answer h3")).to_have_text(["none○ failed", f"{JAPANESE}? missing"])
    assert page.locator("#reader-arm :checked").text_content().strip("\u2068").startswith(JAPANESE)
    page.locator(".question p").hover()
    page.mouse.down()
    page.mouse.move(2, 2)
    page.mouse.up()
    expect(page.get_by_role("dialog")).to_be_visible()
    page.mouse.click(2, 2)
    expect(page.get_by_role("dialog")).to_be_hidden()


def test_tables_sort_by_value_and_keep_their_headers_and_the_contents_stay_at_hand(page):
    table = page.locator("#outcomes table")
    passed = table.locator("tbody td:nth-child(3)")
    for order in (["30", "27", "18", "8", "2"], ["2", "8", "18", "27", "30"]):
        table.get_by_role("button", name="Passed").click()
        expect(passed).to_have_text(order)
    page.get_by_role("button", name="Show all 30 tasks").click()
    page.locator("#grid tbody tr").last.evaluate("row => row.scrollIntoView({block: 'center'})")
    expect(page.locator("#grid thead th").first).to_be_in_viewport()
    expect(page.get_by_role("link", name="Task by task")).to_be_in_viewport()


def test_charts_put_the_best_first_and_have_tooltips(page):
    rows = page.locator("#gains .wide .datum")
    names = [
        title.split("\n")[0].strip("\u2068\u2069") for title in rows.locator("title").all_text_contents()
    ]
    assert names == [ARABIC, JAPANESE, f"{LONG}v2", f"{LONG}v1"]
    rows.last.scroll_into_view_if_needed()
    rows.last.hover()
    expect(page.get_by_role("tooltip")).to_contain_text(f"{LONG}v1-20.0 points")


def test_on_a_phone_names_stay_distinct_and_leave_the_figures_in_order(page):
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    expect(page.locator(".banners p")).to_have_text(f"{ARABIC}: 83% against 25%")
    assert page.locator(".banners p").evaluate(IN_ORDER, [ARABIC, "83%"])
    for chart in ("gains", "cost-by-purpose"):
        drawn = "".join(page.locator(f"#{chart} .narrow text").all_text_contents())
        assert all(part in drawn for part in ("v1", "v2", ARABIC, JAPANESE))
    outside = """texts => texts.filter(text => {
      const [own, all] = [text, text.ownerSVGElement].map(node => node.getBoundingClientRect());
      return own.left < all.left - 1 || own.right > all.right + 1;
    }).map(text => text.textContent)"""
    assert page.locator(".narrow text").evaluate_all(outside) == []
    page.get_by_role("button", name="Contents").click()
    page.get_by_role("link", name="Task by task").click()
    expect(page.get_by_role("searchbox")).to_be_in_viewport()
    expect(page.get_by_role("button", name="Contents")).to_be_in_viewport()


def test_only_a_page_with_a_database_quotes_anything_and_only_a_page_has_a_date(page, made):
    assert f"memtoll {version('memtoll')}" in page.locator(".made").text_content()
    made_at = datetime.fromisoformat(page.locator("time").get_attribute("datetime"))
    assert (datetime.now(UTC) - made_at).total_seconds() < 3600
    for form in ("html", "json", "markdown", "text"):
        text = render(made.report, form)
        assert not any(part in text for part in ("ocker", "key-10", "I guess", "reply 11"))
        assert (made_at.date().isoformat() in text) == (form == "html")
