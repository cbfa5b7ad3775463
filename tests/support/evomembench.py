"""For opt-in tests: run a checkout of EvoMemBench under `memtoll run`. Import both fixtures with it."""

import csv
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.scripted import CHECKOUT_VARIABLE, IN_EPISODE, ScriptedModel, evomembench_data
from tests.support.upstream import Upstream


def location(variable):
    return os.environ.get(variable) or pytest.skip(f"needs {variable}")


@pytest.fixture
def offline(tmp_path):
    """Variables that turn telemetry off, and leave any other outside call at a server that refuses it."""
    with Upstream() as dead_end:
        yield {
            **dict.fromkeys(["https_proxy", "HTTPS_PROXY"], dead_end.url),
            **dict.fromkeys(
                ["DEEPSEEK_API_KEY", "DASHSCOPE_API_KEY", "OPENAI_API_KEY", "BATCH_MODEL"], "scripted"
            ),
            **dict.fromkeys(["MEM0_TELEMETRY", "ANONYMIZED_TELEMETRY"], "False"),
            **dict.fromkeys(["HF_HUB_OFFLINE", "LITELLM_LOCAL_MODEL_COST_MAP"], "True"),
            **dict.fromkeys(["BFCL_PROJECT_ROOT", "MEM0_DIR"], str(tmp_path)),
        }


class EvoMemBench:
    def __init__(self, memtoll, store, folder, env):
        self.checkout, self.python = Path(location(CHECKOUT_VARIABLE)), location("MEMTOLL_EVOMEMBENCH_PYTHON")
        self.memtoll, self.store, self.folder, self.env = memtoll, store, folder, env

    def run(self, name, options, arguments, setting=IN_EPISODE, **env):
        script = "in_episode" if setting == IN_EPISODE else "cross_episode"
        results = self.folder / name / "per_sample.csv"
        said = self.memtoll(
            *("run", "--run", name, "--results", results, *options, "--"),
            *("sh", "-c", '"$@" 2>&1', "sh"),  # so that stderr is memtoll's alone
            *(self.python, "-m", f"bfcl_eval.scripts.{script}.run_batch_eval", "--mode", "FC", *arguments),
            *("--output-dir", self.folder, "--run-name", name),
            cwd=self.checkout / setting,
            env=self.env | env,
        ).stderr
        assert "\nWarning: " not in said
        with results.open() as file:
            rows = {row["id"]: row for row in csv.DictReader(file)}
        assert not any(row["error"] for row in rows.values())
        return said, rows

    def record(self, name, options, arguments, setting=IN_EPISODE):
        data = evomembench_data() if setting == IN_EPISODE else self.checkout / setting / "bfcl_eval/data"
        with ScriptedModel(data, slip=12) as model:
            options = ["--preset", "evomembench", "--upstream", model.base_url, *options]
            return self.run(name, options, arguments, setting)[1]

    def replay(self, name, arguments, setting=IN_EPISODE, **env):
        said, _ = self.run(f"{name}-again", ["--replay", name], arguments, setting, **env)
        assert " 0 misses, 0 unused recordings" in said
        assert "No outcome changed" in said


@pytest.fixture
def evo(memtoll, store, tmp_path, offline):
    runner = EvoMemBench(memtoll, store, tmp_path, offline)
    yield runner
    assert subprocess.check_output(["git", "status", "--porcelain"], cwd=runner.checkout) == b""


def in_episode(memory, budget=16000):
    return ["--long-context", "--memory-scope", "sample", "--memory-type", memory, "--context-budget", budget]
