"""Anthropic and OpenAI both list web search at $10 per 1,000 uses."""

import json

import pytest

from memtoll.analyzer.db.connect import connect
from memtoll.proxy.accounting.meter import Meter
from memtoll.proxy.accounting.user_prices import Prices
from tests.support.tapes import record

USAGE = {"input_tokens": 1000, "output_tokens": 0}
PRICES = Prices.from_options("1,1", None)


def responses(*items, model="gpt-5"):
    body = {"object": "response", "model": model, "status": "completed", "output": items, "usage": USAGE}
    return {"path": "/v1/responses", "model": model, "response": json.dumps(body).encode()}


SEARCH = {"type": "web_search_call", "action": {"type": "search"}}
CLAUDE = {
    "type": "message",
    "model": "claude-sonnet-4-5",
    "content": [],
    "usage": USAGE | {"server_tool_use": {"web_search_requests": 3}},
}
CASES = {
    "searches": (responses(SEARCH, SEARCH, SEARCH | {"action": {"type": "open_page"}}), 0.021, False),
    "claude": ({"path": "/v1/messages", "response": json.dumps(CLAUDE).encode()}, 0.031, False),
    "code": (responses({"type": "code_interpreter_call", "code": "1"}), 0.001, True),
    "unlisted": (responses(SEARCH, model="mine"), 0.001, True),
    "search model": ({"body": {"web_search_options": {}}, "usage": (999, 1)}, 0.001, True),
    "function": (responses({"type": "function_call", "name": "web_search"}), 0.001, False),
}


def test_a_providers_tool_is_priced_or_makes_the_cost_a_lower_bound(store):
    calls = record(store, "r", [call | {"task": name} for name, (call, _, _) in CASES.items()])
    with connect(store, prices=PRICES) as db:
        rows = db.sql("SELECT task, round(cost_usd, 9), cost_unknown FROM calls").fetchall()
    assert {task: tuple(row) for task, *row in rows} == {name: case[1:] for name, case in CASES.items()}
    for call in calls:
        assert Meter(PRICES).charge(call, PRICES) == pytest.approx(CASES[call.task][1])
