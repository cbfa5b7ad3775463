"""`memtoll ablate --looks`, against the upstream's own log."""

import pytest

from tests.support.ablation import ablate, ablate_json, prompt_in, record_planted, write_expected
from tests.support.upstream import Upstream


def knows_with_memory(request):
    prompt = prompt_in(request)
    return f"key{prompt.rpartition(' ')[2]}" if "pencils" in prompt else "No idea."


def test_it_stops_at_the_first_look_that_shows_the_gain(store, tmp_path):
    with Upstream(knows_with_memory) as model:
        record_planted(store, model, tasks=24)
        options = "--expected", write_expected(tmp_path, 24), "--looks", 2, "--price", "100,0"
        assert "it has 10 tasks" in ablate(store, *options, "--sample", 10, status=2).output
        report = ablate_json(store, *options)
    (comparison,) = report["comparisons"]
    assert (comparison["verdict"], comparison["p"], comparison["stop"]["look"]) == ("helps", None, 1)
    assert len(model.requests) == 24 and report["ablation"]["finished"]
    assert report["stopping"]["saved_usd"] == pytest.approx(0.24)
