import re

import pytest
from click import unstyle
from click.testing import CliRunner

from memtoll.analyzer.cli import main
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import Outcome
from tests.support.audits import MARKERS, add, failure
from tests.support.tapes import record

PRICES = Prices.from_options("100,0", None).dumps()  # a cent for each call
LOOK = {"id": "1", "type": "function", "function": {"name": "ls", "arguments": '{"a": 1}'}}
CALLS_A_TOOL = {"role": "assistant", "content": None, "tool_calls": [LOOK]}
OPENING = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "List it.\n<memory>Use ls.\nNot dir.</memory>"},
]
TURNS = [*OPENING, CALLS_A_TOOL, {"role": "tool", "tool_call_id": "1", "content": "a.txt\x1b[2J"}]


@pytest.fixture(scope="module")
def show(tmp_path_factory):
    store = Store.at(tmp_path_factory.mktemp("store"))
    reply = {"choices": [{"index": 0, "message": CALLS_A_TOOL, "finish_reason": "tool_calls"}]}
    calls = [
        {"purpose": "task", "messages": OPENING, "answer": reply},
        {"purpose": "reflection", "prompt": "Why <memory>?", **failure()},
        {"purpose": "task", "messages": TURNS, "reply": "One file."},
    ]
    add(store, "ace k=1", [call | {"task": "list-files"} for call in calls], {"list-files": 1}, rules=MARKERS)
    add(store, "long", [{"task": "list-files", "prompt": "x" * 5000}], {})
    memories = ["Likes tea.", "Likes tea.\nHas a cat.", "Has a cat."]
    chats = [
        {"prompt": f"<memory>\n{text}\n</memory>Hi", "id": f"c0ffee{n}"} for n, text in enumerate(memories)
    ]
    chats.insert(1, {"purpose": "extraction", "reply": "cat: yes"})
    record(store, "chat", [it | {"owner": "ann"} for it in chats], arm="bot", rules=MARKERS, prices=PRICES)
    add(store, "none", (), [Outcome(task="list-files", error="boom")])

    def run(*arguments, status=0):
        result = CliRunner().invoke(main, ["show", *arguments, "--store", str(store.root)], color=True)
        assert result.exit_code == status, result.output
        assert "\x1b[2J" not in result.output
        return unstyle(result.output)

    return run


def test_each_call_shows_what_is_new_with_injected_memory_marked(show):
    lines = [line.partition(": m; ")[0] for line in show("list-files", "--factor", "k=1").splitlines()]
    assert lines == [
        "list-files in ace k=1: trial 1, score 1",
        "",
        "  Call 1, task",
        "    system",
        "    | Be brief.",
        "    user",
        "    | List it.",
        "    + <memory>Use ls.",
        "    + Not dir.</memory>",
        "    reply",
        '    | ls({"a":1})',
        "",
        "  Call 2, reflection",
        "    user",
        "    | Why <memory>?",
        "    Failed with HTTP 500: no",
        "",
        "  Call 3, task",
        "    (3 earlier messages sent again)",
        "    tool",
        "    | a.txt\\x1b[2J",
        "    reply",
        "    | One file.",
        "",
    ]


def test_every_cell_is_shown_and_full_leaves_nothing_out(show):
    short, full = show("list-files"), show("list-files", "--full")
    assert "[… 3,800 characters left out …]" in short
    assert "list-files in none: trial 1, no score, error: boom\n  No recorded call" in short
    assert "x" * 5000 in full
    assert (short.count("Be brief."), full.count("Be brief.")) == (1, 2)


def test_a_wrong_task_or_filter_says_what_there_is(show):
    assert "Did you mean 'list-files'?" in show("list-file", status=2)
    assert "It ran in ace k=1, long, none, with up to 1 trial" in show("list-files", "--trial", "2", status=2)


def test_a_call_with_no_task_is_shown_by_the_start_of_its_id(show):
    lines = show("c0ffee1").splitlines()
    assert lines[0].startswith("Call c0ffee1 in bot: run chat")
    assert lines[4:9] == [
        "    + <memory>",
        "    + Likes tea.",
        "    + Has a cat.",
        "    + </memory>",
        "    | Hi",
    ]
    assert "Several calls begin with 'c0ffee'" in show("c0ffee", status=2)
    assert "There is no call 'ann'" in show("--call", "ann", status=2)


def test_an_owner_is_shown_with_what_its_memory_gained_and_lost_and_its_running_cost(show):
    first, *lines = show("ann").splitlines()
    assert first == "Owner ann in bot: 4 calls, cost $0.0400"
    changes = [line.strip() for line in lines if line.startswith("    ") and "memory>" not in line]
    assert changes == ["+ Likes tea.", "> cat: yes", "+ Has a cat.", "- Likes tea."]
    assert re.findall(r"\((\S+) so far", "".join(lines)) == ["$0.0100", "$0.0200", "$0.0300", "$0.0400"]
    assert "Did you mean 'ann'?" in show("--owner", "anne", status=2)
