import pytest
from msgspec.structs import replace

from memtoll.proxy.wire.types import Usage
from memtoll.proxy.wire.usage import MAX_TOKENS, read_usage


def openai(prompt, completion, total=None, **fields):
    total = prompt + completion if total is None else total
    return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": total} | fields


def expected(input, output, inconsistent=False, **parts):
    counts = {f"{name}_tokens": count for name, count in parts.items()}
    return Usage(input_tokens=input, output_tokens=output, inconsistent=inconsistent, **counts)


CASES = {
    "OpenAI's totals include their details": (
        openai(2000, 50, prompt_tokens_details={"cached_tokens": 500, "cache_write_tokens": 300}),
        expected(2000, 50, cache_read=500, cache_write=300),
    ),
    "Anthropic's input excludes the cache": (
        {
            "input_tokens": 1200,
            "cache_read_input_tokens": 500,
            "cache_creation_input_tokens": 300,
            "cache_creation": {"ephemeral_5m_input_tokens": 100, "ephemeral_1h_input_tokens": 200},
            "output_tokens": 50,
        },
        expected(2000, 50, cache_read=500, cache_write=300, cache_write_1h=200),
    ),
    "Anthropic's iterations are summed": (
        {
            "input_tokens": 200,
            "output_tokens": 20,
            "iterations": [
                {
                    "type": "compaction",
                    "input_tokens": 96,
                    "cache_read_input_tokens": 55_000,
                    "output_tokens": 100,
                },
                {"type": "message", "input_tokens": 200, "output_tokens": 20},
            ],
        },
        expected(55_296, 120, cache_read=55_000),
    ),
    "Gemini adds tool prompts and thoughts": (
        {
            "promptTokenCount": 100,
            "cachedContentTokenCount": 60,
            "toolUsePromptTokenCount": 15,
            "candidatesTokenCount": 7,
            "thoughtsTokenCount": 30,
            "totalTokenCount": 152,
        },
        expected(115, 37, cache_read=60, reasoning=30),
    ),
    "reasoning that makes up the total is added": (
        openai(10, 5, 45, completion_tokens_details={"reasoning_tokens": 30}),
        expected(10, 35, reasoning=30),
    ),
    "another gap is flagged and counts as output": (openai(35, 12, 109), expected(35, 74, True)),
    "a gap named as audio counts as input": (
        openai(4, 21, 400, prompt_tokens_details={"audio_tokens": 375}),
        expected(379, 21, True),
    ),
    "a gap named as cache counts as input": (
        openai(4, 21, 425, cache_read_input_tokens=400),
        expected(404, 21, True, cache_read=400),
    ),
    "a total under its parts is flagged": (openai(10, 5, 12), expected(10, 5, True)),
    "a total of 0 says nothing": (openai(10, 5, 0), expected(10, 5)),
    "a missing side follows from the total": ({"prompt_tokens": 10, "total_tokens": 15}, expected(10, 5)),
    "a cache hit stated twice counts once": (
        openai(90, 5, prompt_cache_hit_tokens=64, prompt_tokens_details={"cached_tokens": 64}),
        expected(90, 5, cache_read=64),
    ),
    "a gateway's Anthropic fields beside OpenAI's are not added": (
        openai(90, 5, cache_read_input_tokens=64, cache_creation_input_tokens=6, input_tokens=0),
        expected(90, 5, cache_read=64, cache_write=6),
    ),
    "more cached than sent is flagged": (
        openai(7, 1, prompt_tokens_details={"cached_tokens": 163}),
        expected(7, 1, True, cache_read=163),
    ),
    "whole numbers may be floats or strings": (openai(10.0, "5", 15), expected(10, 5)),
    "zeros are no report": (openai(0, 0), None),
}


@pytest.mark.parametrize(("usage", "result"), CASES.values(), ids=CASES)
def test_usage_is_read_by_its_shape(usage, result):
    found = read_usage(usage)
    assert (found and replace(found, steps=())) == result


@pytest.mark.parametrize(
    "absurd", [-5, 2**63, 10**400, MAX_TOKENS + 1, 1.5, 1e300, True, "many", "²", [1], {}], ids=type
)
@pytest.mark.parametrize(
    ("sound", "spoiled"),
    [
        ({"prompt_tokens": 10}, "completion_tokens"),
        ({"input_tokens": 10}, "cache_read_input_tokens"),
        ({"promptTokenCount": 10}, "thoughtsTokenCount"),
    ],
)
def test_an_absurd_count_is_dropped_and_flagged(sound, spoiled, absurd):
    assert read_usage(sound | {spoiled: absurd}) == expected(10, 0, True)


@pytest.mark.parametrize(
    ("fields", "billed"),
    [
        ({"cost": 0.25}, 0.25),
        ({"cost": 0}, 0.0),
        ({"cost": 0.25, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.25}}, 0.25),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}, 5.25),
        ({"cost": 0.25, "is_byok": True}, None),
        ({"cost": {"request_cost": 0.5, "total_cost": 0.75}}, 0.75),
        ({"cost": {"currency": "EUR", "total_cost": 0.75}}, None),
        ({"cost_in_usd_ticks": 25 * 10**8}, 0.25),
        ({"cost_in_usd_ticks": 0}, None),
        *(({"cost": absurd}, None) for absurd in (-1, 1e300, 10**400, True, "free")),
    ],
)
def test_the_gateways_own_figure_is_kept_only_when_it_is_the_whole_bill(fields, billed):
    assert read_usage(openai(10, 5, **fields)).billed_usd == billed
