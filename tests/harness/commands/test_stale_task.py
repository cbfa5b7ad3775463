"""A task rule that reads a loop's variable while the runner ingests, between one pass and the next."""

import json
import sys

import pytest
from click.testing import CliRunner

from memtoll.harness.cli import main
from tests.support.metered import PRICE, Metered

RULES = '[[task]]\nsite = "evaluate"\nlocal = "query"\n[[purpose]]\nname = "extraction"\nsite = "study"'
RUNNER = """
import json, os, sys, urllib.request
ARM = sys.argv[1]
def ask(size):
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": os.urandom(size).hex()}]})
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    urllib.request.urlopen(urllib.request.Request(url, body.encode(), {"Authorization": "Bearer " + ARM}))
def study():
    ask(9000)
def evaluate():
    for diary in "xyz":
        if ARM == "notes":
            study()
        for query in (diary + "1", diary + "2", diary + "-unscored"):
            ask(200 if ARM == "notes" else 2000)
evaluate()
open("scores.csv", "w").write("task,success" + "".join(f"\\n{d}{n},1" for d in "xyz" for n in "12"))
"""


def test_ingestion_under_a_stale_task_id_is_still_in_the_cost_ratio(store, tmp_path, monkeypatch):
    def memtoll(*arguments):
        result = CliRunner().invoke(main, arguments, env={"MEMTOLL_STORE": str(store.root)})
        assert result.exit_code == 0, result.output
        return result.stdout

    monkeypatch.chdir(tmp_path)
    (tmp_path / "rules.toml").write_text(RULES)
    with Metered() as model:
        options = ["--upstream", model.base_url, "--price", PRICE, "--rules", "rules.toml"]
        for arm in ("full", "notes"):
            memtoll(
                "run",
                *options,
                "--arm",
                arm,
                "--results",
                "scores.csv",
                "--",
                sys.executable,
                "-c",
                RUNNER,
                arm,
            )

    (comparison,) = json.loads(memtoll("report", "--baseline", "full", "--format", "json"))["comparisons"]
    truth = model.usd(key="notes") / model.usd(key="full")
    assert truth > 1.5
    assert comparison["cost_ratio"]["ratio"] == pytest.approx(truth, rel=0.02)
