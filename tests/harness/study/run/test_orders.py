"""Studies of commands in several orders, checked against what the mock gateway was sent."""

import json
import sys

import pytest

from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.render.html.charts.positions import position_charts
from memtoll.analyzer.render.sections.repeats import learning_headline
from memtoll.analyzer.report.build import build_report
from memtoll.analyzer.report.options import ReportOptions
from memtoll.harness.study.plan.load import load_study
from memtoll.harness.study.run.schedule import Shard, full_run
from memtoll.harness.study.verdict.claims import StudyResults, judge
from memtoll.proxy.common.errors import InputError
from tests.support.studies import Folder, prompt_of, study_cli
from tests.support.upstream import Upstream, chat_reply

TASKS = 12
RUNNER = """
import http.client, json, os, pathlib, sys, urllib.parse
arm, trial, tasks, out, scratch = sys.argv[1:6]
url, memory = urllib.parse.urlsplit(os.environ["OPENAI_BASE_URL"]), pathlib.Path(scratch, "memory")
rows = ["id,success"]
for task in sorted(tasks.split(",")) if arm == "sorter" else tasks.split(","):
    known = memory.read_text().split() if memory.exists() else []
    body = {"model": "m", "messages": [{"role": "user", "content": json.dumps([arm, trial, task, known])}]}
    client = http.client.HTTPConnection(url.netloc)
    headers = {"Content-Type": "application/json", "X-Memtoll-Task": task, "X-Memtoll-Purpose": "task"}
    client.request("POST", url.path + "/chat/completions", json.dumps(body), headers)
    rows.append(f"{task},{int(b'right' in client.getresponse().read())}")
    if arm != "none":
        memory.write_text(" ".join([*known, task]))
pathlib.Path(out, "results.csv").write_text("\\n".join(rows))
"""
COMMAND = [sys.executable, "-S", "learner.py", "{arm}", "{trial}", "{tasks}", "{out}", "{scratch}"]


def answer(request):
    """Right from the fifth task of an order on, and ten tokens more for each task remembered."""
    known = json.loads(prompt_of(request))[3]
    return chat_reply("right" if len(known) >= 4 else "wrong", usage=(100 + 10 * len(known), 10))


def learner(path, upstream=None, **settings):
    arms = {"none": {}, "notes": {"carries_over": True}}
    claims = [{"kind": "gain", "arm": "notes"}, {"kind": "learns", "arm": "notes"}]
    settings = {"orders": 3, "arms": arms, "claims": claims, "parallel": 2, "tasks": TASKS} | settings
    folder = Folder(path, upstream, runner={"command": COMMAND}, **settings)
    (path / "learner.py").write_text(RUNNER)
    return folder


def test_three_orders_from_empty_give_a_verdict_unless_the_runner_sorts_its_tasks(tmp_path):
    with Upstream(answer) as upstream:
        folder = learner(tmp_path, upstream, orders=2)
        folder.run()
        two = folder.figures()
        folder.change(orders=3, arms=folder.settings["arms"] | {"sorter": {"carries_over": True}})
        folder.run("1/2"), folder.run("2/2")
    assert [it["code"] for it in two["comparisons"][0]["caveats"]] == ["few-orders"]
    assert [claim["status"] for claim in two["study"]["claims"]] == ["DIRECTION_ONLY"] * 2
    assert two["comparisons"][0]["verdict"] == two["learning"][0]["verdict"] == "inconclusive"
    assert two["learning"][0]["orders_needed"] > 2

    orders = {}
    for arm, trial, task, known in (json.loads(prompt_of(it)) for it in upstream.requests):
        order = orders.setdefault((arm, trial), [])
        assert known == (order if arm != "none" else [])
        order.append(task)
    assert len(upstream.requests) == 3 * 3 * TASKS  # the first two orders were not paid for again
    assert all(orders["none", trial] == orders["notes", trial] for trial in "123")
    assert len({tuple(orders["notes", trial]) for trial in "123"}) == 3

    with connect(folder.store, prices=load_study(folder.file).prices) as db:
        plain = build_report(db, ReportOptions())
    comparison, learning = plain.comparisons[0], plain.learning[0]
    assert (comparison.verdict, comparison.method, comparison.caveats) == ("helps", "crossed", ())
    assert plain.repeats[0].gains == pytest.approx([8 / 12] * 3)
    assert (learning.verdict, learning.first_gain, learning.last_gain) == ("learns", 0, 1)
    first, last = learning.positions[0], learning.positions[-1]
    assert (first.first, first.last, first.arm_rate, last.last, last.arm_rate) == (1, 2, 0, 12, 1)
    assert (first.arm_cost_usd, last.arm_cost_usd) == pytest.approx((115e-6, 220e-6))
    assert [chart.name for chart in position_charts(plain)] == ["success-by-position", "cost-by-position"]
    assert "notes learns" in learning_headline(plain).text
    results = StudyResults(load_study(folder.file).plan, (), plain, ())
    assert [judge(claim, results).status for claim in results.plan.claims] == ["SUPPORTED"] * 2

    (ignored,) = plain.comparisons[1].caveats
    assert (ignored.code, plain.comparisons[1].verdict) == ("order-ignored", "inconclusive")
    assert plain.learning[1].gap == "order-ignored"

    folder.cli("bundle", "--no-bodies", "--output", tmp_path / "bundle")
    assert study_cli("verify", tmp_path / "bundle").exit_code == 0
    bundled = json.loads((tmp_path / "bundle" / "report.json").read_text())
    assert bundled["repeats"][0]["gains"] == pytest.approx([8 / 12] * 3)
    assert "No recommendation" in (tmp_path / "bundle" / "RECEIPT.md").read_text()


def test_an_order_goes_whole_to_one_shard_and_keeps_each_memorys_tasks_together(tmp_path):
    (tmp_path / "kinds.csv").write_text("id,kind\n" + "".join(f"t{n},k{n % 2}\n" for n in range(TASKS)))
    folder = learner(tmp_path, attributes="kinds.csv", arms={"none": {}, "notes": {"carries_over": "kind"}})
    study = load_study(folder.file)
    units = [unit for index in (1, 2) for unit in full_run(study, "test", Shard(index, 2))]
    assert sorted((it.cell.arm, it.trial, len(it.tasks)) for it in units) == [
        (arm, trial, TASKS) for arm in ("none", "notes") for trial in (1, 2, 3)
    ]
    assert all(len({int(task[1:]) % 2 for task in unit.tasks[:6]}) == 1 for unit in units)
    folder.change(seed=1)
    assert load_study(folder.file).snapshot.cells[1].identities != study.snapshot.cells[1].identities


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"trials": 2}, "cannot differ"),
        ({"builds": 4}, "cannot differ"),
        ({"orders": None}, "takes several orders"),
        ({"runner": {"command": ["run"], "results": "{out}/r.csv"}}, "must be told the order"),
    ],
)
def test_a_plan_whose_orders_cannot_work_is_refused(tmp_path, settings, said):
    folder = learner(tmp_path)
    folder.change(**settings)
    with pytest.raises(InputError, match=said):
        load_study(folder.file)
