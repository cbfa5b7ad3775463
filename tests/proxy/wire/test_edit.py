"""Each edited body is compared with the one that a program without that text or tool would have sent."""

import json
import random

import pytest

from memtoll.proxy.wire.edit import Edits, Replacement, Uneditable, edit_request
from memtoll.proxy.wire.requests import parse_request

CACHED = {"cache_control": {"type": "ephemeral"}}


def messages_of(api, body):
    return parse_request(api, "/", json.dumps(body).encode()).messages


def edited(api, body, swap=None, drop=(), tools=()):
    """`swap` maps texts to their replacements, and `drop` holds the texts of messages that go whole."""
    texts, messages = {}, messages_of(api, body)
    for place, message in enumerate(messages):
        for old, new in (swap or {}).items():
            if (start := message.text.find(old)) >= 0:
                texts.setdefault(place, []).append(Replacement(start, start + len(old), new))
    whole = frozenset(place for place, message in enumerate(messages) if message.text in drop)
    edits = Edits(texts=texts, messages=whole, tools=frozenset(tools))
    return json.loads(edit_request(api, json.dumps(body).encode(), edits))


def text(words, **more):
    return {"type": "text", "text": words, **more}


def user(content):
    return {"role": "user", "content": content}


def assistant(content, **more):
    return {"role": "assistant", "content": content, **more}


def chat(system, names, ollama=False):
    calls = [{"id": name, "function": {"name": name, "arguments": {} if ollama else "{}"}} for name in names]
    results = [{"role": "tool", "content": f"{name} says"} for name in names]
    if not ollama:
        results = [result | {"tool_call_id": name} for result, name in zip(results, names, strict=True)]
    body = {"messages": [{"role": "system", "content": system}] * bool(system) + [user("Q")]}
    if names:
        body["messages"] += [assistant(None, tool_calls=calls), *results]
        body["tools"] = [{"type": "function", "function": {"name": name}} for name in names]
    return body


def responses(system, names):
    body = {"input": [user("Q")]} | ({"instructions": system} if system else {})
    if names:
        body["input"] += [
            {"type": "function_call", "call_id": n, "name": n, "arguments": "{}"} for n in names
        ]
        body["input"] += [
            {"type": "function_call_output", "call_id": n, "output": f"{n} says"} for n in names
        ]
        body |= {"tools": [{"type": "function", "name": name} for name in names], "tool_choice": "auto"}
    return body


def use(name):
    return {"type": "tool_use", "id": name, "name": name, "input": {}}


def result(name):
    return {"type": "tool_result", "tool_use_id": name, "content": [text(f"{name} says")]}


def anthropic(system, names):
    body = {"messages": [user("Q")]} | ({"system": [text(system)]} if system else {})
    if names:
        body["messages"] += [assistant([text("Wait."), *map(use, names)]), user(list(map(result, names)))]
        body["tools"] = [{"name": name, "input_schema": {}} for name in names]
        body["tools"][-1] |= CACHED
    return body


def gemini(system, names):
    body = {"contents": [{"role": "user", "parts": [{"text": "Q"}]}]}
    if system:
        body["systemInstruction"] = {"parts": [{"text": system}]}
    if names:
        calls = [{"functionCall": {"name": name, "args": {}}} for name in names]
        calls[0]["thoughtSignature"] = "c2ln"
        results = [{"functionResponse": {"name": n, "response": {"output": f"{n} says"}}} for n in names]
        body["contents"] += [{"role": "model", "parts": calls}, {"role": "user", "parts": results}]
        body["tools"] = [{"functionDeclarations": [{"name": name} for name in names]}]
        body["toolConfig"] = {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": list(names)}}
    return body


def bedrock(system, names):
    point = {"cachePoint": {"type": "default"}}
    body = {"messages": [user([{"text": "Q"}])]} | ({"system": [{"text": system}, point]} if system else {})
    if names:
        calls = [{"toolUse": {"toolUseId": name, "name": name, "input": {}}} for name in names]
        results = [{"toolResult": {"toolUseId": n, "content": [{"text": f"{n} says"}]}} for n in names]
        body["messages"] += [assistant(calls), user(results)]
        body["toolConfig"] = {"tools": [*({"toolSpec": {"name": name}} for name in names), point]}
    return body


WRITERS = {
    "chat": chat,
    "responses": responses,
    "anthropic": anthropic,
    "gemini": gemini,
    "bedrock": bedrock,
    "ollama": lambda system, names: chat(system, names, ollama=True),
}
every_api = pytest.mark.parametrize(("api", "write"), WRITERS.items())


@every_api
def test_text_is_removed_or_swapped_and_an_empty_system_prompt_goes(api, write):
    body = write("Be kind.\n\nMEMO\n\nBe brief.", [])
    assert edited(api, body, {"MEMO": ""}) == write("Be kind.\n\nBe brief.", [])
    assert edited(api, body, {"MEMO": "é"}) == write("Be kind.\n\né\n\nBe brief.", [])
    assert edited(api, write("MEMO\n", []), {"MEMO": ""}) == write("", [])


@every_api
@pytest.mark.parametrize("names", [["recall"], ["recall", "clock"], ["clock", "recall"]])
def test_a_tool_goes_with_its_calls_and_results(api, write, names):
    assert edited(api, write("S", names), tools=["recall"]) == write("S", [n for n in names if n != "recall"])


@every_api
def test_a_result_is_rewritten_in_place_or_goes_with_its_call(api, write):
    body = write("S", ["recall", "clock"])
    swapped = json.loads(json.dumps(body).replace("recall says", "recall lies"))
    assert edited(api, body, {"recall says": "recall lies"}) == swapped
    left = messages_of(api, edited(api, body, drop=["recall says"]))
    assert left[1:] == messages_of(api, write("S", ["clock"]))[1:]
    emptied = messages_of(api, edited(api, body, {"recall says": ""}))
    assert [each.text for each in emptied[-2:]] == ["" if api == "gemini" else "(empty)", "clock says"]


def test_a_range_over_several_blocks_leaves_images_and_the_cache_mark():
    image = {"type": "image", "source": {"data": "AA=="}}
    body = {"messages": [user([text("A <m>"), image, text("one", **CACHED), text("</m> Q")])]}
    assert edited("anthropic", body, {"<m>\none\n</m>": "new"}) == {
        "messages": [user([text("A new"), image | CACHED, text(" Q")])]
    }


def test_turns_that_meet_are_joined_and_thinking_stays_before_the_first_call():
    thinking = {"type": "thinking", "thinking": "hm", "signature": "c2ln"}
    first = [user("Q"), assistant([thinking, text("Wait."), use("recall")]), user([result("recall")])]
    body = {"messages": [*first, assistant([use("clock")]), user([result("clock")])]}
    assert edited("anthropic", body, drop=["recall says"])["messages"] == [
        user("Q"),
        assistant([thinking, text("Wait."), use("clock")]),
        user([result("clock")]),
    ]


def test_a_conversation_still_begins_and_ends_with_the_user():
    body = {"messages": [user("MEMO"), assistant("Noted."), user("Q"), assistant("A"), user("MEMO")]}
    middle = body["messages"][1:-1]
    assert edited("anthropic", body, {"MEMO": ""})["messages"] == [user("(empty)"), *middle, user("(empty)")]
    assert edited("chat", {"messages": [user("MEMO"), user("Q")]}, {"MEMO": ""})["messages"] == [user("Q")]
    assert edited("responses", {"input": "MEMO"}, {"MEMO": ""}) == {"input": "(empty)"}
    assert edited("completions", {"prompt": ["MEMO\nQ", "R"]}, {"MEMO": ""}) == {"prompt": ["Q", "R"]}


def test_a_reasoning_item_goes_with_the_call_that_it_led_to():
    body = responses("", ["recall", "clock"])
    for item in body["input"][1:3]:
        item["id"] = f"fc_{item['name']}"
    body["input"].insert(1, {"type": "reasoning", "id": "rs_1", "summary": []})
    assert edited("responses", body, tools=["recall"]) == responses("", ["clock"])


def test_an_mcp_server_goes_with_its_listing_and_its_calls():
    listing = {"type": "mcp_list_tools", "server_label": "notes", "tools": [{"name": "find"}]}
    call = {"type": "mcp_call", "id": "mcp_1", "server_label": "notes", "name": "find", "output": "MEMO"}
    said = [user("Q"), assistant("A"), user("R")]
    body = {"tools": [{"type": "mcp", "server_label": "notes"}], "input": [said[0], listing, call, *said[1:]]}
    assert edited("responses", body, tools=["notes"]) == {"input": said}


def test_a_sessions_past_goes_with_its_images_and_calls():
    image = {"type": "image", "source": {"data": "AA=="}}
    past = [user([text("old"), image]), assistant([text("Wait."), use("clock")]), user([result("clock")])]
    body = {"messages": [*past, assistant("Done."), user("Q")]}
    assert edited("anthropic", body, drop=["old", "Wait.", "clock says", "Done."]) == {
        "messages": [user("Q")]
    }


def test_a_result_whose_call_the_provider_holds_is_emptied():
    output = {"type": "function_call_output", "call_id": "c1", "output": "MEMO"}
    body = {"previous_response_id": "resp_1", "input": [output]}
    assert edited("responses", body, drop=["MEMO"])["input"] == [output | {"output": "(empty)"}]


@pytest.mark.parametrize(
    ("api", "choice"),
    [
        ("chat", {"type": "function", "function": {"name": "recall"}}),
        ("responses", {"type": "allowed_tools", "tools": [{"type": "function", "name": "recall"}]}),
        ("anthropic", {"type": "tool", "name": "recall"}),
    ],
)
def test_a_choice_that_forced_a_dropped_tool_goes(api, choice):
    body = WRITERS[api]("S", ["recall", "clock"]) | {"tool_choice": choice}
    assert "tool_choice" not in edited(api, body, tools=["recall"])


def test_lone_surrogates_elsewhere_are_sent_as_they_came():
    body = {"messages": [{"role": "system", "content": "S\nMEMO"}, user("cut \ud83d")]}
    assert edited("chat", body, {"MEMO": ""})["messages"] == [
        {"role": "system", "content": "S"},
        user("cut \ud83d"),
    ]


def test_any_ranges_of_any_blocks_lose_just_their_letters():
    chance = random.Random(1)
    for _ in range(300):
        blocks = [text("".join(chance.choices("abc\n", k=chance.randrange(6)))) for _ in range(4)]
        body = {"messages": [user([*blocks, text("Q")])]}
        whole = messages_of("anthropic", body)[0].text
        a, b, c, d = sorted(chance.randrange(len(whole)) for _ in range(4))
        edits = Edits(texts={0: [Replacement(a, b), Replacement(c, d, "X")]})
        new = json.loads(edit_request("anthropic", json.dumps(body).encode(), edits))
        expected = whole[:a] + whole[b:c] + "X" + whole[d:]
        assert messages_of("anthropic", new)[0].text.replace("\n", "") == expected.replace("\n", "")


@pytest.mark.parametrize(
    ("api", "body"), [("generic", b"{}"), ("chat", b"{"), ("chat", b"[]"), ("chat", b"{}")]
)
def test_what_cannot_be_edited_is_refused(api, body):
    with pytest.raises(Uneditable):
        edit_request(api, body, Edits(messages=frozenset([0])))
