"""The viewer's pages in a real browser, on a store whose names and prompts are markup."""

from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from memtoll.analyzer.viewer import listing
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import Removed, RunStart
from memtoll.proxy.store.writer import Tape
from tests.support.audits import MARKERS, failure
from tests.support.tapes import chat_call, record, score
from tests.support.viewer import fetch, viewing

MARKUP = """</script><img src=x onerror=alert(1)>"'&amp;{{7*7}}/?#%"""
LONG = "word " * 3000
CENT = Prices.from_options("100,0", None).dumps()  # for each call
MEMORIES = ["Likes tea.", f"Likes tea.\n{MARKUP}", MARKUP]


@pytest.fixture(scope="module")
def viewer(tmp_path_factory):
    store = Store.at(tmp_path_factory.mktemp("store"))
    record(store, "plain", [{"prompt": f"hello {n}"} for n in range(119)] + [failure()])
    for arm, memory in (("none", ""), (MARKUP, f"<memory>{LONG}</memory>\n")):
        calls = [{"task": f"t{n}", "purpose": "task", "prompt": f"{memory}do t{n}"} for n in range(3)]
        record(store, arm, calls, arm=arm, rules=MARKERS, prices=CENT)
        score(store, arm, arm, {f"t{n}": int(bool(memory) or n > 0) for n in range(2100)})
    chats = [{"prompt": f"<memory>\n{text}\n</memory>Hi", "reply": MARKUP} for text in MEMORIES]
    chats[0]["removed"] = Removed(texts=("Was here.",))
    made = record(
        store, "chat", [it | {"owner": MARKUP} for it in chats], arm="bot", rules=MARKERS, prices=CENT
    )
    with viewing(store) as url:
        yield SimpleNamespace(url=url, store=store, chats=made)


@pytest.fixture
def go(visit, viewer):
    return lambda path: visit(viewer.url + path, within=viewer.url)


def test_a_run_leads_to_its_calls_which_are_paged_and_filtered_with_or_without_tasks(go, monkeypatch):
    monkeypatch.setattr(listing, "_FIRST_STRETCH", 7)
    page = go("/")
    expect(page.locator("tbody th")).to_have_text(["chat", MARKUP, "none", "plain"])
    page.get_by_role("link", name="plain").click()
    prompts, seen = page.locator(".gist b"), []
    for size in (50, 50, 20):
        expect(prompts).to_have_count(size)
        seen += prompts.all_text_contents()
        if size == 50:
            page.get_by_role("link", name="Older").click()
            expect(prompts.first).not_to_have_text(seen[-50])
    assert seen == ["hello", *(f"hello {n}" for n in reversed(range(119)))]
    page.get_by_label("Kind").select_option("failed")
    expect(page.locator(".calls .damaged")).to_have_text(["HTTP 500"])
    go("/calls?kind=tasked").get_by_label("Arm").select_option(MARKUP)
    expect(prompts).to_have_count(3)
    expect(go("/calls?text=HELLO+117").locator(".gist b")).to_have_text(["hello 117"])


def test_one_call_shows_its_memory_and_what_was_taken_out_and_markup_stays_text(go, viewer):
    page = go(f"/calls/{viewer.chats[0].id}")
    expect(page.locator(".taken-out pre")).to_have_text("Was here.")
    page.get_by_role("link", name="Newer").click()
    expect(page.locator("mark")).to_have_text(f"<memory>\n{MEMORIES[1]}\n</memory>")
    expect(page.locator(".reply pre")).to_have_text(MARKUP)
    assert page.locator("img").count() == 0


def test_an_owner_has_charts_and_what_each_prompt_gained_and_lost(go):
    page = go("/owners")
    page.get_by_role("link", name=MARKUP).click()
    expect(page.locator("h1")).to_have_text(MARKUP)
    totals = page.locator("#cost-over-time .wide title").all_text_contents()
    assert [text.split("\n")[1] for text in totals] == ["$0.0100 so far", "$0.0200 so far", "$0.0300 so far"]
    expect(page.locator("#memory-over-time .wide .datum")).to_have_count(3)
    latest, middle, _ = page.locator(".timeline > li").all()
    expect(latest.locator(".removed")).to_have_text(["Likes tea."])
    expect(middle.locator(".added")).to_have_text([MARKUP])


def test_the_report_has_every_task_and_loads_a_whole_pair_against_any_baseline(go):
    page = go("/report")
    page.get_by_role("searchbox").fill("t2099")
    expect(page.locator("#grid tbody a")).to_have_text(["t2099"])
    page.get_by_role("searchbox").fill("do t0")
    page.locator("#grid td.rescued").click()
    expect(page.locator(".hunks ins")).to_have_text(f"<memory>{LONG}</memory>")
    page.go_back()
    page.get_by_label("Baseline", exact=False).and_(page.locator("select")).select_option(MARKUP)
    page.locator("#grid td.harmed").click()
    expect(page.locator(".answer h3")).to_have_text([f"{MARKUP}● passed", "none▼ harmed"])
    page.get_by_role("link", name="Open").first.click()
    expect(page.locator("#messages mark")).to_be_visible()


def test_no_page_is_wider_than_a_phone(go, viewer):
    for path in ("/", "/calls", f"/calls/{viewer.chats[1].id}", "/owners", "/entries"):
        page = go(path)
        page.set_viewport_size({"width": 360, "height": 740})
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path


def test_it_answers_only_its_own_pages_and_changes_nothing(viewer):
    status, _, headers = fetch(viewer.url, "/calls", Origin=viewer.url)
    assert status == 200 and "script-src 'self'" in headers["Content-Security-Policy"]
    assert fetch(viewer.url, "/", Host="localhost:9")[0] == 200
    for foreign in (
        {"Host": "example.test"},
        {"Host": "127.0.0.1.example.test"},
        {"Origin": "http://example.test"},
        {"Origin": "http://127.0.0.1:9"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "cross-site", "Sec_Fetch_Dest": "script"},
    ):
        assert fetch(viewer.url, "/calls", **foreign)[0] == 403, foreign
    assert {fetch(viewer.url, "/calls", method)[0] for method in ("POST", "PUT", "DELETE")} == {405}


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/calls/nothing", 404, "holds no call"),
        ("/calls?kind=odd", 400, "Choose from"),
        ("/calls?run='%3B--%00%ff", 200, "No call fits"),
        ("/owner?name=nobody", 404, "has the owner"),
        ("/owners?page=-1", 400, "not a number"),
        ("/report?baseline=nope", 200, "No arm is called"),
        ("/report/pair?task=nope", 400, "has no task"),
        ("/../format", 404, "no page"),
    ],
)
def test_a_wrong_address_says_what_is_wrong(viewer, path, status, words):
    answer = fetch(viewer.url, path)
    assert answer[0] == status and words in answer[1]


def test_a_call_appears_while_its_run_is_still_recording(go, viewer):
    page = go("/calls?run=live")
    expect(page.get_by_role("heading", name="No call fits")).to_be_visible()
    with Tape(viewer.store, RunStart(run="live")) as tape:
        tape.append(chat_call("live", prompt="just now"))
        expect(page.locator(".gist b")).to_have_text(["just now"], timeout=30_000)
        assert ">recording<" in fetch(viewer.url, "/")[1]
