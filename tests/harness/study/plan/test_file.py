import functools
import json
import subprocess
import tomllib

import pytest

from memtoll.harness.study.plan.load import load_study
from memtoll.harness.study.plan.lock_file import read_lock
from memtoll.harness.study.run.schedule import Shard, full_run, pilot_run
from memtoll.proxy.common.errors import InputError
from tests.support.studies import COMMAND, Folder, study_cli

RUNNER = {"command": COMMAND, "results": "{out}/results.csv"}


@pytest.fixture
def study(tmp_path):
    return Folder(tmp_path)


def identities(study):
    return {cell.label: cell.identities["test"] for cell in load_study(study.file).snapshot.cells}


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"trails": 2}, "unknown key 'trails' at the top level. Did you mean 'trials'?"),
        ({"arms": {"none": {}, "notes": {"comand": []}}}, "'comand' in arms.notes. Did you mean 'command'?"),
        ({"claims": [{"kind": "gains"}]}, "unknown kind 'gains' in claims #1. Did you mean 'gain'?"),
        ({"claims": [{"arm": "notes"}]}, "claims #1 needs the key 'kind'"),
        ({"claims": [{"kind": "gain", "arm": "notes", "atleast": 1}]}, "claims #1. Did you mean 'at_least'?"),
        ({"claims": [{"kind": "gain", "arm": "notes", "at_least": 5}]}, "at claims #1.at_least"),
        ({"claims": [{"kind": "gain", "arm": "note"}]}, "called 'note'. Did you mean 'notes'?"),
        ({"claims": [{"kind": "some-arm-below", "at": {"budget": 1}}]}, "there is no factor 'budget'"),
        ({"kind": "result"}, "Did you mean 'results'?"),
        ({"baseline": "nome"}, "there is no arm 'nome'. Did you mean 'none'?"),
        ({"trials": 0}, "at trials"),
        ({"trials": 100_000_000}, "at trials"),
        ({"max_spend": float("inf")}, "must be a finite number"),
        ({"factors": {"budget": [1, "1"]}}, "each given once"),
        ({"factors": {"out": [1]}}, "{out} is taken"),
        ({"tasks": []}, "has no tasks"),
        ({"tasks": ["a", "a"]}, "names the task 'a' 2 times"),
        ({"tasks": ["a,b"]}, "Use {tasks_file}"),
        ({"dev_tasks": ["t1"]}, "in both"),
        (
            {"runner": {**RUNNER, "command": ["x", "{taks}"]}},
            "{taks} is no placeholder. Did you mean 'tasks'?",
        ),
        ({"runner": {**RUNNER, "command": "x | y"}}, "at runner.command"),
        ({"runner": {"command": ["x"]}}, "needs the key `results`"),
        ({"runner": {**RUNNER, "cwd": "absent"}}, "there is no folder"),
        ({"runner": {**RUNNER, "data": ["absent"]}}, "relative to its file"),
    ],
)
def test_a_mistake_gets_its_place_and_the_fix(study, settings, complaint):
    study.change(**settings)
    assert complaint in study.cli("lock", status=2).stderr
    assert not (study.path / "study.lock").exists()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("ids.txt", "\ufeff# ours\r\n007\r\n\r\nb\r\n"),
        ("ids.json", '["007", "b"]'),
        ("ids.json", '{"first": ["007"], "second": ["b"]}'),
        ("ids.csv", "Task ID;group\n007;x\nb;y\n"),
        ("ids.jsonl", '{"id": "007"}\n{"id": "b"}\n'),
    ],
)
def test_tasks_come_from_a_file_beside_the_plan(study, name, text):
    (study.path / name).write_text(text)
    study.change(tasks=name)
    assert load_study(study.file).tasks("test") == ("007", "b")


def test_the_starter_is_a_valid_study_and_init_never_overwrites(tmp_path):
    study_cli("init", tmp_path / "new")
    assert "--memory notes" in study_cli("run", tmp_path / "new", "--dry-run", "--store", tmp_path).stdout
    (tmp_path / "new" / "study.toml").write_text("mine")
    assert "exists already" in study_cli("init", tmp_path / "new", status=2).stderr
    assert (tmp_path / "new" / "study.toml").read_text() == "mine"
    assert "Did you mean 'results'?" in study_cli("init", tmp_path, "--template", "result", status=2).stderr
    assert (
        "evomembench? See --template, --checkout."
        in study_cli("init", tmp_path, "--checkout", ".", status=2).stderr
    )


def test_the_evomembench_template_says_what_is_left_to_set(tmp_path):
    study_cli("init", tmp_path, "--template", "evomembench")
    error = study_cli("lock", tmp_path, "--store", tmp_path, status=2).stderr
    assert "CHANGE-ME for upstream, model, runner.values.checkout" in error


def test_the_evomembench_template_has_three_arms_by_two_budgets(tmp_path):
    checkout = tmp_path / 'a "clone"'
    ids = checkout / "In-Episode-Execution/INEP-EXEC/bfcl_eval/scripts/in_episode/ids/ids_gorilla_fs.json"
    ids.parent.mkdir(parents=True)
    ids.write_text('{"all": ["a", "b"]}')
    options = ("--checkout", checkout, "--model", "m", "--upstream", "http://127.0.0.1:1/v1")
    study_cli("init", tmp_path / "study", "--template", "evomembench", *options)
    cells = load_study(tmp_path / "study").snapshot.cells
    expected = [f"{arm} budget={budget}" for arm in ("none", "bm25", "ace") for budget in (16000, 128000)]
    assert [cell.label for cell in cells] == expected


@pytest.mark.parametrize(
    "settings",
    [
        {"max_spend": 9, "parallel": 3, "timeout": 5, "price": [2, 2]},
        {"claims": [], "question": "Why?", "seed": 7},
        {"trials": 3, "tasks": ["t0", "t9"]},
        {"arms": {"none": {}, "notes": {}, "third": {}}},
    ],
)
def test_what_shapes_no_call_keeps_a_cells_episodes(study, settings):
    before = identities(study)
    study.change(**settings)
    assert before.items() <= identities(study).items()


@pytest.mark.parametrize(
    "change",
    [
        lambda study: study.change(model="other"),
        lambda study: study.change(upstream="http://127.0.0.1:2/v1"),
        lambda study: study.change_runner(command=[*COMMAND, "--more"]),
        lambda study: study.change_runner(env={"MAX_TOKENS": 5}),
        lambda study: (study.path / "runner.py").write_text(""),
        lambda study: (study.path / "data" / "new").write_text(""),
        lambda study: (study.path / "rules.toml").write_text('truncation_markers = ["cut"]'),
        lambda study: (study.path / "tasks.csv").write_text("id,prompt\nt0,another\n"),
    ],
)
def test_a_changed_command_model_rule_or_input_needs_a_reason_and_reuses_nothing(study, change):
    (study.path / "data").mkdir()
    (study.path / "rules.toml").write_text("")
    (study.path / "tasks.csv").write_text("id,prompt\nt0,one\n")
    study.change(tasks="tasks.csv", runner={**RUNNER, "data": ["data"], "rules": "rules.toml"})
    study.cli("lock")
    before = identities(study)
    change(study)
    assert not set(before.values()) & set(identities(study).values())
    for command in ("lock", "pilot", "run", "report"):
        assert "has changed since it was locked" in study.cli(command, status=2).stderr


def test_a_deviation_keeps_its_reason_and_what_changed(study):
    study.cli("lock")
    assert "already holds" in study.cli("lock").stdout
    study.change(max_spend=3, claims=[{"kind": "gain", "arm": "notes", "at_least": 0.1}])
    study.cli("lock", "--reason", " ", status=2)
    study.cli("lock", "--reason", "more money")
    study.file.write_text(study.file.read_text() + "# a remark\n")
    study.cli("lock", "--reason", "a remark")
    _, money, remark = read_lock(study.path / "study.lock").revisions
    assert money.reason == "more money"
    assert money.changes == ("claims #1.at_least: not set -> 0.1", "max_spend: not set -> 3")
    assert remark.changes == ("the file's comments or layout changed",)


def test_a_lock_from_a_newer_release_or_a_damaged_one_is_refused(study):
    (study.path / "study.lock").write_text(json.dumps({"format": 2}))
    assert "upgrade" in study.cli("run", status=2).stderr
    (study.path / "study.lock").write_text("{")
    assert "not a sound lock" in study.cli("lock", status=2).stderr


def git_in(folder, *arguments):
    settings = ["-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", "-C", folder, *settings, *arguments], check=True, capture_output=True)


def test_any_change_in_a_runners_own_repository_needs_a_reason(study):
    clone = study.path / "clone"
    git = functools.partial(git_in, clone)
    (clone / "part").mkdir(parents=True)
    for name in ("library.py", "part/main.py"):
        (clone / name).write_text("one")
    git("init")
    git("add", ".")
    git("commit", "-m", "first")
    study.change_runner(cwd="clone/part")
    study.cli("lock")
    before = identities(study)
    git("commit", "--allow-empty", "-m", "second")
    assert "the code in clone/part: commit" in study.cli("run", status=2).stderr
    assert identities(study) == before
    (clone / "library.py").write_text("two")
    assert identities(study) != before


def test_in_the_studys_own_repository_the_lock_follows_the_code_and_not_the_commits(study):
    git = functools.partial(git_in, study.path)
    (study.path / "library.py").write_text("one")
    git("init")
    git("add", ".")
    git("commit", "-m", "first")
    assert "code in .: commit" in study.cli("lock").stdout
    git("add", "study.lock")
    git("commit", "-m", "the lock")
    study.cli("run", "--dry-run")

    before = identities(study)
    (study.path / "library.py").write_text("two")
    assert "with uncommitted changes" in study.cli("lock", "--reason", "a fix").stdout
    assert identities(study) != before
    git("commit", "-am", "the fix")
    study.cli("run", "--dry-run")


def test_shards_share_out_every_episode_once_and_never_split_a_memory_that_carries_over(study):
    arms = {"none": {}, "notes": {"carries_over": True}}
    study.change(tasks=list("abcdefg"), trials=2, factors={"budget": [1, 2]}, arms=arms)
    loaded = load_study(study.file)
    shards = [full_run(loaded, "test", Shard(index, 3)) for index in (1, 2, 3)]
    episodes = [(unit.label, task) for units in shards for unit in units for task in unit.tasks]
    assert sorted(episodes) == sorted(
        (it.label, task) for it in full_run(loaded, "test") for task in it.tasks
    )
    sequences = [[unit.tasks for unit in units if unit.cell.arm == "notes"] for units in shards]
    assert sequences == [[tuple("abcdefg")] * count for count in (2, 1, 1)]

    full = {unit.identity for unit in full_run(loaded, "test")}
    counting = {unit.cell.arm: unit.identity in full for unit in pilot_run(loaded, "test", 3)}
    assert counting == {"none": True, "notes": False}


def test_the_seed_fixes_the_order_of_cells_and_the_pilots_tasks(study):
    def choices(seed):
        study.change(seed=seed, tasks=list("abcdefghij"), factors={"budget": [1, 2, 3]})
        units = pilot_run(load_study(study.file), "test", 3)
        (tasks,) = {unit.tasks for unit in units}
        return [unit.label for unit in units], tasks

    assert choices(1) == choices(1)
    assert all(one != other for one, other in zip(choices(1), choices(2), strict=True))


@pytest.mark.parametrize("text", ["0/3", "4/3", "3", "a/b", "1/0"])
def test_a_shard_is_i_of_n(text):
    with pytest.raises(InputError, match="from 1 to N"):
        Shard.parse(text)


def test_existing_results_may_be_one_file_for_each_trial_or_cell(tmp_path):
    study_cli("init", tmp_path, "--template", "results")
    assert tomllib.loads((tmp_path / "study.toml").read_text())["kind"] == "results"
    for name in ("a1", "a2", "b"):
        (tmp_path / f"{name}.csv").write_text("id,success\nx,1\n")
    plan = 'name = "s"\nkind = "results"\nbaseline = "a"\ntrials = 2\nfactors = { k = [1, 2] }\n'
    (tmp_path / "study.toml").write_text(plan + 'results = "a{trial}.csv"\narms = { a = {}, b = {} }')
    with pytest.raises(InputError, match="would be the results of both a k=1 and a k=2"):
        load_study(tmp_path)

    arm = '[[arms.{}.results]]\nat = {{ k = 1 }}\nfile = "{}.csv"\n'
    (tmp_path / "study.toml").write_text(plan + arm.format("a", "a{trial}") + arm.format("b", "b"))
    loaded = load_study(tmp_path)
    trials = [[outcome.trial for outcome in loaded.kind.outcomes(it.key)] for it in loaded.snapshot.cells]
    assert trials == [[1, 2], [], [1], []]
