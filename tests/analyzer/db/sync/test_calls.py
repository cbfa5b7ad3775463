"""What sync makes of memory in recorded calls. One store holds a run for each case."""

import json

import pytest

from memtoll.analyzer.db.connect import connect
from memtoll.proxy.accounting.tokens import count_tokens
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import Observed, RunStart
from memtoll.proxy.store.writer import Tape
from tests.support.tapes import chat_call, record

NOTES = "Notes:" + " yen" * 298  # 300 tokens, by either counter
LONG = " row" * 3000
RESULT = " fog" * 50
MARKER = '[[injected]]\nstart = "Notes:"'
TOOL_RULE = '[[memory_tool]]\nname = "recall_*"'
ADD, SEARCH = ("mem0.memory.main:Memory.add", "app:chat"), ("mem0.memory.main:Memory.search", "app:chat")
GEMINI = "/v1beta/models/m:generateContent"


def raw(path, request, response):
    return {"path": path, "request": json.dumps(request).encode(), "response": json.dumps(response).encode()}


def responses(request, tokens, output=()):
    usage = {"input_tokens": tokens, "output_tokens": 1}
    answer = {"object": "response", "status": "completed", "output": list(output), "usage": usage}
    return raw("/v1/responses", request, answer)


def anthropic(request, tokens, content=()):
    usage = {"input_tokens": tokens, "output_tokens": 1}
    return raw("/v1/messages", request, {"type": "message", "content": list(content), "usage": usage})


def gemini(request, tokens, parts=()):
    usage = {"promptTokenCount": tokens, "candidatesTokenCount": 1}
    candidate = {"content": {"parts": list(parts)}, "finishReason": "STOP"}
    return raw(GEMINI, request, {"candidates": [candidate], "usageMetadata": usage})


def said(text, role="user"):
    return {"role": role, "content": text}


def anthropic_use(name, result, **given):
    use = {"type": "tool_use", "id": "t1", "name": name, "input": given}
    return use, [
        said([use], "assistant"),
        said([{"type": "tool_result", "tool_use_id": "t1", "content": result}]),
    ]


KEPT = {
    "previous_response_id": responses(
        {"instructions": NOTES, "previous_response_id": "r", "input": "go"}, 9000
    ),
    "conversation": responses({"instructions": NOTES, "conversation": "c", "input": "go"}, 9000),
    "compaction": responses({"instructions": NOTES, "input": [{"type": "compaction"}, said("go")]}, 9000),
    "cachedContent": gemini({"cachedContent": "c", "contents": [{"parts": [{"text": NOTES}]}]}, 9000),
    "web search": anthropic({"system": NOTES, "tools": [{"type": "web_search_20250305", "name": "w"}]}, 9000),
    "context editing": anthropic(
        {"system": NOTES, "messages": anthropic_use("f", LONG)[1], "context_management": {"edits": []}}, 350
    ),
}


def tool_turns():
    """In each API: a turn that only calls a memory tool, and the next, which holds its result."""
    tools = [
        {"name": name, "description": LONG, "parameters": {"type": "object"}} for name in ("recall_a", "sum")
    ]
    call = {"id": "t1", "type": "function", "function": {"name": "recall_a", "arguments": "{}"}}
    turn = {"role": "assistant", "tool_calls": [call]}
    offered = {"tools": [{"type": "function", "function": tool} for tool in tools]}
    result = {"role": "tool", "tool_call_id": "t1", "content": RESULT}
    yield (
        "chat",
        [
            {"body": offered, "answer": {"choices": [{"message": turn}]}, "usage": (6050, 1)},
            {"body": offered, "messages": [turn, result], "usage": (6110, 1)},
        ],
    )
    item = {"type": "function_call", "call_id": "t1", "name": "recall_a", "arguments": "{}"}
    output = {"type": "function_call_output", "call_id": "t1", "output": RESULT}
    first = responses({"tools": tools, "input": "go"}, 6050, [item])
    yield "responses", [first, responses({"tools": tools, "input": [item, output]}, 6110)]
    yield (
        "chained",
        [first, responses({"tools": tools, "previous_response_id": "r", "input": [output]}, 6110)],
    )
    use, turns = anthropic_use("recall_a", RESULT)
    yield (
        "anthropic",
        [anthropic({"tools": tools}, 6050, [use]), anthropic({"tools": tools, "messages": turns}, 6110)],
    )
    asks = {"functionCall": {"name": "recall_a"}}
    turns = [
        {"role": "model", "parts": [asks]},
        {"parts": [{"functionResponse": {"name": "recall_a", "response": {"result": RESULT}}}]},
    ]
    declared = {"tools": [{"functionDeclarations": tools}]}
    yield "gemini", [gemini(declared, 6050, [asks]), gemini(declared | {"contents": turns}, 6110)]


def old_mem0_run():
    """As release 0.1.0 recorded it, or as a Node agent sends it: no word from the hook."""
    fact = "Keeps a tortoise called Ada"
    return [
        {},
        {
            "messages": [said("You are a Memory Extractor.", "system")],
            "reply": json.dumps({"memory": [{"text": fact}]}),
        },
        {"messages": [said(f"Be brief.\nOn file:\n- {fact}\nNever guess.", "system")], "usage": None},
    ]


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    store = Store.at(tmp_path_factory.mktemp("store"))
    for name, call in KEPT.items():
        record(store, name, [call], rules=(MARKER,))
    for name, turns in tool_turns():
        record(store, name, turns, rules=(TOOL_RULE,))
    record(
        store,
        "late",
        [{"messages": [said(LONG, "system"), said(NOTES)], "usage": (3308, 1)}],
        rules=(MARKER,),
    )
    record(store, "old", old_mem0_run())
    record(store, "plain", [{"prompt": "<memory>x</memory> " * 20 + "You are a Memory Extractor"}])
    own = '[[purpose]]\nname = "judge"\nsite = "search"\n'
    own += '[[owner]]\nfield = "user"\n[[task]]\nfield = "metadata.ids.0"'
    seen = Observed(libraries={"mem0": "9.0"}, thread="t", user="u")
    body = {"user": "ines", "metadata": {"ids": [7]}}
    record(
        store,
        "own",
        [{"site": SEARCH, "body": body}, {"site": ADD, "purpose": "mine", "observed": seen}],
        rules=(own,),
    )
    use, _ = anthropic_use("memory", "", command="view")
    record(
        store, "claude", [anthropic({"tools": [{"type": "memory_20250818", "name": "memory"}]}, 900, [use])]
    )
    tools = [
        {"name": "mcp__m__read_graph", "description": "Read the entire knowledge graph"},
        {"name": "mcp__m__add_observations"},
        {"name": "ls"},
    ]
    uses = [anthropic_use(tool["name"], "")[0] for tool in tools]
    record(store, "mcp", [anthropic({"tools": tools}, 90, content) for content in (uses[:1], uses[:2], uses)])
    hosted = raw("/v3/memories/search/", {}, {"results": []}) | {"host": "api.mem0.ai"}
    record(store, "priced", [hosted], prices=Prices.from_table({"api.mem0.ai": {"per_call": 0.01}}).dumps())
    record(store, "unpriced", [hosted], prices=Prices.from_options("1,4", None).dumps())
    handed = [(ADD, "app:chat"), (("app:chat",), "app:chat"), (ADD, ADD[0]), (SEARCH, SEARCH[0])]
    record(store, "workers", [{"site": site, "observed": Observed(worker=worker)} for site, worker in handed])
    record(store, "baseline", [{"site": ("app:chat",)}, {"site": ("app:tidy", "app:chat")}])
    session = Observed(libraries={"openai-agents": None}, thread="ines")
    turns = [said(f"turn {place}", "assistant" if place % 2 else "user") for place in range(7)]
    asks = [("tell", 1), ("tell", 3), ("ask", 5), ("ask", 7)]
    record(
        store, "session", [{"task": task, "messages": turns[:end], "observed": session} for task, end in asks]
    )
    for name, site in OTHER_LIBRARIES.items():
        record(store, name, [{"site": (site,)}])
    with connect(store) as db:
        yield lambda run, columns, table="tape_calls": db.execute(
            f"SELECT {columns} FROM {table} WHERE run = ?"
            + " ORDER BY started_at" * (table != "tape_libraries"),
            [run],
        ).fetchall()


OTHER_LIBRARIES = {
    "zep": "zep_cloud.thread.client:ThreadClient.add_messages",
    "graphiti": "graphiti_core.graphiti:Graphiti.add_episode",
    "letta": "letta_client.resources.agents.passages:PassagesResource.create",
}


@pytest.mark.parametrize("run", KEPT)
def test_injected_text_is_counted_as_it_is_where_the_provider_keeps_or_cuts_context(calls, run):
    parts = "instruction_tokens + tool_definition_tokens + history_tokens + tool_result_tokens"
    ((injected, hidden, rest, total),) = calls(run, f"injected_tokens, hidden_tokens, {parts}, input_tokens")
    assert (injected, injected + hidden + rest) == (300, total)
    assert rest < 60


def test_the_place_of_injected_text_is_known(calls):
    assert calls("late", "tokens_before_injected") == [(3004,)]
    assert calls("cachedContent", "tokens_before_injected - hidden_tokens") == [(0,)]


@pytest.mark.parametrize("run", dict(tool_turns()))
def test_a_memory_tools_turn_definition_and_result_are_found_in_every_api(calls, run):
    first, second = calls(run, "is_memory_turn, memory_use, injected_tokens, memory_tool_tokens")
    assert (first[:3], second[:3]) == ((True, "read", 0), (False, None, 50))
    assert second[3] == pytest.approx(3020, rel=0.01)


def test_a_run_without_the_hook_shows_its_library_by_its_prompts(calls):
    assert calls("old", "purpose, library") == [("task", None), ("extraction", "mem0"), ("task", None)]
    assert calls("old", "injected_tokens")[2] == (
        pytest.approx(count_tokens("On file:\n- Keeps a tortoise called Ada"), abs=2),
    )
    assert calls("old", "name, version, is_tested", "tape_libraries") == [("mem0", None, False)]


def test_a_baseline_makes_task_calls_from_the_stack_that_makes_them_beside_a_library(calls):
    assert calls("baseline", "purpose") == [("task",), ("untagged",)]


def test_a_session_is_memory_only_for_what_it_kept_from_earlier_tasks(calls):
    assert calls("session", "[span[1] FOR span IN injected_spans]") == [(None,)] * 2 + [([0, 1, 2, 3],)] * 2


def test_a_librarys_markers_mean_nothing_in_a_run_without_it(calls):
    assert calls("plain", "purpose, injected_tokens") == [("untagged", None)]


def test_the_users_tags_and_rules_win_and_an_untested_version_is_marked(calls):
    assert calls("own", "purpose, task, owner") == [("judge", "7", "ines"), ("mine", None, None)]
    assert calls("own", "version, is_tested", "tape_libraries") == [("9.0", False)]


def test_tools_alone_show_their_library_and_a_turn_with_other_work_is_the_tasks(calls):
    assert calls("claude", "library, memory_use") == [("anthropic-memory", "read")]
    assert calls("mcp", "library, memory_use") == [
        ("mcp-memory", "read"),
        ("mcp-memory", "write"),
        (None, None),
    ]


@pytest.mark.parametrize("name", OTHER_LIBRARIES)
def test_a_library_that_was_written_from_its_source_is_known_by_its_frames(calls, name):
    assert calls(name, "library, purpose") == [(name, "extraction")]
    assert calls(name, "injected_tokens") == [(None,)]  # without the hook, its text has no mark


def test_a_service_costs_its_fee_and_a_price_for_tokens_does_not_make_it_free(calls):
    assert calls("priced", "purpose, model, cost_usd", "calls") == [("retrieval", "mem0", 0.01)]
    assert calls("unpriced", "cost_usd", "calls") == [(None,)]


def test_only_a_write_by_a_worker_that_runs_no_tasks_is_in_the_background(calls):
    assert calls("workers", "is_background") == [(False,), (False,), (True,), (False,)]


def test_a_run_that_is_synced_as_it_grows_gets_the_same_rows(store):
    with Tape(store, RunStart(run="old")) as tape:
        for call in old_mem0_run():
            tape.append(chat_call("old", **call))
            with connect(store) as db:
                rows = db.sql("SELECT purpose, injected_tokens > 0 FROM calls ORDER BY started_at").fetchall()
    assert rows == [("task", None), ("extraction", False), ("task", True)]
