"""From a client, through the real proxy, to the rows of the `calls` and `messages` views."""

import base64
import http.client
import itertools
import json
import random

import anthropic
import openai
import pytest
from google import genai

from memtoll.analyzer.db.connect import connect
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.server.config import ProxyConfig
from memtoll.proxy.server.start import start_proxy
from tests.support.dialects import (
    CACHED,
    CONVERSATION,
    INPUT,
    OUTPUT,
    PATHS,
    REQUESTS,
    answer,
    answer_events,
    chunk,
    sse,
)
from tests.support.upstream import Reply, Upstream, stream_reply

TEXT = "Let me look."
ODD_TEXT = "記憶\u2028\x85\0😀"


def in_pieces(body, chance):
    edges = [0, *sorted(chance.sample(range(len(body)), min(len(body), 40))), len(body)]
    return [body[start:end] for start, end in itertools.pairwise(edges)]


def rows(db, query):
    result = db.sql(query)
    return [dict(zip(result.columns, row, strict=True)) for row in result.fetchall()]


def post(proxy, path, body, task):
    connection = http.client.HTTPConnection("127.0.0.1", proxy.port, timeout=60)
    connection.request(
        "POST", path, json.dumps(body), {"Content-Type": "application/json", "X-Memtoll-Task": task}
    )
    received = connection.getresponse().read()
    connection.close()
    return received


def test_real_providers_responses_arrive_whole_and_are_counted_exactly(shared_data, store):
    lines = (shared_data / "wire" / "responses.jsonl").read_bytes().splitlines()
    cases, chance, expected = list(map(json.loads, lines)), random.Random(0), {}
    with Upstream() as upstream, start_proxy(ProxyConfig(store, upstream.base_url)) as proxy:
        for (number, case), split in itertools.product(enumerate(cases), (False, True)):
            body, task = case["response"].encode(), f"{number} split={split}"
            headers = {"Content-Type": "text/event-stream" if case["stream"] else "application/json"}
            upstream.script(Reply(body, headers=headers, chunks=in_pieces(body, chance) if split else None))
            request = {"model": "m", "stream": case["stream"], "stream_options": {"include_usage": True}}
            assert post(proxy, case["path"], request, task) == body, case["source"]
            expected[task] = {"api": case["api"], "outcome": "ok", "inconsistent": False} | case["expect"]
    with connect(store) as db:
        found = rows(
            db,
            """SELECT task, api, outcome, usage_inconsistent AS inconsistent, input_tokens, output_tokens,
                      coalesce(cache_read_tokens, 0) AS cache_read_tokens, usage_source FROM calls""",
        )
    assert len(found) == 204
    for row in found:
        wanted = expected[row["task"]]
        if wanted["outcome"] == "error":
            del wanted["inconsistent"]
        else:
            wanted["usage_source"] = "reported"
        assert {key: row[key] for key in wanted} == wanted, row["task"]


def ask_chat(url, stream):
    with openai.OpenAI(base_url=f"{url}/v1", api_key="k") as client:
        result = client.chat.completions.create(**REQUESTS["chat"], stream=stream)
        if stream:
            return "".join(piece.choices[0].delta.content or "" for piece in result)
        return result.choices[0].message.content


def ask_responses(url, stream):
    with openai.OpenAI(base_url=f"{url}/v1", api_key="k") as client:
        result = client.responses.create(**REQUESTS["responses"], stream=stream)
        return (list(result)[-1].response if stream else result).output_text


def ask_anthropic(url, stream):
    with anthropic.Anthropic(base_url=url, api_key="k") as client:
        if not stream:
            return client.messages.create(**REQUESTS["anthropic"]).content[0].text
        with client.messages.stream(**REQUESTS["anthropic"]) as events:
            return events.get_final_text()


def gemini_client(url):
    return genai.Client(api_key="k", http_options={"base_url": url})


def ask_gemini(url, stream):
    request = json.loads(json.dumps(REQUESTS["gemini"]))
    image = request["contents"][0]["parts"][1]["inlineData"]
    image["data"] = base64.b64decode(image["data"])
    settings = request["generationConfig"] | {key: request[key] for key in ("tools", "systemInstruction")}
    with gemini_client(url) as client:
        generate = client.models.generate_content_stream if stream else client.models.generate_content
        result = generate(model="m", contents=request["contents"], config=settings)
        return "".join(part.text or "" for piece in (result if stream else [result]) for part in piece.parts)


ASK = {"chat": ask_chat, "responses": ask_responses, "anthropic": ask_anthropic, "gemini": ask_gemini}


def embed(upstream, url):
    vector = {"object": "embedding", "index": 0, "embedding": [0.5]}
    upstream.script(
        Reply({"object": "list", "model": "e", "data": [vector], "usage": {"prompt_tokens": 3}}),
        Reply({"embeddings": [{"values": [0.5]}]}),
    )
    with openai.OpenAI(base_url=f"{url}/v1", api_key="k") as client:
        assert client.embeddings.create(model="e", input="rain").data[0].embedding == [0.5]
    with gemini_client(url) as client:
        assert client.models.embed_content(model="e", contents="rain").embeddings[0].values == [0.5]


def run_no_model(upstream, url):
    bodies = {"object": "list", "data": []}, answer("responses"), {"input_tokens": 9}, {"totalTokens": 9}
    upstream.script(*map(Reply, bodies))
    with openai.OpenAI(base_url=f"{url}/v1", api_key="k") as client:
        client.models.list()
        client.responses.retrieve("r1")
    with anthropic.Anthropic(base_url=url, api_key="k") as client:
        client.messages.count_tokens(model="m", messages=[{"role": "user", "content": "rain"}])
    with gemini_client(url) as client:
        client.models.count_tokens(model="m", contents="rain")


def hear_odd_text(upstream, proxy):
    body = sse(chunk({"content": ODD_TEXT}), json.dumps(chunk({"content": "\ud83d"}, "stop")), "[DONE]")
    upstream.script(stream_reply(bytes([byte]) for byte in body))
    request = {"model": "m", "stream": True, "messages": [{"role": "user", "content": ODD_TEXT + "\udc00"}]}
    assert post(proxy, PATHS["chat"], request, "odd") == body


def test_the_vendors_sdks_give_the_same_rows(store):
    chance, prices = random.Random(0), Prices.from_options("2,10,0.5", None)
    with Upstream() as upstream, start_proxy(ProxyConfig(store, upstream.base_url, prices=prices)) as proxy:
        for api, stream in itertools.product(ASK, (False, True)):
            events = sse(*answer_events(api), end="\r\n" if api == "gemini" else "\n")
            upstream.script(stream_reply(in_pieces(events, chance)) if stream else Reply(answer(api)))
            assert ASK[api](f"{proxy.url}/t/task=talk", stream) == TEXT
        embed(upstream, f"{proxy.url}/t/task=embed")
        run_no_model(upstream, f"{proxy.url}/t/task=upkeep")
        hear_odd_text(upstream, proxy)
    with connect(store) as db:
        calls = rows(db, "SELECT * EXCLUDE (started_at) FROM calls ORDER BY started_at")
        messages = {row["message_id"]: row for row in rows(db, "FROM messages")}
    talks, embeddings, upkeep, (odd,) = (
        list(group) for _, group in itertools.groupby(calls, lambda c: c["task"])
    )

    assert [(row["api"], row["stream"]) for row in talks] == list(itertools.product(ASK, (False, True)))
    for row in talks:
        assert (row["model"], row["outcome"], row["usage_source"]) == ("m", "ok", "reported")
        assert (row["input_tokens"], row["cache_read_tokens"], row["output_tokens"]) == (
            INPUT,
            CACHED,
            OUTPUT,
        )
        assert row["cost_usd"] == pytest.approx((20 * 2 + 100 * 0.5 + 30 * 10) / 1e6)
        assert row["message_ids"] == talks[0]["message_ids"], row["api"]
        assert row["reply_id"] == row["message_ids"][3]
    assert [messages[identity]["role"] for identity in talks[0]["message_ids"]] == CONVERSATION

    counted = [
        (row["model"], row["input_tokens"], row["output_tokens"], row["usage_source"]) for row in embeddings
    ]
    assert counted == [("e", 3, 0, "reported"), ("e", 1, 0, "estimated")]
    assert embeddings[0]["message_ids"] == embeddings[1]["message_ids"]

    assert [(row["counted"], row["input_tokens"], row["spent_usd"] or 0) for row in upkeep] == [
        (False, None, 0)
    ] * 4

    assert odd["usage_source"] == "estimated"
    assert messages[odd["message_ids"][0]]["text"] == ODD_TEXT + r"\udc00"
    assert messages[odd["reply_id"]]["text"] == ODD_TEXT + r"\ud83d"


@pytest.mark.parametrize("api", ASK)
def test_each_sdk_raises_when_its_stream_breaks_off(api, store):
    errors = (openai.APIError, anthropic.APIError, genai.errors.APIError)
    with Upstream() as upstream, start_proxy(ProxyConfig(store, upstream.base_url)) as proxy:
        upstream.script(stream_reply([sse(*answer_events(api)[:2])], cut=True))
        with pytest.raises(errors, match="memtoll"):
            ASK[api](proxy.url, stream=True)
