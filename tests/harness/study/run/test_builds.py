"""Memories that are built before the tasks, through the own-work kind."""

import json
import shutil

import pytest

from memtoll.harness.study.plan.load import load_study
from memtoll.harness.study.run.coordinator import run_study
from memtoll.harness.study.run.schedule import Shard
from memtoll.proxy.store import Store
from tests.support.upstream import Reply, Upstream


@pytest.fixture
def upstream():
    with Upstream() as server:
        yield server


@pytest.fixture
def study(tmp_path, upstream):
    (tmp_path / "history.jsonl").write_text(json.dumps({"id": "h", "text": "The gate code is 41."}))
    tasks = (json.dumps({"id": f"t{n}", "task": f"Question {n}?", "expected": "41"}) for n in range(3))
    (tmp_path / "tasks.jsonl").write_text("\n".join(tasks))
    (tmp_path / "study.toml").write_text(f"""
        name = "built"
        kind = "own-work"
        baseline = "none"
        model = "m"
        upstream = "{upstream.base_url}"
        history = "history.jsonl"
        test = "tasks.jsonl"
        trials = 2
        arms = {{ none = {{ memory = "none" }}, summary = {{ memory = "summary" }} }}
    """)
    return load_study(tmp_path)


def building(upstream):
    return sum(b"gate code" in request.body for request in upstream.requests)


def test_shards_in_separate_stores_build_a_memory_once(study, upstream, tmp_path):
    shards = [run_study(study, Store(tmp_path / f"node-{n}"), shard=Shard(n, 3)) for n in (1, 2, 3)]
    assert sum(shard.finished for shard in shards) == 12
    assert building(upstream) == 1


@pytest.mark.parametrize("spoil", [shutil.rmtree, lambda folder: (folder / "mine.txt").write_text("x")])
def test_a_memory_that_was_lost_or_edited_is_restored_from_the_tape(study, upstream, store, spoil):
    run_study(study, store)
    (folder,) = (path for path in (study.output / "memories").iterdir() if path.is_dir())
    saved = {path.name: path.read_bytes() for path in folder.iterdir()}
    spoil(folder)
    study.file.write_text(study.text.replace("trials = 2", "trials = 3"))
    assert run_study(load_study(study.file), store).finished == 6
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == saved
    assert building(upstream) == 1


def test_a_failed_build_leaves_only_its_own_cells_unfinished(study, upstream, store):
    upstream.script(Reply({"error": {"message": "no"}}, status=400))
    summary = run_study(study, store)
    assert (summary.finished, summary.unfinished) == (6, 6)
    assert run_study(study, store).finished == 6
