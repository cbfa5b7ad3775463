"""Keys that a runner repeats, in its output or its results."""

import sys

import pytest

from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.db.export import export
from memtoll.analyzer.results.storing.importer import import_outcomes
from memtoll.harness.wrap import run_wrapped
from memtoll.proxy.server.config import ProxyConfig
from memtoll.proxy.server.start import start_proxy
from memtoll.proxy.store.records import Outcome, Scoring
from tests.support.tapes import record

OWN_KEY = "9d41c7aa-03be-4f6e-8a11-77c0de5b2f19"
RUNNER = f"""
import os, sys, urllib.request
print("my key is {OWN_KEY}", flush=True)
url = os.environ["OPENAI_BASE_URL"] + "/embeddings"
call = urllib.request.Request(url, b"{{}}", {{"api-key": "{OWN_KEY}"}})
try:
    urllib.request.urlopen(call)
except OSError:
    for letter in "denied: " + os.environ["DUMMY_SECRET_ACCESS_KEY"]:
        os.write(2, letter.encode())
"""


def stored(store, **fields):
    run = import_outcomes(store, [Outcome(task="t", score=0, **fields)], arm="a").run
    [scoring] = [each for each in store.records(run) if isinstance(each, Scoring)]
    return scoring.outcomes[0]


def test_a_key_that_only_the_runner_holds_reaches_neither_its_log_nor_its_outcomes(store, tmp_path):
    log, environment = tmp_path / "log.txt", {"DUMMY_SECRET_ACCESS_KEY": "wJalr/K7MDENG/bPxRfiCY"}
    with start_proxy(ProxyConfig(store=store, upstream="http://127.0.0.1:1/v1", port=0)) as proxy:
        run_wrapped([sys.executable, "-c", RUNNER], proxy, env=environment, log=log, hook=False)
    assert log.read_text() == "my key is [redacted]\ndenied: [redacted]"
    outcome = stored(store, error=f"bad key {OWN_KEY}", attributes={"note": OWN_KEY}, detail={"a": [OWN_KEY]})
    assert outcome.error == "bad key [redacted]" and OWN_KEY not in repr(outcome)


@pytest.mark.parametrize(
    ("error", "kept"),
    [
        ("Incorrect API key provided: 77c0de5b2f19aa03be4f6e8a.", "Incorrect API key provided: [redacted]."),
        ("401 for sk-proj-Zz81aaaabbbbccccdddd", "401 for [redacted]"),
        ("wrong password for task-0123456789012345678901", "wrong password for task-0123456789012345678901"),
    ],
)
def test_an_imported_error_loses_what_is_plainly_a_key_and_nothing_else(store, monkeypatch, error, kept):
    monkeypatch.setenv("AUTH_MODE", "password")
    assert stored(store, error=error).error == kept


def test_an_export_masks_a_key_that_was_not_known_when_it_was_recorded(store, tmp_path, monkeypatch):
    record(store, "r", [{"prompt": "use later+key/0123456789 now"}])
    monkeypatch.setenv("DUMMY_API_KEY", "later+key/0123456789")
    with connect(store) as db:
        export(db, tmp_path / "out", "csv", ["messages", "calls"], narrowed=False)
    assert "use [redacted] now" in (tmp_path / "out" / "messages.csv").read_text()
