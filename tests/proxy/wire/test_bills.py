import json

import pytest

from memtoll.proxy.wire.bills import parse_bill
from memtoll.proxy.wire.replies import parse_response

USAGE = {"prompt_tokens": 100, "completion_tokens": 10}


def completion(message=None, **fields):
    choice = {"message": {"role": "assistant", "content": "Yes."} | (message or {}), "finish_reason": "stop"}
    return json.dumps({"model": "m", "choices": [choice], "usage": USAGE} | fields).encode()


def calling(identifier, name):
    return {"tool_calls": [{"id": identifier, "function": {"name": name, "arguments": "{}"}}]}


PLAIN = {
    "text": completion(),
    "the agent's tool": completion(calling("call_1", "read")),
    "a tier": completion(service_tier="flex"),
    "a tier in the usage": completion(usage=USAGE | {"service_tier": "priority"}, service_tier=None),
    "a cache": completion(usage=USAGE | {"prompt_tokens_details": {"cached_tokens": 64}, "cost": 0.5}),
    "nulls": completion(usage={"input_tokens": 9, "output_tokens": 1, "cache_read_input_tokens": None}),
    "no model": completion(model=""),
}
NOT_PLAIN = {
    "no usage": completion(usage=None),
    "no output": completion(usage=USAGE | {"completion_tokens": 0}),
    "no input": completion(usage={"completion_tokens": 10}),
    "citations": completion({"annotations": [{"url_citation": {}}]}),
    "searches": completion(usage=USAGE | {"server_tool_use": {"web_search_requests": 2}}),
    "sources": completion(usage=USAGE | {"num_sources_used": 2}),
    "the provider's tool": completion(calling("1", "web_search_call")),
    "the provider's sandbox": completion(calling("srvtoolu_1", "code_execution")),
    "a stream": b"data: " + completion() + b"\n\n",
    "cut short": completion()[:-1],
    "another API": json.dumps({"type": "message", "model": "m", "content": [], "usage": USAGE}).encode(),
}


@pytest.mark.parametrize("body", PLAIN.values(), ids=PLAIN)
def test_a_bill_agrees_with_the_whole_response(body):
    bill, whole = parse_bill(body), parse_response("chat", 200, None, body)
    for field in ("model", "service_tier", "usage", "paid_tools"):
        assert getattr(bill, field) == getattr(whole, field)


@pytest.mark.parametrize("body", NOT_PLAIN.values(), ids=NOT_PLAIN)
def test_a_bill_that_depends_on_more_than_the_usage_is_not_read_alone(body):
    assert parse_bill(body) is None
