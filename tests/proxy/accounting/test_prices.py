import json
from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data import providers

from memtoll.proxy.accounting import catalog
from memtoll.proxy.accounting.call import read_call
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.wire.types import Usage
from tests.support.dialects import call, completion

NOON = datetime(2026, 6, 1, 12, tzinfo=UTC)
TOML = """
["my-model"]
input = 2
output = 8
cache_read = 0.5
tiers = [{ above_tokens = 1000, input = 4, output = 12, cache_read = 1 }]

[gpt-4.1]
input = 1
output = 1
per_call = 0.25
"""


def usage(input, output, **parts):
    return Usage(input_tokens=input, output_tokens=output, **{f"{k}_tokens": v for k, v in parts.items()})


def flat(text):
    return Prices.from_options(text, None).find("any")


def label(model, upstream=None, at=NOON, sent=None, tier=None):
    price = Prices().find(model, sent, upstream, at.timestamp(), tier)
    return price and price.label


@pytest.fixture
def from_file(tmp_path):
    def load(text, name="prices.toml", price=None, encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding=encoding)
        return Prices.from_options(price, tmp_path / name)

    return load


def test_cache_reads_and_writes_are_not_also_charged_at_the_full_rate():
    cached = usage(2000, 0, cache_read=500, cache_write=300)
    assert flat("1,0,0,0").cost(cached) == pytest.approx(1200e-6)
    assert flat("3,15,0.3,3.75").cost(cached) == pytest.approx((3600 + 150 + 1125) / 1e6)
    assert flat("1,0").cost(cached) == pytest.approx(2000e-6)


def test_reasoning_that_a_provider_leaves_out_of_the_completion_is_charged():
    stated = {"prompt_tokens": 10_120, "completion_tokens": 1499, "total_tokens": 14_428}
    stated |= {
        "prompt_tokens_details": {"cached_tokens": 128},
        "completion_tokens_details": {"reasoning_tokens": 2809},
    }
    read = read_call(call(completion(usage=stated))).usage
    assert (read.output_tokens, read.inconsistent) == (4308, False)
    assert flat("1.25,2.50,0.20").cost(read) == pytest.approx(0.0232856, abs=1e-12)


def test_cache_counts_over_the_input_are_cut_to_fit():
    assert flat("10,0,1,2").cost(usage(100, 0, cache_read=80, cache_write=80)) == pytest.approx(120e-6)
    assert flat("10,0,1,2").cost(usage(7, 0, cache_read=163)) == pytest.approx(7e-6)


def test_a_long_prompt_prices_the_whole_call_at_its_tier(from_file):
    price = from_file(TOML).find("my-model")
    assert price.cost(usage(1000, 10)) == pytest.approx(2080e-6)
    assert price.cost(usage(1001, 10, cache_read=1)) == pytest.approx(4121e-6)


def test_the_file_comes_before_the_flag_and_the_flag_before_the_list(from_file):
    assert from_file(TOML).find("gpt-4.1").cost(usage(0, 0)) == 0.25
    assert from_file(TOML).find("gpt-4o").source == "genai-prices"
    both = from_file(TOML, price="$0.20, $1.20")
    assert [both.find(model).label for model in ("My-Model", "gpt-4o", None)] == [
        "my-model",
        *["--price 0.2,1.2"] * 2,
    ]
    assert Prices.loads(both.dumps()) == both
    assert Prices.loads(Prices().dumps()) == Prices()


def test_a_files_row_prices_its_name_its_dated_snapshots_and_calls_that_asked_for_it(from_file):
    prices = from_file(TOML)
    assert (
        prices.own("my-model-2026-01-31").label == prices.own("served-name", "my-model").label == "my-model"
    )
    assert prices.find("my-model-pro") is prices.find("my-model-2") is prices.own("gpt-4o") is None


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_may_be_json_however_it_was_saved(from_file, encoding):
    text = json.dumps({"models": {"a/b": {"input": 1, "output": 2}, "*": {"input": 0, "output": 0}}})
    prices = from_file(text, "prices.txt", encoding=encoding)
    assert [prices.find(model).cost(usage(10**6, 10**6)) for model in ("a/b", "other")] == [3, 0]


@pytest.mark.parametrize(
    "text", ["", "1", "1,2,3,4,5", "a,b", "1,", "-1,2", "nan,1", "inf,1", "1;2", "0,20,1,20"]
)
def test_a_bad_price_flag_shows_a_good_one(text):
    with pytest.raises(InputError, match=r"0\.20,1\.20"):
        flat(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "names no model"),
        ("[m", "not valid TOML.*"),
        ('{"m": ', "not valid JSON.*line 1"),
        ('{"m": {}, "m": {}}', "'m' is given twice"),
        ("input = 1\noutput = 2", "'input' is not a model"),
        ("[m]\ninput = 1", "model 'm'.*needs the key `output`"),
        ("[m]\ninput = 1\nouput = 2", "Did you mean 'output'"),
        ("[m]\ninput = -1\noutput = 2", "model 'm', at input"),
        ("[m]\ninput = nan\noutput = 2", "model 'm', at input"),
        ("[m]\ninput = '1'\noutput = 2", "model 'm', at input"),
        ("m = {input = 1, output = 2}\nM = {input = 1, output = 2}", "priced twice"),
        (TOML.replace(", cache_read = 1", ""), "tier above 1,000 tokens has no cache_read"),
        (TOML.replace("}]", "}, {above_tokens = 1000, input = 1, output = 1}]"), "two tiers"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(from_file, text, message):
    with pytest.raises(InputError, match=rf"prices\.toml.*{message}"):
        from_file(text)


@pytest.mark.parametrize(
    ("model", "row"),
    [
        ("gpt-4o-2024-08-06", "openai/gpt-4o"),
        ("gpt-4o-2024-05-13", "openai/gpt-4o-2024-05-13"),
        ("GPT-4o-mini", "openai/gpt-4o-mini"),
        ("openai/gpt-5-mini", "openai/gpt-5-mini"),
        ("ft:gpt-4o-mini-2024-07-18:team::abc", "openai/ft:gpt-4o-mini"),
        ("text-embedding-3-small", "openai/text-embedding-3-small"),
        ("claude-haiku-4-5-20251001", "anthropic/claude-haiku-4-5"),
        ("claude-3-5-sonnet-v2@20241022", "anthropic/claude-3-5-sonnet"),
        ("us.anthropic.claude-3-haiku-20240307-v1:0", "aws/regional.anthropic.claude-3-haiku-20240307-v1:0"),
        ("models/gemini-2.0-flash-001", "google/gemini-2.0-flash"),
    ],
)
def test_a_listed_model_and_its_snapshots_are_priced(model, row):
    assert label(model) == row


@pytest.mark.parametrize(
    "model",
    [
        *("gpt-4o-mine", "gpt-5-nano-turbo", "gpt-5-nano-v2", "claude-3-haiku-2", "claude-haiku-4-55"),
        *("my-gemini-1.5-pro", "gemini-2.5-pro-max", "gemini-3.5-flash-2", "deepseek-r1-distill-llama-70b"),
        *(
            "someone/claude-3-haiku",
            "gemma-4-31b-it",
            "gemini-2.5-flash-image",
            "whisper-1",
            "m",
            "",
            "\0",
            "x" * 10**5,
            "gpt-4.5-preview" + "-2025-01-01" * 25 + "x",
        ),
    ],
    ids=lambda model: ascii(model[:30]),
)
def test_a_name_that_only_resembles_a_listed_one_is_unpriced(model):
    assert label(model) is None


def test_the_name_that_was_sent_prices_only_its_own_snapshots():
    assert label("gpt-4o-2099-01-01") is None
    assert label("gpt-4o-2099-01-01", sent="gpt-4o") == "openai/gpt-4o"
    assert label("local-llama", sent="gpt-4o") is label("gpt-4o-mine", sent="gpt-4o") is None


def test_a_known_upstream_has_its_own_list():
    assert label("openai/gpt-5-mini", "https://openrouter.ai/api/v1/x") == "openrouter/openai/gpt-5-mini"
    assert label("gpt-4o", "https://api.groq.com/openai/v1/x") is None
    assert label("gpt-4o", "http://127.0.0.1:4000/v1/x") == "openai/gpt-4o"


def test_a_call_is_priced_as_of_its_date_its_hour_and_its_service_tier():
    assert label("o3", at=datetime(2025, 6, 9, 23, 59, tzinfo=UTC)) == "openai/o3"
    assert label("o3") == "openai/o3 (from 2025-06-10)"
    assert label("deepseek-chat") == "deepseek/deepseek-chat (00:30 to 16:30 UTC)"
    assert label("deepseek-chat", at=NOON.replace(hour=16, minute=30)) == "deepseek/deepseek-chat"
    assert label("gpt-5-mini", tier="default") == "openai/gpt-5-mini"
    flex, standard = (Prices().find("gpt-5-mini", service_tier=tier) for tier in ("flex", None))
    assert (flex.label, flex.tiers[0].input) == ("openai/gpt-5-mini (flex)", standard.tiers[0].input / 2)


@pytest.mark.parametrize(
    ("size", "when"), [(2000, NOON), (200_000, NOON.replace(2025, hour=20)), (600_001, NOON)]
)
def test_every_listed_row_costs_what_genai_prices_itself_calculates(size, when):
    parts = {"cache_read_tokens": 500, "cache_write_tokens": 300, "cache_write_1h_tokens": 100}
    counts = {"input_tokens": size, "output_tokens": 70, **parts}
    rows = [(provider, row) for provider in providers for row in provider.models]
    priced = [(*listed, price) for listed in rows if (price := catalog.row_price(*listed, when, None))]
    assert len(priced) > 0.95 * len(rows)
    for provider, row, price in priced:
        theirs = row.calc_price(genai_prices.Usage(**counts), provider, genai_request_timestamp=when)
        assert price.cost(Usage(**counts)) == pytest.approx(float(theirs.total_price), rel=1e-12), price.label


def test_a_price_given_as_numbers_is_the_same_as_one_given_as_text():
    assert Prices.from_options((0.2, 1.2), None) == Prices.from_options("0.20, $1.20", None)
    with pytest.raises(InputError) as refused:
        Prices.from_options((1, -2), None)
    assert refused.value.notice.settings == ("price",)
