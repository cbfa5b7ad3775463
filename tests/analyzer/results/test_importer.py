import threading

import pytest
from click.testing import CliRunner

from memtoll.analyzer.cli import main
from memtoll.analyzer.db.connect import connect, sync
from memtoll.analyzer.results.storing.importer import import_outcomes
from memtoll.analyzer.results.storing.shortlist import shortlist
from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.store.records import Outcome
from memtoll.proxy.store.runs import read_runs
from tests.support.tapes import record

FIRST, SECOND = {"a": 1, "b": 0}, {"a": 0, "b": 0}
CALLS = [{"task": "a"}, {"task": "b"}]
COPIES = [call | {"origin": "replay", "source": "x"} for call in CALLS]


def add(store, scores=FIRST, arm="ace", **options):
    return import_outcomes(store, [Outcome(task=t, score=s) for t, s in scores.items()], arm=arm, **options)


def files(store):
    return sorted(store.root.rglob("*"))


def episodes(store):
    with connect(store) as db:
        return db.sql("SELECT arm, task, trial, score, has_calls FROM episodes ORDER BY ALL").fetchall()


def test_outcomes_join_the_cells_one_unscored_run(store):
    record(store, "other", CALLS, arm="ace", factors={"budget": "8k"})
    record(store, "build", CALLS, arm="ace", builds=True)
    record(store, "idle", [], arm="ace")
    record(store, "mine", CALLS, arm="ace")
    assert add(store).run == "mine"


def test_arms_named_by_headers_share_a_run(store):
    record(store, "both", [{"task": "a", "arm": "none"}, {"task": "a", "arm": "ace"}])
    assert [add(store, {"a": 1}, arm).run for arm in ("none", "ace")] == ["both", "both"]


def test_several_unscored_runs_are_named_and_nothing_is_written(store):
    for run in ("r1", "r2"):
        record(store, run, CALLS, arm="ace")
    before = files(store)
    with pytest.raises(InputError, match=r"r1, r2. Say which"):
        add(store)
    assert files(store) == before


def test_the_trial_tells_unscored_runs_apart(store):
    for trial in (1, 2):
        record(store, f"r{trial}", CALLS, arm="ace", trial=trial)
    assert add(store, trial=2).run == "r2"
    assert add(store, trial=3).is_new_run
    assert add(store, trial=1).run == "r1"


def test_a_run_recorded_with_no_arm_takes_the_outcomes_and_says_so(store):
    record(store, "plain", CALLS)
    assert "recorded with no arm" in add(store).notes[0]
    assert episodes(store) == [("ace", "a", 1, 1, True), ("ace", "b", 1, 0, True)]
    assert add(store, arm="none").is_new_run


def test_of_two_runs_with_no_arm_neither_is_guessed(store):
    for run in ("p1", "p2"):
        record(store, run, CALLS)
    alone = add(store)
    assert alone.is_new_run and "p1 (no arm), p2 (no arm)" in alone.notes[0]
    assert f"{alone.run} holds the same outcomes" in add(store, run="p1").notes[-1]


def test_an_unknown_name_makes_that_run(store):
    record(store, "waiting", CALLS, arm="ace")
    assert add(store, run="mine").run == "mine"


@pytest.mark.parametrize(
    ("start", "message"),
    [
        ({"arm": "none"}, "is of the cell none, not ace"),
        ({"arm": "ace", "factors": {"k": "1"}}, "is of the cell ace k=1"),
        ({"factors": {"k": "1"}}, "is of the cell no arm k=1"),
        ({"arm": "ace", "trial": 2}, "recorded as trial 2"),
        ({"arm": "ace", "builds": True}, "builds a memory"),
    ],
)
def test_a_named_run_of_something_else_is_refused(store, start, message):
    record(store, "r", CALLS, **start)
    with pytest.raises(InputError, match=message):
        add(store, run="r", trial=1)


def test_a_lineage_is_one_run_and_its_newest_recording_takes_the_outcomes(store):
    record(store, "r", CALLS[:1], arm="ace")
    record(store, "resumed", [COPIES[0], CALLS[1]], arm="ace", replay_of="r", resumes=True)
    record(store, "replayed", COPIES, arm="ace", replay_of="r")
    assert add(store).run == "resumed"


def test_a_clean_replay_is_scored_again_as_the_same_trial(store):
    record(store, "r", CALLS, arm="ace")
    add(store)
    record(store, "clean", COPIES, arm="ace", replay_of="r")
    record(store, "missed", [COPIES[0], {"origin": "miss"}], arm="ace", replay_of="r")
    assert add(store, SECOND).run == "clean"
    assert "replace no scoring" in add(store, FIRST, run="missed").notes[0]
    assert episodes(store) == [("ace", "a", 1, 0, True), ("ace", "b", 1, 0, True)]


def test_the_results_of_a_replay_with_misses_are_neither_a_scoring_nor_a_trial(store):
    record(store, "r", CALLS, arm="ace")
    add(store)
    record(store, "missed", [COPIES[0], {"origin": "miss"}], arm="ace", replay_of="r")
    assert not add(store).changed
    void = add(store, SECOND)
    assert void.run == "missed" and "replace no scoring" in void.notes[0]
    assert not add(store, SECOND).changed
    assert episodes(store) == [("ace", "a", 1, 1, True), ("ace", "b", 1, 0, True)]
    assert add(store, {"c": 1}).is_new_run and add(store, SECOND, trial=2).is_new_run


def test_an_import_leaves_unread_the_runs_that_the_database_knows_to_be_of_other_cells(store):
    record(store, "other", CALLS, arm="none")
    record(store, "smaller", CALLS, arm="ace", factors={"k": "1"})
    record(store, "mine", [CALLS[0] | {"arm": "ace", "factors": {"k": "2"}}], arm="none")
    record(store, "again", [], arm="none", replay_of="mine")
    record(store, "grows", CALLS, arm="none")
    record(store, "plain", CALLS)
    assert (
        len({run.name for run in shortlist(store, read_runs(store).values(), CellKey("ace", {"k": "2"}))})
        == 6
    )
    sync(store)
    record(store, "grows", CALLS, arm="none")
    assert {run.name for run in shortlist(store, read_runs(store).values(), CellKey("ace", {"k": "2"}))} == {
        "mine",
        "again",
        "grows",
        "plain",
    }
    assert add(store, factors={"k": "2"}).run == "mine"


def test_results_imported_before_their_recording_are_pointed_out(store):
    early = add(store)
    record(store, "r", CALLS, arm="ace")
    assert f"{early.run} holds the same outcomes" in add(store).notes[0]


@pytest.mark.parametrize("rest", [{"b": 0}, FIRST], ids=["another part", "the whole"])
def test_the_rest_of_a_runs_results_join_it(store, rest):
    record(store, "r", CALLS, arm="ace")
    add(store, {"a": 1})
    assert add(store, rest).run == "r"


def test_the_same_content_changes_nothing_unless_it_is_another_trial(store):
    first = add(store)
    second = add(store, SECOND)
    assert "next trial" in second.notes[0]
    before = files(store)
    for options in ({}, {"trial": 1}, {"run": "new"}, {"run": first.run}):
        again = add(store, dict(reversed(FIRST.items())), **options)
        assert (again.run, again.changed) == (first.run, False)
    assert not add(store, SECOND, trial=2).changed
    assert files(store) == before
    assert [add(store, trial=3).changed, add(store, trial=3).changed] == [True, False]
    assert add(store, arm="none").changed and add(store, factors={"k": "1"}).changed
    assert [row[2:4] for row in episodes(store) if row[:2] == ("ace", "a")] == [
        (1, 1),
        (1, 1),
        (2, 0),
        (3, 1),
    ]


def test_the_same_content_goes_to_a_newer_recording_but_not_an_older(store):
    for run in ("r1", "older"):
        record(store, run, CALLS, arm="ace")
    add(store, run="r1")
    assert not add(store).changed
    record(store, "newer", CALLS, arm="ace")
    assert add(store).run == "newer"


def test_a_named_run_can_be_corrected_and_corrected_back(store):
    assert [add(store, scores, run="r").changed for scores in (FIRST, SECOND, FIRST, FIRST)] == [1, 1, 1, 0]


def test_ids_that_match_no_recorded_task_are_pointed_out(store):
    record(store, "r", [{"task": "007"}], arm="ace")
    assert "('7' here, '007' there)" in add(store, {"7": 1}).notes[0]


def test_imports_at_the_same_moment_count_once(store):
    together, results = threading.Barrier(6), []

    def race():
        together.wait()
        results.append(add(store).changed)

    threads = [threading.Thread(target=race) for _ in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(results) == [False] * 5 + [True]


def run_import(store, path, *options):
    return CliRunner().invoke(
        main, ["import", str(path), "--arm", "ace", "--store", str(store.root), *options]
    )


def test_the_command_says_what_it_read_and_knows_a_file_saved_again(store, tmp_path):
    (tmp_path / "r.csv").write_text(
        "id,success,f1,group\n007,1,0.30000000000000004,請求\nb,,0.5,x\n", "utf-8"
    )
    result = run_import(store, tmp_path / "r.csv", "--factor", "budget=16k")
    assert "Imported 2 outcomes for ace budget=16k into the new run" in result.stdout
    assert "1 passed, 0 failed, 1 with no score" in result.stdout
    (tmp_path / "excel.csv").write_text("Pilot\nGroup;ID;F1;Success\nx;b;0,5;\n請求;007;0,3;TRUE\n", "cp932")
    assert "Nothing changed" in run_import(store, tmp_path / "excel.csv", "--factor", "budget=16k").stdout


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("id,score\na,1\nb,?\n", []),
        ("id,score\na,1\n", ["--arm", " "]),
        ("id,score\na,1\n", ["--trial", "0"]),
        ("id,trial,score\na,1,1\na,2,1\n", ["--trial", "1"]),
    ],
)
def test_a_refused_import_makes_no_store(store, tmp_path, content, options):
    (tmp_path / "r.csv").write_text(content)
    result = run_import(store, tmp_path / "r.csv", *options)
    assert (result.exit_code, result.stdout, store.root.exists()) == (2, "", False)


def test_outcomes_that_take_the_place_of_a_trial_say_so(store):
    add(store, {"a": 1})
    assert add(store, {"a": 0}, trial=2).notes == ()
    assert "already has a trial 1" in add(store, {"a": 0.5}, trial=1).notes[0]
