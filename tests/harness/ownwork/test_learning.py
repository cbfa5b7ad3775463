"""Memories that learn, and memories built several times, checked against what the mock gateway was sent."""

import itertools
import json
import re

import pytest

from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.report.build import build_report
from memtoll.analyzer.report.options import ReportOptions
from memtoll.harness.study.plan.load import load_study
from memtoll.proxy.common.errors import InputError
from tests.support.ownwork import run, write_study
from tests.support.proxying import calls_in
from tests.support.studies import prompt_of
from tests.support.upstream import Reply, Upstream

TASKS = [{"id": f"t{n}", "prompt": f"What is code Q{n}?", "expected": f"SECRET{n}"} for n in range(3)]
GUESS = '{"answer": "my guess"}'
OWN = """
class Frozen:
    def __init__(self, context):
        self.file = context.folder / "seen.txt"
    def build(self, history):
        self.file.write_text("seen:")
        return []
    def recall(self, query):
        return [self.file.read_text()]

class Learner(Frozen):
    def learn(self, record):
        self.file.write_text(f"{self.file.read_text()} {record.id}")
        return [self.file.read_text()]
"""


def without_history(file):
    file.write_text(file.read_text().replace('history = "notes"\n', ""))
    return file


@pytest.mark.parametrize("feedback", ["none", "score", "expected"])
def test_a_memory_learns_only_earlier_tasks_and_the_declared_feedback(tmp_path, store, feedback):
    arms = f'full = {{ memory = "full", learns = true, feedback = "{feedback}" }}'
    with Upstream(lambda request: GUESS) as upstream:
        file = write_study(tmp_path, "orders = 2", upstream=upstream.base_url, arms=arms, tasks=TASKS)
        assert run(without_history(file), store)[0].finished == 12
    prompts = list(map(prompt_of, upstream.requests))
    assert sorted(prompt.count("my guess") for prompt in prompts) == [0] * 8 + [1, 1, 2, 2]
    for prompt in prompts:
        *earlier, own = re.findall(r"Q(\d)", prompt)
        assert re.findall(r"SECRET(\d)", prompt) == (earlier if feedback == "expected" else [])
        assert own not in earlier
        assert prompt.count("was wrong") == (0 if feedback == "none" else len(earlier))


def test_every_memory_learns_at_its_tasks_cost_and_resumes_for_nothing(tmp_path, store):
    names = ("summary", "playbook", "embedding")
    arms = "\n".join(f'{name} = {{ memory = "{name}", learns = true }}' for name in names)
    arms += '\nown = { memory = "own:Learner", learns = true }'
    (tmp_path / "own.py").write_text(OWN)
    numbers, refused = itertools.count(), []

    def answer(request):
        if "input" in request.json:
            data = [{"index": n, "embedding": [1.0, 0.0]} for n in range(len(request.json["input"]))]
            return Reply(body={"data": data, "model": "e", "usage": {"prompt_tokens": 1}})
        if re.search(r"(?s)note \d.*Answer given", prompt_of(request)) and not refused:
            refused.append(None)
            return Reply(status=401, body={"error": {"message": "no"}})
        return json.dumps({"answer": "my guess", "add": [f"note {next(numbers)}"]})

    with Upstream(answer) as upstream:
        settings = 'orders = 1\nembedding_model = "e"'
        file = write_study(tmp_path, settings, upstream=upstream.base_url, arms=arms, tasks=TASKS)
        without_history(file)
        assert run(file, store)[0].unfinished
        summary, outcomes = run(file, store)
    assert summary.unfinished == 0 and all(len(own) == 3 for own in outcomes.values())
    paid = [call for call in calls_in(store) if call.origin == "upstream" and call.status == 200]
    counts = {arm: sum(call.arm == arm for call in paid) for arm in outcomes}
    assert counts == {"none": 3, "summary": 6, "playbook": 9, "embedding": 8, "own": 3}
    assert all(call.task for call in paid)
    assert {it.purpose for it in paid if it.arm == "playbook"} == {"task", "reflection", "curation"}
    assert not any("SECRET" in json.dumps(request.json) for request in upstream.requests)
    for arm, sizes in {"summary": [0, 1, 1], "playbook": [0, 1, 2], "embedding": [0, 1, 2]}.items():
        assert [len(it.detail["recalled"]) for it in outcomes[arm].values()] == sizes
    order = list(outcomes["own"])
    assert outcomes["own"][order[2]].detail["recalled"] == [f"seen: {order[0]} {order[1]}"]


def test_each_build_is_paid_for_and_serves_one_trial(tmp_path, store):
    numbers = itertools.count(1)

    def answer(request):
        return f"build {next(numbers)}" if "<records>" in prompt_of(request) else GUESS

    with Upstream(answer) as upstream:
        arms = 'summary = { memory = "summary" }'
        file = write_study(tmp_path, "builds = 2\ncouple = true", upstream=upstream.base_url, arms=arms)
        run(file, store)
        file.write_text(file.read_text().replace("builds = 2", "builds = 3"))
        run(file, store)
    used = [found for it in upstream.requests for found in re.findall(r"build \d", prompt_of(it))]
    assert sorted(used) == [f"build {n}" for n in (1, 1, 2, 2, 3, 3)] and len(upstream.requests) == 15
    with connect(store, prices=load_study(file).prices) as db:
        report = build_report(db, ReportOptions(uses=10))
    (built,) = report.builds
    assert (built.builds, built.calls, report.repeats[0].kind, report.learning) == (3, 3, "builds", ())
    assert (built.cost_usd, built.cost_per_use_usd) == pytest.approx((330e-6, 11e-6))


@pytest.mark.parametrize(
    ("settings", "arm", "said"),
    [
        ("orders = 3", 'memory = "full"', "only to a memory that learns"),
        ("", 'memory = "full", feedback = "expected"', "add learns = true"),
        ("", 'memory = "none", learns = true', "no setting 'learns'"),
        ("", 'memory = "own:Frozen", learns = true', "no method `learn`"),
    ],
)
def test_a_plan_whose_memory_cannot_learn_is_refused(tmp_path, settings, arm, said):
    (tmp_path / "own.py").write_text(OWN)
    with pytest.raises(InputError, match=said):
        load_study(write_study(tmp_path, settings, arms=f"mem = {{ {arm} }}")).runner.check_ready()
