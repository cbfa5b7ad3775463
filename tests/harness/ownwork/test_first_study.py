"""What a first study is told when its builder, its URL, its options or its order of commands is wrong."""

import json

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from memtoll.harness.cli import main
from memtoll.harness.ownwork.memories.replies import replies_in
from memtoll.harness.study.plan.load import load_study
from memtoll.harness.study.plan.snapshot import changes
from tests.support.ownwork import run, write_study
from tests.support.upstream import Reply, Upstream

PLAYBOOK = 'playbook = { memory = "playbook" }'


def cli(*arguments, status=0):
    result = CliRunner().invoke(main, ["study", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return " ".join(result.output.split())


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MEMTOLL_STORE", raising=False)


def edit(file, old, new):
    file.write_text(file.read_text().replace(old, new))


def test_a_wrong_url_is_no_look_and_a_builder_that_writes_prose_is_named(tmp_path):
    def answer(request):
        return "I would note that." if request.json["model"] == "m" else Reply({"error": {}}, status=401)

    with Upstream(answer) as upstream:
        file = write_study(tmp_path, upstream=upstream.base_url, arms=f'{PLAYBOOK}\nfull.memory = "full"')
        edit(file, '"m"', '"mistyped"')
        cli("lock")
        cli("pilot", status=1)
        edit(file, '"mistyped"', '"m"')
        cli("lock", "--reason", "a typo")
        told = cli("run")

    assert "playbook: 2 of 2 of the builder's replies could not be read" in told
    assert "of playbook, where the builder's replies could not be read" in told
    assert "mend or delete playbook in the study's file, then give `memtoll study lock --reason" in told
    assert (
        "under a changed plan: 0" in told
        and "run again under" not in told
        and "missing dependency" not in told
    )
    report = json.loads((tmp_path / "study-output/report.json").read_text())
    (finding,) = (it for it in report["findings"] if it["code"] == "memory-errors")
    assert finding["evidence"] == ["playbook: 2 of 2 replies could not be read"]
    assert report["study"]["test_runs_under_changed_plan"] == 1  # as released bundles state it
    cli("bundle", "-o", "bundle", "--no-bodies")
    cli("verify", "bundle")
    assert "builder's replies" in (tmp_path / "bundle/RECEIPT.md").read_text()


def test_a_build_that_got_only_empty_replies_is_asked_afresh_and_charged_once(tmp_path):
    replies = iter(["", "The gate's code is 4471."])

    def answer(request):
        return next(replies) if request.json["model"] == "builder" else "4471"

    with Upstream(answer) as upstream:
        arms = 'mine = { memory = "summary" }'
        write_study(tmp_path, 'builder.model = "builder"', upstream=upstream.base_url, arms=arms)
        assert "The next run asks it afresh" in cli("run", status=1)
        cli("run")
    own = json.loads((tmp_path / "study-output/report.json").read_text())
    plain = json.loads(CliRunner().invoke(main, ["report", "--format", "json"]).stdout)
    assert [build["calls"] for report in (own, plain) for build in report["builds"]] == [1, 1]
    assert own["spending"]["build_calls"] == 1 and plain["spending"]["build_calls"] == 2
    assert ["memtoll study report" in "".join(report["notes"]) for report in (own, plain)] == [False, True]


@pytest.mark.parametrize(
    ("memory", "replies", "unread"),
    [
        ('"playbook"', ["A fact.", "{}", "NOTHING", "No edits are needed."], 0),
        ('"playbook"', ["A fact.", '{"add": ["A fact."]}', "A fact.", '{"add": [{"text": "A fact."}]}'], 1),
        ('"playbook"', ["<think>Let me", "{}", "A fact.", '{"add": ["A fa'], 2),
        ('"summary", chunk_tokens = 1', ["A fact.", "<think>Let me"], 1),
    ],
)
def test_only_replies_whose_lesson_was_lost_count_as_unread(tmp_path, store, memory, replies, unread):
    script = iter(replies)

    def answer(request):
        return next(script) if request.json["model"] == "builder" else "4471"

    with Upstream(answer) as upstream:
        arms = f"mine = {{ memory = {memory} }}"
        _, outcomes = run(
            write_study(tmp_path, 'builder.model = "builder"', upstream=upstream.base_url, arms=arms), store
        )
    (saved,) = tmp_path.glob("study-output/memories/*/memory.txt")
    assert replies_in(saved.parent) == {"total": 2, "unread": unread}
    assert ("builder_replies" in outcomes["mine"]["gate"].detail) == bool(unread)


def test_an_unlocked_pilot_warns_first_and_review_names_the_other_store(tmp_path, monkeypatch):
    write_study(tmp_path / "mine")
    monkeypatch.chdir("mine")
    told = cli("pilot", "--tasks", 1)
    assert told.index("no later lock is a pre-registration") < told.index("task done")
    assert "pilot two or more tasks" in told and "X-Memtoll-Task" not in told
    monkeypatch.chdir(tmp_path)
    assert "mine/.memtoll has" in cli("review", "mine", status=2)


def test_init_and_its_file_give_one_order_from_where_the_user_is(tmp_path):
    told = cli("init", "my study", "--template", "own-work", "--size", 20)
    assert "`memtoll study lock 'my study'`, `memtoll study pilot 'my study'`, `memtoll study run" in told
    assert "study lock && memtoll study pilot &&" in (tmp_path / "my study/study.toml").read_text()


def test_a_lock_refuses_options_that_the_class_does_not_take_unless_it_cannot_be_imported(tmp_path):
    write_study(tmp_path, arms='mine = { memory = "mine:Mine", options = { topk = 3 } }')
    code = "class Mine:\n    def __init__(self, context, top_k): ...\n"
    (tmp_path / "mine.py").write_text(code)
    assert "'topk'. After the context, it takes top_k." in cli("lock", status=2)
    assert not (tmp_path / "study.lock").exists()
    (tmp_path / "mine.py").write_text(f"import not_installed_here\n{code}")
    cli("lock")


def test_inputs_outside_the_folder_keep_their_names_and_older_labels_are_no_change(tmp_path):
    written = write_study(tmp_path)
    (tmp_path / "mine").mkdir()
    file = written.rename(tmp_path / "mine/study.toml")
    edit(file, '"notes"', '"../notes"')
    edit(file, '"tasks.jsonl"', '"../tasks.jsonl"')
    new = load_study(file).snapshot
    assert list(new.inputs)[:2] == ["<local>/notes", "<local>/tasks.jsonl"]

    labels = ["<local>", "<local> (2)", *list(new.inputs)[2:]]
    inputs = dict(zip(labels, new.inputs.values(), strict=True)) | {"the task prompt": "another"}
    assert changes(replace(new, design="another", inputs=inputs), new) == (
        "the input the task prompt changed",
    )
