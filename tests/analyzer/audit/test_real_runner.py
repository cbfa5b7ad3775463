"""The failures that EvoMemBench's runner keeps silent about, on the real runner with a scripted model."""

import json
import os
import subprocess
import sys

import pytest

from tests.support import evomembench
from tests.support.scripted import IN_EPISODE, ScriptedModel, evomembench_data

pytestmark = [pytest.mark.optin, pytest.mark.timeout(3600)]
evo, offline = evomembench.evo, evomembench.offline


class GivesUp(ScriptedModel):
    """Answers with no choices once a conversation is under way, which ends the task in an error."""

    def chat(self, body):
        return super().chat(body) | ({"choices": []} if len(body["messages"]) > 4 else {})


@pytest.fixture
def record(evo):
    def run(arm, memory=None, budget=16000, model=None, status=0, **env):
        name = f"{arm}-{budget}"
        with model or ScriptedModel(evomembench_data()) as upstream:
            command = [
                *(sys.executable, "-m", "memtoll.harness", "run", "--store", evo.store.root),
                *("--preset", "evomembench", "--upstream", upstream.base_url, "--arm", arm),
                *("--factor", f"budget={budget}", "--results", evo.folder / name / "per_sample.csv", "--"),
                *(evo.python, "-m", "bfcl_eval.scripts.in_episode.run_batch_eval", "--mode", "FC"),
                *evomembench.in_episode(memory or arm, budget),
                *("--limit", 2, "--output-dir", evo.folder, "--run-name", name),
            ]
            # Not the `memtoll` fixture, which would take the runner's tracebacks for ours.
            ended = subprocess.run(
                list(map(str, command)), cwd=evo.checkout / IN_EPISODE, env=os.environ | evo.env | env
            )
        assert ended.returncode == status

    return run


def findings(memtoll):
    """Each code's messages and evidence as one text."""
    report = json.loads(memtoll("report", "--baseline", "none", "--price", "1,1", "--format", "json").stdout)
    told = {}
    for finding in report["findings"]:
        told[finding["code"]] = "\n".join(
            [told.get(finding["code"], ""), finding["message"], *finding["evidence"]]
        )
    return told


def test_the_budget_that_cuts_nothing_is_the_only_finding_on_healthy_runs(record, memtoll):
    for arm in ("none", "ace"):
        for budget in (16000, 128000):
            record(arm, budget=budget)

    told = findings(memtoll)

    assert told.keys() == {"factor-inert"}
    assert "budget cut no prompt for none and ace between 16000 and 128000" in told["factor-inert"]


def test_silent_failures_are_reported(record, memtoll, tmp_path):
    (tmp_path / "missing").mkdir()
    (tmp_path / "missing" / "rank_bm25.py").write_text("raise ImportError")
    unused = ("agent_kb", "agent_workflow", "skillweaver")
    record("none")
    record("bm25", PYTHONPATH=str(tmp_path / "missing"))
    for arm in unused:
        record(arm)
    record("ace", model=ScriptedModel(evomembench_data(), fail_memory=True))
    record("errored", "bm25", model=GivesUp(evomembench_data()), status=1)  # its tasks stay unfinished
    record("none", budget=8192)
    record("memagent", budget=8192)

    told = findings(memtoll)

    for arm in ("bm25", *unused):
        assert f"\n{arm} budget=16000: 0 tokens injected" in told["memory-inert"]
    assert "memagent" not in told["memory-inert"]
    assert "Memory calls failed in ace, and the tasks were scored" in told["memory-errors"]
    assert "errored budget=16000: the runner counts 0 tokens" in told["usage-mismatch"]
    assert "memagent budget=8192: the runner counts" in told["usage-mismatch"]
