import json

import pytest

from memtoll.proxy.common.secret_fields import mask_body
from memtoll.proxy.common.secrets import environment_secrets, is_credential, known_secrets

SECRET = """Authorization x-api-key apiKey Cookie sig code AWS_SECRET_ACCESS_KEY DUMMY_API_KEY HF_TOKEN
PGPASSWORD
CACHE_PASSWORD PAGERDUTY_TOKEN MYSQL_PWD --api-keys client.secret X-Amz-Signature GPG_PASSPHRASE"""
HARMLESS = """Idempotency-Key prompt_cache_key pageToken x-ratelimit-remaining-tokens max_tokens key_env
GIT_AUTHOR_NAME TOKENIZERS_PARALLELISM design PATH"""


@pytest.mark.parametrize("name", SECRET.split())
def test_a_name_that_may_hold_a_key_is_known_wherever_it_stands(name):
    assert is_credential(name)


@pytest.mark.parametrize("name", HARMLESS.split())
def test_a_name_that_only_resembles_one_is_not(name):
    assert not is_credential(name)


def test_the_environments_secrets_are_masked_and_its_paths_and_other_values_are_not(tmp_path):
    environment = {
        "DUMMY_SECRET_ACCESS_KEY": "wJalr/K7MDENG/bPxRfiCY",
        "DB_PASSWORD": "correct horse battery",
        "HTTPS_PROXY": "http://me:hunter22@localhost:3128",
        "PWD": str(tmp_path),
        "MODEL": "gpt-4o-mini-2024",
    }
    secrets = environment_secrets("sk-given", environment=environment)
    assert secrets.scrub_text(" ".join([*environment.values(), "sk-given"]), error=True) == (
        f"[redacted] [redacted] http://me:[redacted]@localhost:3128 {tmp_path} gpt-4o-mini-2024 [redacted]"
    )


@pytest.mark.parametrize(
    "text",
    [
        "postgres://u:hush@db/x",
        "redis://:hush@db:6379",
        r"mongodb+srv:\/\/u:hu@sh@db/",
        "Server=db;Password=hush;",
    ],
)
def test_a_password_in_an_address_is_masked_in_an_error(text):
    masked = known_secrets().scrub_text(f"failed: {text} at http://host:80/a@b", error=True)
    assert "hu" not in masked and "sh@" not in masked
    assert "db" in masked and masked.endswith("http://host:80/a@b")


def test_the_keys_of_a_data_source_are_masked_and_a_tools_schema_is_not():
    source = {
        "index_name": "kept",
        "embeddingKey": "hush-1",
        "authentication": {"type": "api_key", "key": "hush-2", "connection_string": "hush-3"},
    }
    tools = [{"name": "f", "parameters": {"key": "kept"}}]
    body = {"data_sources": [{"parameters": source}], "tools": tools, "db": "mysql://u:hush-4@db/x"}
    masked = mask_body(json.dumps(body).encode())[0]
    assert (masked.count(b"hush"), masked.count(b"kept"), masked.count(b"api_key")) == (0, 2, 1)


def test_a_key_among_tools_is_masked_in_every_call_whatever_tools_came_before():
    def body(**more):
        server = {"type": "mcp", "server_description": "Reads the wiki. " * 100} | more
        return json.dumps({"tools": [server]}).encode()

    plain, keyed = body(), body(authorization="wiki-token-0123456789")
    for _ in range(2):
        assert mask_body(plain) == (plain, ())
        masked, found = mask_body(keyed)
        assert b"wiki-token" not in masked and found == (("authorization", "wiki-token-0123456789"),)
