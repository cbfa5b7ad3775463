"""The cross-episode templates on the real, unmodified runners, with scripted stand-in models."""

import csv
import json
import random
import subprocess
from pathlib import Path

import pytest

from memtoll.harness.study.kinds.evomembench import SETTINGS
from memtoll.harness.study.plan.load import load_study
from memtoll.harness.study.plan.orders import in_order
from tests.support.evomembench import location, offline  # noqa: F401
from tests.support.scripted import CHECKOUT_VARIABLE, ScriptedModel

pytestmark = [pytest.mark.optin, pytest.mark.timeout(3600)]

PASS_RATES = {"Easy": 0.7, "Medium": 0.5, "Hard": 0.3}


@pytest.fixture
def checkout():
    path = Path(location(CHECKOUT_VARIABLE))
    status = ["git", "-C", path, "status", "--porcelain", "--ignored"]
    before = subprocess.check_output(status)
    yield path
    assert subprocess.check_output(status) == before


@pytest.fixture
def run_template(memtoll, checkout, tmp_path, offline):  # noqa: F811
    """Take a template from `init` to `verify`, and return its report."""

    def run(template, model, *options):
        places = ("--checkout", checkout, "--python", location("MEMTOLL_EVOMEMBENCH_PYTHON"))
        gateway = ("--model", "scripted", "--upstream", model.base_url)
        memtoll("study", "init", "--template", template, *places, *gateway, *options)
        memtoll("study", "lock")
        assert "memory-inert" not in memtoll("study", "pilot", env=offline).stdout
        print(memtoll("study", "run", env=offline).stdout)
        memtoll("study", "bundle", "-o", "bundle", "--no-bodies")
        assert "Verified" in memtoll("study", "verify", "bundle").stdout
        return json.loads((tmp_path / "study-output" / "report.json").read_text())

    return run


def serious(report):
    return [finding["code"] for finding in report["findings"] if finding["severity"] == "serious"]


class ToolPlacebo(ScriptedModel):
    """It gives up on one turn in ten. Memory changes which turns, and not how many."""

    def reply(self, messages, tools):
        prompt = [message["content"] for message in messages if message["role"] in ("system", "user")]
        if tools and random.Random(str(prompt)).random() < 0.1:
            return "Done.", None
        return super().reply(messages, tools)


def test_the_tool_runner_follows_each_order_and_a_placebo_is_not_supported(run_template, checkout, tmp_path):
    with ToolPlacebo(checkout / SETTINGS["evomembench-tool"] / "bfcl_eval/data") as model:
        report = run_template("evomembench-tool", model)

    study = load_study(tmp_path)
    tasks = list(study.kind.tasks("test"))
    orders = {tuple(in_order(study, "test", trial, tasks)) for trial in range(1, 6)}
    logs = tmp_path.glob("study-output/jobs/*/out/cell/result.jsonl")  # the runner's own, in the order run
    taken = [tuple(json.loads(line)["id"] for line in log.read_text().splitlines()) for log in logs]
    assert [taken.count(order) for order in orders] == [3] * 5
    assert [cell["tasks"] for cell in report["cells"]] == [50] * 3
    assert serious(report) == []
    assert {claim["status"] for claim in report["study"]["claims"]} <= {"DIRECTION_ONLY", "NOT_SUPPORTED"}


class KnowModel(ScriptedModel):
    """It judges, and answers at its tier's rate. Memory lowers that by `effect` if easy, raises if hard."""

    def __init__(self, effect):
        super().__init__()
        self.shift = {"Easy": -effect, "Medium": 0, "Hard": effect}

    def reply(self, messages, tools):
        system, last = messages[0]["content"], messages[-1]["content"]
        if "Overall Score" in system:
            return json.dumps({"Grading Rationale": "Read.", "Overall Score": int("RIGHT" in last)}), None
        if not last.startswith("Question"):
            return super().reply(messages, tools)
        tier = last.split()[1]
        rate = PASS_RATES[tier] + (self.shift[tier] if "playbook" in system else 0)
        return "RIGHT" if random.Random(system + last).random() < rate else "WRONG", None


def invented_tasks(checkout, path):
    """Five questions in each of the benchmark's contexts."""
    with (checkout / SETTINGS["evomembench-know"] / "tier_table_kit/difficulty_tiers.csv").open() as file:
        contexts = list(csv.DictReader(file))
    rows = [
        {
            "messages": [
                {"role": "system", "content": f"The handbook of {row['context_id']}."},
                {"role": "user", "content": f"Question {row['difficulty']} {number}"},
            ],
            "rubrics": ["It is correct."],
            "metadata": {"task_id": f"{row['context_id']}-{number}", "context_id": row["context_id"]},
        }
        for row in contexts
        for number in range(5)
    ]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.mark.parametrize("effect", [0, 0.3])
def test_the_difficulty_probe_supports_a_planted_pattern_and_not_a_placebo(
    run_template, checkout, tmp_path, effect
):
    data = invented_tasks(checkout, tmp_path / "invented.jsonl")
    with KnowModel(effect) as model:
        report = run_template("evomembench-know", model, "--data", data)

    assert [cell["tasks"] for cell in report["cells"]] == [600] * 2
    assert serious(report) == []
    (claim,) = report["study"]["claims"]
    assert claim["status"] in (["SUPPORTED"] if effect else ["DIRECTION_ONLY", "NOT_SUPPORTED"])
