import gzip

import brotli
import pytest
import zstandard

from memtoll.proxy.accounting.call import read_call
from memtoll.proxy.accounting.tokens import count_tokens
from tests.support.dialects import (
    CACHED,
    INPUT,
    OUTPUT,
    PATHS,
    answer,
    answer_events,
    call,
    chunk,
    completion,
    sse,
)

ESSAY = "The rain in Kyoto falls all through June. " * 20
REFUSAL = {"error": {"message": "No."}}


def counts(reading):
    return reading.usage.input_tokens, reading.usage.output_tokens, reading.usage_source


def test_a_stream_with_no_usage_is_estimated():
    request = {"messages": [{"role": "user", "content": ESSAY}]}
    events = [chunk({"reasoning_content": ESSAY}), chunk({"content": "Rain."}, "stop"), "[DONE]"]
    reading = read_call(call(sse(*events), request=request))
    essay = count_tokens(ESSAY)
    assert counts(reading) == (essay + 7, essay + count_tokens("Rain."), "estimated")
    assert (reading.billable, reading.usage.cache_read_tokens) == (True, None)


def test_usage_of_zeros_is_estimated():
    zeros = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
    reading = read_call(call(completion(ESSAY, usage=zeros)))
    assert counts(reading)[1:] == (count_tokens(ESSAY), "estimated")
    assert reading.usage.input_tokens > 0


def test_a_stated_output_of_zero_beside_a_reply_is_kept_and_flagged():
    reading = read_call(call(completion(ESSAY, usage={"prompt_tokens": 77, "completion_tokens": 0})))
    assert (reading.usage.output_tokens, reading.usage_source, reading.usage.inconsistent) == (
        0,
        "reported",
        True,
    )


def test_only_the_absurd_side_of_a_usage_is_estimated():
    reading = read_call(call(completion(ESSAY, usage={"prompt_tokens": 77, "completion_tokens": -1})))
    assert counts(reading) == (77, count_tokens(ESSAY), "estimated")
    assert reading.usage.inconsistent


@pytest.mark.parametrize(("api", "events", "cached"), [("anthropic", 5, CACHED), ("gemini", 2, None)])
def test_a_broken_stream_keeps_its_reported_input_and_estimates_its_output(api, events, cached):
    reading = read_call(call(sse(*answer_events(api, ESSAY)[:events]), PATHS[api], fault="reset"))
    assert counts(reading) == (INPUT, count_tokens(ESSAY), "estimated")
    assert (reading.response.outcome, reading.usage.cache_read_tokens) == ("truncated", cached)


def test_a_stream_that_breaks_after_its_final_usage_is_reported():
    reading = read_call(call(sse(*answer_events("anthropic")[:-1]), PATHS["anthropic"], fault="reset"))
    assert (reading.response.outcome, *counts(reading)) == ("truncated", INPUT, OUTPUT, "reported")


@pytest.mark.parametrize(
    ("path", "body", "response", "tokens"),
    [
        ("/v1/embeddings", {"input": [[5, 6, 7], [8]]}, {"data": [{"embedding": [0.5]}]}, 4),
        ("/v1/embeddings", {"input": [5, 6, 7]}, {"data": [{"embedding": [0.5]}]}, 3),
        ("/v1beta/models/e:embedContent", {"content": {"parts": [{"text": "rain"}]}}, {"embedding": {}}, 1),
    ],
)
def test_an_embedding_with_no_usage_is_estimated(path, body, response, tokens):
    assert counts(read_call(call(response, path, body))) == (tokens, 0, "estimated")


@pytest.mark.parametrize(
    "unknowable",
    [
        call(REFUSAL, status=504, fault="timeout"),
        call(REFUSAL, status=502, fault="reset"),
        call(b'{"id": "r1", "choi', fault="reset"),
        call(b"<h1>Sign in</h1>"),
        call(completion(), request=b"not JSON"),
        call(b"not gzip", response_headers=(("content-encoding", "gzip"),)),
        call(
            answer("responses") | {"usage": None},
            PATHS["responses"],
            {"input": "x", "previous_response_id": "r"},
        ),
        call({"object": "response", "status": "queued", "output": []}, PATHS["responses"]),
    ],
    ids=["timeout", "reset", "cut", "html", "request", "undecodable", "earlier response", "background"],
)
def test_a_call_that_may_have_been_billed_and_cannot_be_estimated_is_unknown(unknowable):
    reading = read_call(unknowable)
    assert (reading.billable, reading.usage, reading.usage_source) == (True, None, "unknown")


@pytest.mark.parametrize(
    "fields",
    [
        {"status": 429},
        {"status": 500},
        {"status": 502, "fault": "unreachable"},
        {"status": 402, "origin": "refused"},
        {"status": 404, "origin": "miss"},
    ],
)
def test_a_refusal_costs_nothing(fields):
    reading = read_call(call(REFUSAL, **fields))
    assert (reading.api, reading.model, reading.billable, reading.usage) == ("chat", "m", False, None)


def test_a_failed_call_that_reports_usage_is_billed():
    reading = read_call(call(REFUSAL | {"usage": {"prompt_tokens": 9, "completion_tokens": 4}}, status=500))
    assert (reading.response.outcome, reading.billable, *counts(reading)) == ("error", True, 9, 4, "reported")


@pytest.mark.parametrize(
    ("method", "path", "response"),
    [
        ("GET", "/v1/models", {"data": [{"id": "m"}]}),
        ("GET", "/v1/responses/r1", answer("responses")),
        ("POST", "/v1/responses/r1/cancel", answer("responses")),
        ("POST", "/v1/chat/completions/r1", answer("chat")),
        ("POST", "/v1/messages/count_tokens", {"input_tokens": 9}),
        ("POST", "/api/paas/v4/tokenizer", {"usage": {"prompt_tokens": 9}}),
        ("POST", "/v1beta/cachedContents/1", {"usageMetadata": {"totalTokenCount": 9}}),
        ("POST", "/v1/moderations", {"model": "m", "results": []}),
        ("POST", "/v1/storage", {"usage": {"bytes": 9}}),
        ("POST", "/v1/audio/speech", b"\xff\xfb\x90"),
        ("HEAD", "/", b""),
    ],
)
def test_a_call_that_runs_no_model_is_kept_out_of_the_costs(method, path, response):
    reading = read_call(call(response, path, method=method))
    assert (reading.api, reading.response.outcome, reading.billable, reading.usage) == (
        "other",
        "ok",
        False,
        None,
    )


@pytest.mark.parametrize(
    ("response", "api", "tokens"),
    [
        *((answer(api), api, (INPUT, OUTPUT)) for api in PATHS),
        (sse(*answer_events("chat")), "chat", (INPUT, OUTPUT)),
        ({"results": [], "usage": {"total_tokens": 9}}, "generic", (9, 0)),
        ({"usage": {"inputTokens": 5, "cacheReadInputTokens": 4, "outputTokens": 3}}, "generic", (9, 3)),
        (b'{"response": "hi"}\n{"done": true, "prompt_eval_count": 9, "eval_count": 3}\n', "generic", (9, 3)),
        ({"embeddings": [[0.5]], "prompt_eval_count": 9}, "embeddings", (9, 0)),
        ({"predictions": [{"embeddings": {"statistics": {"token_count": 4}}}] * 2}, "embeddings", (8, 0)),
    ],
)
def test_a_post_to_an_unknown_path_that_states_usage_is_counted(response, api, tokens):
    reading = read_call(call(response, "/gateway/invoke"))
    assert (reading.api, reading.model, reading.billable) == (api, "m", True)
    assert (*counts(reading), reading.response.outcome) == (*tokens, "reported", "ok")


@pytest.mark.parametrize(
    ("name", "encode"), [("gzip", gzip.compress), ("br", brotli.compress), ("zstd", zstandard.compress)]
)
def test_encoded_bodies_read_as_plain_ones(name, encode):
    plain, headers = call(answer("chat")), (("content-encoding", name),)
    encoded = call(
        encode(plain.response),
        request=encode(plain.request),
        request_headers=headers,
        response_headers=headers,
    )
    assert read_call(encoded) == read_call(plain)


def test_an_undecodable_request_still_has_its_reported_usage():
    reading = read_call(call(answer("chat"), request_headers=(("content-encoding", "gzip"),)))
    assert counts(reading) == (INPUT, OUTPUT, "reported")


@pytest.mark.parametrize(("stated", "billed"), [("0.25", 0.25), ("None", None), ("nan", None)])
def test_litellms_header_gives_the_billed_figure(stated, billed):
    reading = read_call(call(answer("chat"), response_headers=(("x-litellm-response-cost", stated),)))
    assert reading.usage.billed_usd == billed
