import pytest
from click import unstyle
from click.testing import CliRunner

from memtoll.analyzer.cli import main
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import Outcome
from tests.support.audits import MARKERS, add, failure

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
