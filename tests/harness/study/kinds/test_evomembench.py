"""The template on the real, unmodified runner, with a scripted stand-in model."""

import json
import os
import subprocess
import time

import pytest

from memtoll.proxy.store.records import Call
from tests.conftest import SCRIPTS
from tests.support.proxying import run_starts
from tests.support.scripted import ScriptedModel, evomembench_data

CHECKOUT = os.environ.get("MEMTOLL_EVOMEMBENCH")
PYTHON = os.environ.get("MEMTOLL_EVOMEMBENCH_PYTHON")

pytestmark = [
    pytest.mark.optin,
    pytest.mark.timeout(3600),
    pytest.mark.skipif(
        not (CHECKOUT and PYTHON), reason="set MEMTOLL_EVOMEMBENCH and MEMTOLL_EVOMEMBENCH_PYTHON to run it"
    ),
]


@pytest.fixture
def model(memtoll, monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "scripted")
    with ScriptedModel(evomembench_data()) as scripted:
        places = ("--checkout", CHECKOUT, "--python", PYTHON, "--upstream", scripted.base_url)
        memtoll("study", "init", "--template", "evomembench", "--model", "scripted", *places)
        yield scripted


def calls(store, *origins):
    records = (record for start in run_starts(store) for record in store.records(start.run))
    return [record for record in records if isinstance(record, Call) and record.origin in origins]


def test_the_template_goes_from_lock_to_verify_and_a_kill_repeats_no_completed_call(
    model, memtoll, store, tmp_path
):
    assert "code in" in memtoll("study", "lock").stdout
    pilot = memtoll("study", "pilot").stdout
    assert "projected to cost" in pilot
    assert "factor-inert" in pilot

    with subprocess.Popen(
        [SCRIPTS / "memtoll", "study", "run", "--store", store.root], cwd=tmp_path
    ) as first:
        while model.stats["requests"] < 2000 and first.poll() is None:
            time.sleep(0.1)
        first.kill()
    completed = len(calls(store, "upstream"))
    lost_in_flight = model.stats["requests"] - completed
    memtoll("study", "run")

    report = json.loads((tmp_path / "study-output" / "report.json").read_text())
    needed = sum(cell["calls"] for cell in report["cells"])
    print(f"{completed=} {lost_in_flight=} {needed=} {model.stats=} {report['spending']=}")
    assert 0 < completed < needed
    assert len(calls(store, "upstream")) == needed
    assert model.stats["requests"] - needed <= 8  # two cells of four workers were in flight
    assert report["spending"]["abandoned_calls"] == 0
    assert [cell["tasks"] for cell in report["cells"]] == [50] * 6

    memtoll("study", "bundle", "-o", "bundle")
    assert "Verified" in memtoll("study", "verify", "bundle").stdout
    assert not subprocess.run(["git", "-C", CHECKOUT, "status", "--short"], capture_output=True).stdout


def test_coupling_sends_at_least_45_percent_fewer_request_bytes(model, memtoll, store, tmp_path):
    file = tmp_path / "study.toml"
    file.write_text(file.read_text().replace("couple = false", "couple = true"))
    memtoll("study", "run")

    sent = sum(len(call.request) for call in calls(store, "upstream"))
    asked = sum(len(call.request) for call in calls(store, "upstream", "coupled"))
    print(f"{sent=} {asked=} {model.stats=}")
    assert model.stats["requests"] == len(calls(store, "upstream"))
    assert sent <= 0.55 * asked
