import pytest

from memtoll.proxy.common.secrets import environment_secrets, is_credential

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
