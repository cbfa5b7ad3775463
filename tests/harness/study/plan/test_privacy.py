import pytest

from memtoll.harness.study.plan.privacy import Redactor


@pytest.mark.parametrize(
    "plan",
    [
        {"upstream": "https://me:hidden@gateway.example/v1"},
        {"upstream": "https://gateway.example/v1?code=hidden"},
        {"runner": {"env": {"ANYTHING": "hidden"}}},
        {"runner": {"command": ["run", "--api-key", "hidden"]}},
        {"runner": {"command": ["run", "--token=hidden"]}},
        {"runner": {"command": ["env", "OPENAI_API_KEY=hidden", "run"]}},
        {"runner": {"command": ["run", "-H", "Authorization: Bearer hidden"]}},
        {"runner": {"command": ["run", '{"api_key": "hidden"}']}},
        {"runner": {"command": ["run", "sk-hidden0123456789abcdef"]}},
        {"runner": {"values": {"gateway_key": "hidden"}}},
        {"runner": {"cwd": "/home/hidden/work/clone"}},
        {"runner": {"cwd": "/home/hidden"}},
        {"runner": {"cwd": "/Users/my hidden name/work/clone"}},
        {"runner": {"cwd": "C:\\Users\\hidden\\work\\clone"}},
        {"runner": {"cwd": "../../hidden/work/clone"}},
        {"runner": {"command": ["run", "--data=/srv/hidden/a/b", "-I/srv/hidden/a/b", "a:/srv/hidden/a/b"]}},
        {"scope": "As in ~hidden/notes/a/b.txt, or file:///home/hidden/a/b."},
    ],
)
def test_keys_and_local_paths_are_withheld(plan):
    assert "hidden" not in str(Redactor(plan).settings())


def test_the_rest_of_a_plan_is_left_as_it_is():
    plan = {
        "upstream": "https://gateway.example/api/v1",
        "question": "Does memory help and/or cost 1/2 as much?",
        "key_env": "OPENAI_API_KEY",
        "runner": {
            "command": [
                "./run.py",
                "--max-tokens",
                "many",
                "--key",
                "{arm}",
                "data/x.csv",
                "/v1/chat/completions",
            ],
            "results": "{out}/cell/*/results.csv",
            "env": {"MODEL": "{model}", "SEED": "7", "FAST": True},
        },
    }
    assert Redactor(plan).settings() == plan


def test_a_known_key_is_masked_wherever_it_turns_up():
    redactor = Redactor({}, {"GATEWAY_API_KEY": "0123456789abcdef", "HOME_DIR": "an ordinary value"})
    assert redactor.text("0123456789abcdef is an ordinary value") == "<withheld> is an ordinary value"
    assert redactor.body(b"key 0123456789abcdef!") == b"key ****************!"


def test_the_working_folder_is_no_key(tmp_path):
    redactor = Redactor({}, {"PWD": str(tmp_path), "OLDPWD": str(tmp_path), "DB_PWD": "0123456789abcdef"})
    assert redactor.body(f"in {tmp_path}: 0123456789abcdef".encode()) == f"in {tmp_path}: {'*' * 16}".encode()
