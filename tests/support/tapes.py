"""Write small tapes by hand, for tests of what reads them."""

import json
from secrets import token_hex

from memtoll.proxy.store.records import Call, Outcome, RunStart, Scoring
from memtoll.proxy.store.writer import Tape, add_to_run

JSON = (("content-type", "application/json"),)


def chat_call(run, *, prompt="hello", messages=None, reply="hi", usage=(100, 10), model="m", **fields):
    """A chat completion. `body` and `answer` add keys to the request's and the response's JSON."""
    body = {"model": model, "messages": messages or [{"role": "user", "content": prompt}]}
    answer = {
        "id": token_hex(12),
        "object": "chat.completion",
        "model": model,
        "choices": [
            {"index": 0, "message": {"role": "assistant", "content": reply}, "finish_reason": "stop"}
        ],
    }
    if usage:
        answer["usage"] = {
            "prompt_tokens": usage[0],
            "completion_tokens": usage[1],
            "total_tokens": sum(usage),
        }
    defaults = {
        "path": "/v1/chat/completions",
        "upstream": "http://127.0.0.1:1/v1/chat/completions",
        "request": json.dumps(body | fields.pop("body", {})).encode(),
        "request_headers": JSON,
        "status": 200,
        "response": json.dumps(answer | fields.pop("answer", {})).encode(),
        "response_headers": JSON,
        "latency_s": 0.5,
    }
    return Call(run=run, **(defaults | fields))


def record(store, run, calls, *, arm=None, factors=None, trial=None, **start):
    """Record a run whose calls are given as keyword arguments for `chat_call`; return the calls."""
    cell = {"arm": arm, "factors": factors or {}, "trial": trial}
    with Tape(store, RunStart(run=run, **cell, **start)) as tape:
        tape.begin()
        made = [chat_call(run, **(cell | call)) for call in calls]
        for call in made:
            tape.append(call)
    return made


def score(store, run, arm, outcomes, *, factors=None, trial=None):
    """Attach outcomes to a run: a list of `Outcome`, or a dict of task to score."""
    if isinstance(outcomes, dict):
        outcomes = [Outcome(task=task, score=value, trial=trial) for task, value in outcomes.items()]
    add_to_run(store, Scoring(run=run, arm=arm, factors=factors or {}, outcomes=tuple(outcomes)))
