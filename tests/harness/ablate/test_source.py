"""Which recorded calls are asked again, and which fresh replies count as answers."""

import pytest

from memtoll.harness.ablate.plan import make_plan
from memtoll.harness.ablate.scoring import read_expected
from memtoll.harness.ablate.source import read_source
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.common.questions import question_id
from memtoll.proxy.store import Store
from tests.support.ablation import RULES, carry_out, helpful, planted_answer
from tests.support.tapes import record
from tests.support.upstream import Reply, Upstream, chat_reply

TOOLS = [{"type": "function", "function": {"name": name}} for name in ("recall", "save", "clock", "submit")]


def calling(number, names, arguments="{}"):
    calls = [
        {"id": f"{name}{number}", "type": "function", "function": {"name": name, "arguments": arguments}}
        for name in names
    ]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def turn(number, *, calls=(), after=(), body=None, task=None):
    """A call whose reply calls the tools `calls`, or else answers. It has the results of those in `after`."""
    messages = [
        {"role": "system", "content": f"Be brief.<m>{helpful(number)}</m>"},
        {"role": "user", "content": f"Open box {number}."},
    ]
    if after:
        messages.append(calling(number, after))
        messages += ({"role": "tool", "tool_call_id": f"{name}{number}", "content": "ok"} for name in after)
    return {
        "messages": messages,
        "task": task,
        "reply": f"It is key{number}.",
        "body": body or {"tools": TOOLS},
        "answer": {"choices": [{"index": 0, "message": calling(number, calls)}]} if calls else {},
    }


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    store = Store.at(tmp_path_factory.mktemp("turns"))
    steps = {0: ["recall"], 1: ["recall", "clock"], 2: ["clock"]}
    calls = [each for n, names in steps.items() for each in (turn(n, calls=names), turn(n, after=names))]
    calls += [
        turn(3, calls=["submit"]),
        turn(4, task="saves"),
        turn(4, task="saves", calls=["save"]),
        turn(5, task="refused"),
        turn(6, task="stored", body={"store": True, "metadata": {"a": "b"}}),
        turn(7, task="gives-up"),
        turn(7, task="gives-up", calls=["recall"]),
        turn(8, body={"tools": [{"type": "web_search"}]}),
        turn(8, body={"web_search_options": {}}),
        turn(8, body={"conversation": "conv_1"}),
    ]
    record(store, "live", calls, rules=(RULES, 'memory_tool = [{ name = "save" }]'))
    return read_source(store, "live", Prices())


def answer(request):
    """Without memory, box 2 is met with a tool where it was answered, and box 3 with a step for `submit`."""
    prompt = request.body.decode()
    number = int(prompt.partition("Open box ")[2][0])
    if "<reply-1>" in prompt:
        return '{"better": "1"}' if "<reply-1>\\nIt is" in prompt else '{"better": "2"}'
    if number == 5:
        return Reply({"error": {"message": "too long"}}, 400)
    reply = chat_reply(planted_answer(prompt))
    if number in (2, 3) and "<m>" not in prompt:
        reply.body["choices"][0]["message"] = calling(number, ["clock"])
    elif number == 3:
        reply.body["choices"][0]["message"] = calling(number, ["submit"], '"key3"')
    return reply


def asked(number):
    return question_id(f"Open box {number}.")


def test_steps_and_calls_with_effects_are_skipped_and_counted(source):
    assert list(source.tasks) == [*map(asked, range(4)), "saves", "refused", "stored"]
    assert source.tasks["saves"].reading.response.reply.text == "It is key4."
    assert make_plan(source).skipped == {"tool_turn": 4, "provider_tools": 2, "provider_state": 1}


def test_a_fresh_step_or_a_failure_is_missing_and_never_wrong(store, source, tmp_path):
    (key := tmp_path / "key.csv").write_text(
        "question,answer\n" + "".join(f"open box {n},key{n}\n" for n in range(7))
    )
    with Upstream(answer) as model:
        expected, judged, unscored = (
            carry_out(store, make_plan(source, **scoring), upstream=model.base_url)
            for scoring in ({"expected": read_expected(key)}, {"judge": "wise"}, {})
        )
    rescued = dict.fromkeys([asked(0), asked(1), "saves", "stored"], (1, 0)) | {"refused": (None, None)}
    assert expected[1].pairs["none"] == rescued | dict.fromkeys([asked(2), asked(3)], (1, None))
    assert judged[1].pairs["none"] == rescued | dict.fromkeys([asked(2), asked(3)], (None, None))
    assert unscored[1].pairs["none"][asked(2)] == (0, 1)
    assert expected[0].is_finished and not any(request.json.get("store") for request in model.requests)
