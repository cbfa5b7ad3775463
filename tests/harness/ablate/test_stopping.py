"""`memtoll ablate --looks`, against the upstream's own log."""

from types import SimpleNamespace

import pytest

from memtoll.analyzer.stats.power import fewest_units
from memtoll.harness.ablate.asking import MEMORY
from memtoll.harness.ablate.plan import AblationPlan
from memtoll.harness.ablate.stopping import in_blocks
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.store import Store
from tests.support.ablation import ablate_json, prompt_in, record_planted, write_expected
from tests.support.upstream import Upstream


def knows_with_memory(request):
    prompt = prompt_in(request)
    return f"key{prompt.rpartition(' ')[2]}" if "pencils" in prompt else "No idea."


def test_it_stops_at_the_first_look_that_shows_the_gain(store, tmp_path):
    with Upstream(knows_with_memory) as model:
        record_planted(store, model, range(24))
        options = "--expected", write_expected(tmp_path, 24), "--looks", 2, "--price", "100,0"
        before = ablate_json(store, *options, "--dry-run")
        report = ablate_json(store, *options)
        after = ablate_json(store, *options, "--dry-run")
    assert (before["calls"], after["tasks"], after["calls"], after["usd"]) == (48, 12, 0, 0)
    assert report["recommendation"]["arm"] == "memory"
    (comparison,) = report["comparisons"]
    assert (comparison["verdict"], comparison["p"], comparison["stop"]["look"]) == ("helps", None, 1)
    assert len(model.requests) == 24 and report["ablation"]["finished"]
    assert report["stopping"]["saved_usd"] == pytest.approx(0.24)


def test_too_few_tasks_are_refused():
    tasks = [SimpleNamespace(task=f"t{number}", owner=None) for number in range(10)]
    asks = [{MEMORY: SimpleNamespace(recorded=task)} for task in tasks]
    with pytest.raises(InputError, match="it has 10 tasks"):
        in_blocks(AblationPlan(None, asks, scorer=object(), entries=False, skipped={}), looks=2, seed=0)


def test_a_task_without_an_owner_does_not_make_up_enough_owners(tmp_path):
    def answer_changes(store, owners):
        with Upstream(knows_with_memory) as model:
            record_planted(store, model, range(len(owners)), owner=owners.__getitem__)
            return ablate_json(store, "--price", "100,0")["ablation"]["answer_changes"]

    owners = [None, *(f"user{number}" for number in range(fewest_units() - 1) for _ in range(2))]
    by_task = answer_changes(Store(tmp_path / "none"), [None] * len(owners))
    assert by_task and answer_changes(Store(tmp_path / "some"), owners) == by_task
