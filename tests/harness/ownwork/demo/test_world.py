from collections import Counter

import pytest

from memtoll.harness.ownwork.demo.world import LANGUAGES, generate
from memtoll.proxy.common.words import mentions


@pytest.mark.parametrize("language", LANGUAGES)
def test_the_world_has_its_sizes_groups_and_traps(language):
    world = generate(language)
    assert (len(world.history), len(world.dev), len(world.test)) == (20, 8, 22)
    groups = {"needs-memory": 6, "updated": 5, "looks-similar": 5, "needs-no-memory": 6}
    assert Counter(task["group"] for task in world.test) == groups
    traps = {"none", "superseded", "one-off", "look-alike", "override", "reissue", "unknown-client"}
    assert {task["trap"] for task in world.test} == traps


@pytest.mark.parametrize("language", LANGUAGES)
def test_under_any_seed_each_answer_stands_in_its_evidence_or_its_request(language):
    for seed in range(30):
        world = generate(language, seed=seed)
        texts = {record["id"]: record["text"] for record in world.history}
        assert len({task["prompt"] for task in world.dev + world.test}) == 30
        for task in world.dev + world.test:
            for field, value in task["expected"].items():
                assert value not in task.get("stale", {}).get(field, [])
                assert (value is None) == (task["trap"] == "unknown-client")
                sources = [texts[name] for name in task.get("evidence", {}).get(field, [])] or [
                    task["prompt"]
                ]
                assert (
                    value is None
                    or field == "po_required"
                    or all(mentions(text, str(value)) for text in sources)
                )


def test_a_reissue_expects_the_terms_that_are_stale_today():
    tasks = {task["id"]: task for task in generate().test}
    assert [tasks["test-16"]["expected"]["payment_days"]] == tasks["test-07"]["stale"]["payment_days"]


def test_a_seed_fixes_the_world_and_size_adds_only_other_clients():
    small, large = generate(), generate(size=300)
    assert small == generate() != generate(seed=2)
    assert len(large.history) == 300 and large.test == small.test
    assert [record for record in large.history if record["id"].startswith("r")] == small.history
    clients = {task["cues"]["recipient"][0] for task in small.test if "recipient" in task.get("cues", {})}
    added = " ".join(record["text"] for record in large.history if record["id"].startswith("x"))
    assert len(clients) == 6 and not any(client in added for client in clients)
