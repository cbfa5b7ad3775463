import sys

import pytest

from tests.support.ownwork import run, write_study

AGENT = """
import os, urllib.request
body = b'{"model": "m", "messages": [{"role": "user", "content": "hello"}]}'
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
opener.open(urllib.request.Request(url, body, {"Content-Type": "application/json"})).read()
exit("failed with " + os.environ[NAME])
"""


@pytest.mark.parametrize("name", ["DUMMY_SECRET_ACCESS_KEY", "DUMMY_PASSWORD"])
def test_a_secret_that_a_failing_agent_prints_stays_out_of_the_store(tmp_path, store, monkeypatch, name):
    monkeypatch.setenv(name, "made-up-value-0123456789")
    (tmp_path / "agent.py").write_text(f"NAME = {name!r}{AGENT}")
    agent = f'agent = {{ kind = "command", command = ["{sys.executable}", "agent.py"] }}'
    _, outcomes = run(write_study(tmp_path, agent), store)
    assert outcomes["none"]["gate"].error.endswith("failed with [redacted]")
