"""Release 1 hashed presets' text and missed helper modules. Its studies outlive that, and later presets."""

import shutil

import pytest

from memtoll.harness.study.plan.load import load_study
from memtoll.proxy.store import Store
from tests.released.test_studies import FIXTURES, assert_reports_what_the_release_did, calls, study
from tests.released.test_studies import (
    test_a_study_killed_before_it_kept_any_outcome_resumes_from_the_tape_alone as resumes_from_the_tape,
)
from tests.support.proxying import run_starts
from tests.support.studies import append, change_presets, study_cli


@pytest.fixture
def presets(tmp_path, monkeypatch):
    change_presets(monkeypatch)
    return shutil.copytree(FIXTURES / "preset-study-1", tmp_path / "study")


@pytest.fixture
def own_code(tmp_path):
    return shutil.copytree(FIXTURES / "own-work-study-1", tmp_path / "study")


def left(folder):
    return study("run", folder, "--dry-run").stdout.partition("To run: ")[2].split()[0]


def refusal(folder):
    return study_cli("lock", folder, "--store", folder / "store", status=2).stderr


def test_a_locked_study_outlives_new_presets_and_a_comment_in_its_rules(presets):
    append(presets / "rules.toml", "# a comment")
    segments = Store(presets / "store").segments()
    study("run", presets)
    assert Store(presets / "store").segments() == segments
    assert_reports_what_the_release_did(presets)


def test_a_killed_study_resumes_under_the_presets_that_it_began_with(presets):
    store = Store(presets / "store")
    recorded = {start.rules for start in run_starts(store)}
    resumes_from_the_tape(presets)
    assert {start.rules for start in run_starts(store)} == recorded


@pytest.mark.parametrize("loaded_before", [False, True])
def test_a_released_lock_still_sees_a_new_rule_of_the_users(presets, loaded_before):
    if loaded_before:
        assert left(presets) == "0"
    append(presets / "rules.toml", '[[volatile]]\nregex = "x"')
    assert "the rules of the arm notes changed" in refusal(presets)


def test_a_lock_with_no_run_yet_outlives_new_presets(presets):
    shutil.rmtree(presets / "store")
    assert "already holds this plan" in study("lock", presets).stdout


def test_a_deviation_moves_the_aliases_into_the_lock(presets):
    append(presets / "study.toml", "# a comment")
    study("lock", presets, "--reason", "a comment")
    shutil.rmtree(presets / "study-output")
    assert left(presets) == "0"


def test_an_unlocked_study_keeps_its_episodes_until_it_names_another_preset(presets):
    (presets / "study.lock").unlink()
    assert left(presets) == "0"
    file = presets / "study.toml"
    file.write_text(file.read_text().replace('"evomembench", ', '"bfcl", '))
    shutil.rmtree(presets / "study-output")
    assert left(presets) == "7"


def test_an_unlocked_study_keeps_its_episodes_until_a_helper_is_edited(own_code):
    (own_code / "study.lock").unlink()
    assert left(own_code) == "0"
    append(own_code / "helper.py", "LIMIT = 1")
    assert int(left(own_code)) == len(load_study(own_code).tasks("test"))


def test_a_released_lock_sees_a_helper_from_the_first_time_that_it_is_loaded(own_code):
    assert "without the modules that it imports" in study("lock", own_code).stderr
    paid, before = calls(own_code, "upstream"), (own_code / "helper.py").read_text()
    (own_code / "helper.py").write_text("def pick(passages):\n    return []\n")
    assert "no longer count for mine" in refusal(own_code)
    (own_code / "helper.py").write_text(before)
    study("run", own_code)
    assert calls(own_code, "upstream") == paid
