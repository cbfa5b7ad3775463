import sys

import pytest

from memtoll.harness.wrap.variables import base_url_variables, default_upstream, with_services
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.rules import Rules
from memtoll.proxy.rules.load import load_rules
from memtoll.proxy.server.config import ProxyConfig
from tests.support.upstream import Upstream

PROXY = "http://127.0.0.1:1"
GATEWAY = "https://gateway.invalid/v1"
OPENAI = {"OPENAI_BASE_URL", "OPENAI_API_BASE"}
ALL = {*OPENAI, "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"}


def variables(store, environment, rules=None, **config):
    return base_url_variables(PROXY, ProxyConfig(store, rules=rules or Rules(), **config), environment)


@pytest.mark.parametrize(
    ("upstream", "environment", "pointed"),
    [
        (GATEWAY, {}, OPENAI),
        (GATEWAY, {"OPENAI_BASE_URL": "https://old.invalid/v1"}, OPENAI),
        (GATEWAY, {"ANTHROPIC_BASE_URL": "https://gateway.invalid"}, {*OPENAI, "ANTHROPIC_BASE_URL"}),
        ("https://api.anthropic.com", {}, {"ANTHROPIC_BASE_URL"}),
        ("https://api.anthropic.com/v1", {}, {"ANTHROPIC_BASE_URL"}),
        (
            "https://gateway.invalid",
            {"ANTHROPIC_BASE_URL": "https://gateway.invalid"},
            {"ANTHROPIC_BASE_URL"},
        ),
        ("http://localhost:4000/v1", {}, ALL),
        (
            "http://localhost:4000/v1",
            {"ANTHROPIC_BASE_URL": "http://localhost:5000"},
            ALL - {"ANTHROPIC_BASE_URL"},
        ),
        (None, {}, set()),
    ],
)
def test_no_vendors_key_is_led_to_another_host_unasked(store, upstream, environment, pointed):
    assert variables(store, environment, upstream=upstream).keys() == pointed


def test_a_replay_points_every_variable_at_the_proxy_in_its_sdks_form(store):
    found = variables(store, {"ANTHROPIC_BASE_URL": "https://own.invalid"}, replay="run", upstream=GATEWAY)
    assert found.keys() == ALL
    assert (found["OPENAI_BASE_URL"], found["ANTHROPIC_BASE_URL"]) == (f"{PROXY}/v1", PROXY)


def test_rules_can_ask_for_a_variable_to_be_replaced(store):
    rules = load_rules(presets=["claude-code"])
    assert variables(store, {}, rules, upstream=GATEWAY)["ANTHROPIC_BASE_URL"] == PROXY


def test_another_service_keeps_its_host_and_is_captured_on_the_way(store):
    rules = Rules(capture_variables=("EMBED_URL", "JUDGE_URL", "UNSET_URL"))
    environment = {"EMBED_URL": "http://embed.invalid:8000/v1", "JUDGE_URL": GATEWAY}
    config = with_services(ProxyConfig(store, upstream=GATEWAY, rules=rules), environment)
    assert config.captures == dict.fromkeys(
        ["embed.invalid:8000", "api.mem0.ai", "api.getzep.com", "api.letta.com"]
    )
    assert variables(store, environment, rules, upstream=GATEWAY).keys() == {*OPENAI, "JUDGE_URL"}


@pytest.mark.parametrize("name", ["HTTP_PROXY", "https_proxy", "ALL_PROXY"])
def test_the_users_http_proxy_is_kept_out_of_the_way(store, name):
    found = variables(store, {name: "http://office.invalid", "NO_PROXY": ".lan"}, upstream=GATEWAY)
    assert found["no_proxy"] == found["NO_PROXY"] == ".lan,127.0.0.1"


@pytest.mark.parametrize(
    ("presets", "environment", "expected"),
    [
        ([], {}, None),
        ([], {"OPENAI_BASE_URL": GATEWAY, "ANTHROPIC_BASE_URL": "https://a.invalid"}, GATEWAY),
        (["claude-code"], {"OPENAI_BASE_URL": GATEWAY}, "https://api.anthropic.com"),
        (["evomembench"], {"OPENAI_BASE_URL": GATEWAY}, None),
    ],
)
def test_a_variable_stands_in_for_upstream_unless_it_would_get_anothers_key(presets, environment, expected):
    found = default_upstream(load_rules(presets=presets), environment)
    assert (found and found[1]) == expected


def test_a_variable_that_is_no_url_is_named():
    with pytest.raises(InputError, match="OPENAI_BASE_URL"):
        default_upstream(Rules(), {"OPENAI_BASE_URL": "gateway"})


@pytest.mark.parametrize(("prefix", "flags"), [("", ()), ("/anthropic", ("--preset", "claude-code"))])
def test_anthropics_base_url_stands_in_for_the_upstream_though_it_has_no_version(memtoll, prefix, flags):
    agent = (
        "import os, urllib.request as u; u.urlopen(os.environ['ANTHROPIC_BASE_URL'] + '/v1/messages', b'{}')"
    )
    with Upstream() as upstream:
        environment = {"ANTHROPIC_BASE_URL": upstream.url + prefix}
        done = memtoll("run", *flags, "--", sys.executable, "-c", agent, env=environment)
    assert [request.path for request in upstream.requests] == [f"{prefix}/v1/messages"]
    assert "Recorded 1 call" in done.stderr
