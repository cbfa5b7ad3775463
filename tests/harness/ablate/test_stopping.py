"""`memtoll ablate --looks`, against the upstream's own log."""

from types import SimpleNamespace

import pytest

from memtoll.harness.ablate.stopping import in_blocks
from memtoll.proxy.common.errors import InputError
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
    with pytest.raises(InputError, match="it has 10 tasks"):
        in_blocks(SimpleNamespace(scorer=object(), asks=[], tasks=tasks), looks=2, seed=0)
