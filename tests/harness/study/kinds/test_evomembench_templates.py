"""The cross-episode templates' plans and scripts, on a small imitation of the benchmark's checkout."""

import json
import shutil
import subprocess
import sys

import pytest

from memtoll.analyzer.results.read import read_results
from memtoll.harness.study.kinds.evomembench import SETTINGS
from memtoll.harness.study.plan.load import load_study
from memtoll.harness.study.run.schedule import pilot_run
from tests.support.studies import study_cli

TOOL, KNOW = SETTINGS["evomembench-tool"], SETTINGS["evomembench-know"]
DATA = f"{KNOW}/CL-bench_context_ge5.jsonl"
TIERS = f"{KNOW}/tier_table_kit/difficulty_tiers.csv"
GENERATE = """
import pathlib
DATASET_PATH = pathlib.Path("data.jsonl")
def main():
    print(DATASET_PATH.read_text(), end="", flush=True)
"""
# Each copies its input to its output, and gives up on one task.
STEP = """
import json, sys
given = lambda flag: sys.argv[sys.argv.index(flag) + 1]
with open(given("--output"), "w") as out:
    for row in map(json.loads, open(given("--input"))):
        if (task := row["metadata"]["task_id"]) != {!r}:
            print(json.dumps(row | dict(idx=task, score=1, grading_rationale="Right.")), file=out)
"""


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def task(name, context):
    return {
        "messages": [{"role": "user", "content": "Why?"}],
        "metadata": {"task_id": name, "context_id": context},
    }


@pytest.fixture
def checkout(tmp_path):
    scripts = f"{TOOL}/bfcl_eval/scripts/cross_episode"
    files = {
        f"{TOOL}/data.jsonl": lines({"id": "a"}, {"id": "b"}, {"id": "c"}),
        f"{scripts}/ids/ids_gorilla_fs.json": '{"all": ["a", "b", "c"]}',
        f"{scripts}/run_batch_generate.py": GENERATE,
        f"{scripts}/run_batch_evaluate.py": "",
        DATA: lines(task("z", "c1"), task("b", "c1"), task("k", "c2"), task("m", "c2")),
        TIERS: "context_id,difficulty\nc2,Easy\nc1,Hard\n",
        f"{KNOW}/infer_context_memory.py": STEP.format("z"),
        f"{KNOW}/eval.py": STEP.format("b"),
    }
    for name, text in files.items():
        path = tmp_path / "a clone" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return tmp_path / "a clone"


def init(checkout, template, *options, status=0):
    gateway = ("--model", "m", "--upstream", "http://127.0.0.1:1/v1")
    places = (checkout.parent / "study", "--checkout", checkout, "--python", sys.executable)
    return study_cli("init", *places, "--template", template, *gateway, *options, status=status)


def run_script(study, cwd, out, tasks):
    """The last arm's command, as the plan has it."""
    (out / "tasks.txt").write_text("\n".join(tasks))
    job = {"here": study.file.parent, "out": out, "tasks_file": out / "tasks.txt", "base_url": "unused"}
    command = study.kind._invocation(study.kind.cells()[-1]).command({k: str(v) for k, v in job.items()})
    return subprocess.run(command, cwd=cwd, env={"OPENAI_API_KEY": "none"}, capture_output=True, text=True)


def test_the_tool_template_has_five_orders_and_its_script_keeps_to_the_order_given(checkout, tmp_path):
    init(checkout, "evomembench-tool")
    study = load_study(tmp_path / "study")
    assert study.plan.orders == 5
    assert {cell.arm: cell.carries_over for cell in study.snapshot.cells} == {
        "none": False,
        "bm25": True,
        "ace": True,
    }
    assert "run_cell.py" in study.kind.inputs()
    assert not list(study.kind.cautions())

    ran = run_script(study, checkout / TOOL, tmp_path, ["c", "a"])
    assert (ran.returncode, ran.stdout) == (0, lines({"id": "c"}, {"id": "a"}))
    assert "has no task 'x'" in run_script(study, checkout / TOOL, tmp_path, ["x"]).stderr


def test_the_probe_has_published_tiers_and_a_task_that_is_given_up_on_is_an_error(checkout, tmp_path):
    init(checkout, "evomembench-know")
    study = load_study(tmp_path / "study")
    hard, easy = {"context": "c1", "tier": "Hard"}, {"context": "c2", "tier": "Easy"}
    assert list(study.kind.tasks("test").items()) == [("z", hard), ("b", hard), ("k", easy), ("m", easy)]
    assert study.plan.analysis.cluster == study.snapshot.cells[-1].carries_within == "context"

    assert run_script(study, checkout / KNOW, tmp_path, ["z", "b", "k"]).returncode == 0
    outcomes = read_results([tmp_path / "graded.jsonl"]).outcomes
    assert {it.task: bool(it.error) for it in outcomes} == {"z": True, "b": True, "k": False}


def test_the_probes_pilot_has_two_tasks_of_one_context_so_that_memory_is_read(checkout, tmp_path):
    contexts = [f"c{number}" for number in range(50)]
    (checkout / DATA).write_text(lines(*(task(f"{it}-{n}", it) for it in contexts for n in range(2))))
    (checkout / TIERS).write_text(
        "context_id,difficulty\n"
        + "".join(f"{it},{tier}\n" for it, tier in zip(contexts, ["Easy", "Hard"] * 25, strict=True))
    )
    init(checkout, "evomembench-know")
    study = load_study(tmp_path / "study")
    for size, tasks, groups in [(1, 1, 1), (2, 2, 1), (5, 5, 4), (500, 100, 50)]:
        (chosen,) = {unit.tasks for unit in pilot_run(study, "test", size)}
        assert (len(chosen), len({it.partition("-")[0] for it in chosen})) == (tasks, groups)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (None, "Name the benchmark's file of tasks. See --data."),
        (lines(task("a", "c1"), task("b", "c9")), "no tier for the context 'c9'"),
        (lines(task("a", "c1"), task("", "c1")), "record 2 has no metadata.task_id"),
        (lines(task("a", "c1"), task("b", "c1") | {"messages": []}), "record 2 has no messages"),
        (lines({"metadata": task("a", "c1")["metadata"]}), "record 1 has no messages"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 9\n", "Run `git lfs pull`"),
    ],
)
def test_the_probe_refuses_tasks_that_it_cannot_run_or_give_a_tier(checkout, tmp_path, text, said):
    (checkout / DATA).unlink()
    if text:
        (tmp_path / "own.jsonl").write_text(text)
    options = ("--data", tmp_path / "own.jsonl") if text else ()
    assert said in init(checkout, "evomembench-know", *options, status=2).stderr
    assert not (tmp_path / "study").exists()


def test_init_names_an_interpreter_that_cannot_run_the_benchmark(checkout, tmp_path):
    bare = tmp_path / "bare"
    bare.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
    bare.chmod(0o755)
    for python, fault in [(tmp_path / "typo", "cannot be run"), (bare, "lacks the openai package")]:
        assert f"{python}, {fault}" in init(checkout, "evomembench-tool", "--python", python).stderr
        shutil.rmtree(tmp_path / "study")
    assert "Warning" not in init(checkout, "evomembench-tool").stderr
