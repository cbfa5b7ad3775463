"""A study whose runner writes its memory in conversations that the plan does not list."""

import sys

from pytest import approx

from tests.support.metered import INPUT, OUTPUT, Metered
from tests.support.studies import Folder

RUNNER = """
import json, os, sys, urllib.request
arm, tasks, out = sys.argv[1], sys.argv[2].split(","), sys.argv[3]
def call(task, purpose, text):
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": text}]}).encode()
    headers = {"Authorization": "Bearer " + arm, "X-Memtoll-Task": task, "X-Memtoll-Purpose": purpose}
    urllib.request.urlopen(
        urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    )
for task in tasks:
    call("before-" + task, "task", arm + " hears " + task)
    if arm == "notes":
        call("before-" + task, "extraction", task + " fact" * 200)
    call(task, "task", task + (" is asked at length" * 3 if arm == "none" else ""))
open(out + "/results.csv", "w").write("id,success\\n" + "".join(task + ",1\\n" for task in tasks))
"""


def test_a_cost_claim_and_the_count_of_calls_include_unscored_conversations(tmp_path):
    with Metered() as model:
        folder = Folder(
            tmp_path,
            model,
            tasks=4,
            runner={"command": [sys.executable, "runner.py", "{arm}", "{tasks}", "{out}"]},
            price=[INPUT, OUTPUT],
            claims=[{"kind": "cost-within", "arm": "notes", "ratio": 1, "margin": 0.9}],
        )
        (tmp_path / "runner.py").write_text(RUNNER)
        folder.run()
    figures = folder.figures()
    truth = model.usd(key="notes") / model.usd(key="none")
    assert truth > 5 and figures["comparisons"][0]["cost_ratio"]["ratio"] == approx(truth)
    assert figures["study"]["claims"][0]["status"] == "NOT_SUPPORTED"
    assert figures["spending"]["spent_calls"] == len(model.log) == 20
