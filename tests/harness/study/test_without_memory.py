"""A study whose baseline is the arm with memory, less that memory."""

import pytest

from memtoll.analyzer.db.connect import connect
from memtoll.harness.study.plan.load import load_study
from tests.support.studies import CALL_USD, COMMAND, Folder, answer, prompt_of
from tests.support.upstream import Upstream

NO_OFF_SWITCH = [word.replace("{arm}", "notes") for word in COMMAND]
ARMS = {"none": {"without_memory": True}, "notes": {}}


def study(tmp_path, upstream, marker, arms=ARMS):
    folder = Folder(tmp_path, upstream, runner={"command": NO_OFF_SWITCH, "rules": "rules.toml"}, arms=arms)
    (tmp_path / "rules.toml").write_text(f'[[injected]]\nstart = "{marker}"')
    return folder


def test_the_baseline_costs_its_task_calls_and_memorys_own_are_spent_beside_it(tmp_path):
    with Upstream(answer) as upstream:
        folder = study(tmp_path, upstream, " with a note")
        folder.run()
    assert [prompt_of(each) for each in upstream.requests].count("solve t1") == 1
    report = folder.figures()
    assert [(cell["passed"], round(cell["cost_usd"] / CALL_USD)) for cell in report["cells"]] == [
        (1, 6),
        (3, 9),
    ]
    spending = report["spending"]
    assert (spending["unused_memory_calls"], spending["unplanned_calls"]) == (3, 0)
    assert spending["arms_usd"] + spending["unused_memory_usd"] == pytest.approx(spending["spent_usd"])
    assert spending["spent_usd"] == pytest.approx(len(upstream.requests) * CALL_USD)
    assert "baseline-memory" in report["checks_passed"]
    with connect(folder.store) as db:
        removed = db.sql(
            "SELECT DISTINCT text FROM calls JOIN messages ON message_id = removed_id"
        ).fetchall()
    assert removed == [(" with a note for None",)]


def test_it_is_serious_if_nothing_was_removed(tmp_path):
    with Upstream(answer) as upstream:
        folder = study(tmp_path, upstream, "never there")
        folder.run()
    (finding,) = [each for each in folder.figures()["findings"] if each["code"] == "baseline-memory"]
    assert (finding["severity"], list(finding["evidence"])) == ("serious", ["none: 6 calls sent unchanged"])


def test_only_an_arm_that_sets_it_gets_another_hash(tmp_path):
    def hashes(**none):
        folder = study(tmp_path, None, "note", {"none": none, "notes": {}})
        return [cell.identities["test"] for cell in load_study(folder.file).snapshot.cells]

    unset, off, on = hashes(), hashes(without_memory=False), hashes(without_memory=True)
    assert unset == off and on[0] != unset[0] and on[1] == unset[1]
