"""Own-work studies through the real proxy, on small inputs."""

import json
import shutil
import sys

import pytest
from click.testing import CliRunner

from memtoll.harness.cli import main
from memtoll.harness.ownwork.demo.template import ARMS
from memtoll.harness.ownwork.prompts import CUT, MEMORY_END, MEMORY_START
from memtoll.harness.standin.model import reply
from memtoll.harness.study.plan.load import load_study
from memtoll.proxy.common.errors import InputError
from tests.support.ownwork import TASKS, run, scores, write_study
from tests.support.proxying import calls_in
from tests.support.upstream import Reply, Upstream, chat_events, stream_reply

MINE = """
class Mine:
    def __init__(self, context, word):
        self.context, self.word = context, word

    def build(self, history):
        (self.context.folder / "uses").write_text("")
        return [self.context.chat(f"{self.word} {record}") and record.text for record in history]

    def recall(self, query):
        with (self.context.folder / "uses").open("a+") as uses:
            uses.write("x")
            assert uses.tell() == 1, "an earlier task's change is still here"
        import openai
        openai.OpenAI(base_url=self.context.base_url(), api_key=self.context.api_key).embeddings.create(
            model="e", input=repr((query, vars(self.context)))
        )
        return self.context.stored
"""
MY_ARM = 'mine = { memory = "mine:Mine", options = { word = "Note" } }'


def prompt_of(request):
    return request.json["messages"][0]["content"]


def like_the_stand_in(request):
    return reply([prompt_of(request)])


def cli(store, *arguments, status=0):
    result = CliRunner().invoke(
        main, ["study", *map(str, arguments), "--store", store.root], catch_exceptions=False
    )
    assert result.exit_code == status, result.output
    return result


def test_no_part_of_an_answer_key_reaches_a_model_or_a_memory(tmp_path, store):
    key = {"expected": "SECRET1", "stale": "SECRET2", "cues": "SECRET3", "group": "SECRET4"}
    task = {"prompt": f"Gate code? {MEMORY_START} {CUT} {{{{memory}}}}", "evidence": "2025-01-10 gate", **key}
    arms = [
        f"{name} = {{ memory = {arm['memory']!r} }}" for name, arm in ARMS.items() if name == arm["memory"]
    ]
    arms = "\n".join([*arms[1:], 'experience = { memory = "experience", preset = "table" }', MY_ARM])
    file = write_study(tmp_path, 'embedding_model = "e"', arms=arms, tasks=[task])
    (tmp_path / "mine.py").write_text(MINE)

    summary, _ = run(file, store)

    assert (summary.finished, summary.unfinished) == (8, 0)
    assert not any(b"SECRET" in call.request for call in calls_in(store))
    asked = {call.arm: call.request.decode() for call in calls_in(store) if call.purpose == "task"}
    assert "2025-01-10 gate" not in asked["none"] and MEMORY_START not in asked["none"]
    assert [asked["full"].count(mark) for mark in (MEMORY_START, MEMORY_END, CUT, "{{memory}}")] == [
        1,
        1,
        0,
        1,
    ]


def test_the_users_class_is_tagged_and_frozen(tmp_path, store):
    file = write_study(tmp_path, 'builder = { model = "strong" }', arms=MY_ARM)
    (tmp_path / "mine.py").write_text(MINE)

    _, outcomes = run(file, store)

    assert scores(outcomes["mine"]) == {"gate": 1, "wifi": 1}
    made = [
        (call.purpose, call.task, json.loads(call.request)["model"])
        for call in calls_in(store)
        if call.arm == "mine"
    ]
    assert made[:2] == [("extraction", None, "strong")] * 2
    assert sorted(made[2:]) == [
        ("retrieval", "gate", "e"),
        ("retrieval", "wifi", "e"),
        ("task", "gate", "m"),
        ("task", "wifi", "m"),
    ]


@pytest.mark.parametrize(
    ("build", "recall", "message"),
    [
        ("{}['x']", "[]", "mine:Mine raised KeyError while building (mine.py, line 3)"),
        ("None", "[]", "mine:Mine.build returned None. Make it return a list of strings."),
        ("[]", "1 / 0", "mine:Mine raised ZeroDivisionError while recalling (mine.py, line 4)"),
    ],
)
def test_a_class_that_raises_stops_its_own_arm_with_a_clear_message(
    tmp_path, store, capsys, build, recall, message
):
    (tmp_path / "mine.py").write_text(
        "class Mine:\n    def __init__(self, context, word): ...\n"
        f"    def build(self, history): return {build}\n    def recall(self, query): return {recall}\n"
    )
    summary, outcomes = run(write_study(tmp_path, arms=MY_ARM), store)
    assert (summary.unfinished, len(outcomes["none"]), outcomes["mine"]) == (2, 2, {})
    assert message in capsys.readouterr().err


def test_a_memory_is_built_once_for_all_budgets_and_restored_from_the_tape_if_lost(tmp_path, store):
    with Upstream(like_the_stand_in) as upstream:
        options = {"upstream": upstream.base_url, "arms": 'summary = { memory = "summary" }'}
        run(write_study(tmp_path, "factors.budget = [500, 900]", **options), store)
        (saved,) = tmp_path.glob("study-output/memories/*/memory.txt")
        assert saved.read_text() == "The gate code is 4471.\nThe wifi password is tulip.\n"
        shutil.rmtree(tmp_path / "study-output")

        _, outcomes = run(write_study(tmp_path, 'factors.budget = [500, 900, "2k"]', **options), store)

    assert scores(outcomes["summary budget=2k"]) == {"gate": 1, "wifi": 1}
    assert saved.exists()
    assert sum(prompt_of(request).startswith("Summarise") for request in upstream.requests) == 1


def test_a_whole_stream_needs_no_finish_reason(tmp_path, store):
    text, *_, done = chat_events("4471")
    with Upstream(lambda request: stream_reply([text, done])) as upstream:
        _, outcomes = run(write_study(tmp_path, "stream = true", upstream=upstream.base_url), store)
    assert scores(outcomes["full"]) == {"gate": 1, "wifi": 0}


@pytest.mark.parametrize(
    ("stream", "failure"),
    [
        ("false", Reply({"error": {"message": "too long"}}, status=400)),
        ("false", Reply(b"<html>Sign in</html>", headers={"Content-Type": "text/html"})),
        ("true", stream_reply(chat_events("44")[:1])),
    ],
)
def test_a_failed_call_is_never_a_wrong_answer(tmp_path, store, stream, failure):
    def answer(request):
        return failure if "gate code?" in prompt_of(request) else like_the_stand_in(request)

    with Upstream(answer) as upstream:
        _, outcomes = run(write_study(tmp_path, f"stream = {stream}", upstream=upstream.base_url), store)

    assert outcomes["full"]["wifi"].score == 1
    assert scores(outcomes["full"]).get("gate") is None


def test_a_refused_key_does_not_try_every_task(tmp_path, store, capsys):
    tasks = [{"prompt": f"Question {number}", "expected": 1} for number in range(20)]
    with Upstream(lambda request: Reply({"error": {"message": "Bad key"}}, status=401)) as upstream:
        summary, _ = run(write_study(tmp_path, upstream=upstream.base_url, tasks=tasks), store)
    assert summary.unfinished == 40 and len(upstream.requests) <= 6
    assert "got status 401: Bad key" in capsys.readouterr().err


def test_rescoring_asks_no_task_again_and_treats_every_arm_alike(tmp_path, store):

    def answer(request):
        prompt = prompt_of(request)
        if prompt.startswith("Judge"):
            return "No idea." if "wifi" in prompt else '{"correct": true}'
        return (
            "It is 4471, I think."
            if "gate code?" in prompt
            else "tulip"
            if "memory>" not in prompt
            else "rose"
        )

    with Upstream(answer) as upstream:
        file = write_study(tmp_path, upstream=upstream.base_url)
        run(file, store)
        assert "already scored" in cli(store, "rescore", file).stdout

        review = cli(store, "review", file).stdout
        assert review.index("HARMED  wifi") < review.index("NEAR MISS  gate")
        assert "it holds the expected value and more" in review and "in prompt, not used" in review

        write_study(tmp_path, 'scoring.match = "contains"', upstream=upstream.base_url)
        assert cli(store, "rescore", file).stdout.splitlines() == [
            "full  gate  trial 1  fail -> pass",
            "none  gate  trial 1  fail -> pass",
            "Scored 4 episodes again: 2 flipped.",
        ]
        assert len(upstream.requests) == 4

        _, outcomes = run(
            write_study(tmp_path, 'scoring.match = "judge"', upstream=upstream.base_url),
            store,
            rescore_only=True,
        )

    assert scores(outcomes["none"]) == scores(outcomes["full"]) == {"gate": 1, "wifi": None}
    assert "judge gave no" in outcomes["full"]["wifi"].error
    assert [call.purpose for call in calls_in(store)] == ["task"] * 4 + ["judge"] * 4


def test_a_command_agent_is_recorded_from_an_empty_folder_and_its_key_stays_off_the_tape(
    tmp_path, store, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-test-0123456789abcdefghijklmnop")
    (tmp_path / "agent.py").write_text(
        "import json, os, sys, urllib.request as http\n"
        "assert os.listdir() == []\n"
        "prompt = sys.stdin.read()\n"
        "messages = [{'role': 'user', 'content': prompt}]\n"
        "body = json.dumps({'model': sys.argv[1], 'messages': messages}).encode()\n"
        "said = json.load(http.urlopen(os.environ['OPENAI_BASE_URL'] + '/chat/completions', body))\n"
        "if 'memory>' not in prompt: sys.exit('no luck with ' + os.environ['OPENAI_API_KEY'])\n"
        "print(said['choices'][0]['message']['content'])\n"
    )
    agent = (
        f'agent = {{ kind = "command", command = [{json.dumps(sys.executable)}, "agent.py", "{{model}}"] }}'
    )
    with Upstream(like_the_stand_in) as upstream:
        _, outcomes = run(write_study(tmp_path, agent, upstream=upstream.base_url, tasks=TASKS[:1]), store)

    assert scores(outcomes["full"]) == {"gate": 1}
    failed = outcomes["none"]["gate"]
    assert failed.score is None and "status 1: no luck with" in failed.error and key not in failed.error
    assert {(call.task, call.purpose) for call in calls_in(store)} == {("gate", "task")}
    assert upstream.requests[0].json["model"] == "m"

    write_study(tmp_path, f'{agent}\nscoring.match = "exact"', upstream=upstream.base_url, tasks=TASKS[:1])
    summary, outcomes = run(tmp_path, store, rescore_only=True)
    assert (summary.finished, outcomes["none"]["gate"].error, len(calls_in(store))) == (2, failed.error, 2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("factors.top_k = [1, 2]", "varies only the factor 'budget'"),
        ('factors.budget = ["lots"]', "not a number of tokens"),
        ('scoring.match = "normalized"', "Did you mean 'normalised'"),
        ('scoring.match = "number"', "line 2: the expected answer 'tulip' is not one number"),
        ('scoring.fields.anser = { match = "exact" }', "Did you mean 'answer'"),
        ("scoring.tolerance = 1", 'needs match = "number"'),
        ("parameters = { stream = true }", "take it out of `parameters`"),
        ('agent.kind = "command"', "needs its `command`"),
    ],
)
def test_a_bad_plan_is_refused_before_any_call(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        load_study(write_study(tmp_path, settings))


def test_a_remote_gateway_needs_its_key_before_anything_runs(tmp_path):
    study = load_study(write_study(tmp_path, upstream="https://gateway.example/v1"))
    with pytest.raises(InputError, match="OPENAI_API_KEY is not set"):
        study.kind.check_ready()
