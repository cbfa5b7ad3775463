import shutil

import pytest
from click.testing import CliRunner

from memtoll.analyzer.cli import main
from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.db.maintenance.merge import merge
from memtoll.proxy.store import Store
from memtoll.proxy.store.runs import read_runs
from tests.support.tapes import record, score

CALLS = [{"task": "a"}, {"task": "b"}]
RIGHT, WRONG = "task,success\na,1\nb,0\n", "task,success\na,0\nx,1\ny,1\n"


@pytest.fixture
def command(store):
    def run(*arguments, status=0):
        result = CliRunner().invoke(main, [*arguments, "--store", str(store.root)], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run


@pytest.fixture
def add(command, tmp_path):
    def run(text, arm, *flags):
        (path := tmp_path / "results.csv").write_text(text)
        return command("import", str(path), "--arm", arm, *flags)

    return run


def outcomes(store):
    scorings = (scoring for run in read_runs(store).values() for scoring in run.contents.scorings)
    return [(each.arm, o.task, o.trial, o.score) for each in scorings for o in each.outcomes]


def test_undoing_an_import_keeps_the_calls_and_frees_them_for_the_right_arm(store, add, command):
    record(store, "paid", CALLS)
    assert "memtoll forget paid --last-import" in add(RIGHT, "noets")
    with connect(store) as db:
        assert db.sql("SELECT DISTINCT arm FROM calls").fetchall() == [("noets",)]
    command("forget", "paid", "--last-import", "--yes")
    add(RIGHT, "notes")
    with connect(store) as db:
        assert db.sql("SELECT arm, count(*) FROM calls GROUP BY arm").fetchall() == [("notes", 2)]


def test_undoing_asks_first_and_goes_back_one_import_at_a_time(store, add, command):
    add(RIGHT, "notes", "--run", "r")
    first = outcomes(store)
    add(WRONG, "notes", "--run", "r")
    assert "Nothing was removed" in command("forget", "r", "--last-import", status=1)
    assert len(outcomes(store)) == 5
    command("forget", "r", "--last-import", "--yes")
    assert outcomes(store) == first
    command("forget", "r", "--last-import", "--yes")
    assert read_runs(store) == {}


def test_what_was_not_imported_cannot_be_undone(store, command):
    record(store, "study", CALLS, arm="notes")
    score(store, "study", "notes", {"a": 1})
    assert "nothing to undo" in command("forget", "study", "--last-import", "--yes", status=2)


def test_the_same_file_for_the_right_arm_takes_the_place_of_a_mistyped_one(store, add):
    record(store, "paid", CALLS)
    add(RIGHT, "noets")
    assert "take the place of 2 outcomes of noets" in add(RIGHT, "notes", "--run", "paid")
    assert outcomes(store) == [("notes", "a", None, 1), ("notes", "b", None, 0)]


def test_a_wrong_file_is_pointed_out_and_does_not_outlive_the_right_one(store, add):
    record(store, "paid", CALLS, arm="notes")
    assert "recorded only 1 of these 3 tasks" in add(WRONG, "notes")
    add(RIGHT, "notes", "--run", "paid")
    assert outcomes(store) == [("notes", "a", None, 1), ("notes", "b", None, 0)]


@pytest.mark.parametrize(("arm", "warns"), [("noets-1", True), ("notes-2", False), ("none", False)])
def test_an_arm_that_is_nearly_another_is_pointed_out(add, arm, warns):
    add(RIGHT, "notes-1")
    assert ("is like 'notes-1'" in add(RIGHT, arm)) == warns


@pytest.mark.parametrize("labels", [["0", "1", "2"], ["1", "0", "2"], ["first", "second", "third"]])
def test_trials_in_separate_files_stay_separate_trials(store, add, labels):
    for label in [*labels, labels[1]]:
        add(f"task,trial,success\na,{label},1\n", "notes")
    assert sorted(trial for _, _, trial, _ in outcomes(store)) == [1, 2, 3]


def test_an_undone_import_stays_undone_whichever_way_stores_are_merged(store, add, command, tmp_path):
    record(store, "paid", CALLS, arm="notes")
    add(WRONG, "notes")
    backup = Store.at(shutil.copytree(store.root, tmp_path / "backup"))
    command("forget", "paid", "--last-import", "--yes")
    merge(store, [backup])
    merge(backup, [store])
    for each in (store, backup):
        assert (outcomes(each), read_runs(each)["paid"].contents.calls) == ([], 2)
        assert len(list(each.tape.iterdir())) == 1
