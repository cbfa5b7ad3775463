"""The rules by which calls and outcomes become trials, episodes and costs."""

import pytest
from msgspec.structs import replace

from memtoll.analyzer.db.connect import connect
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.store.records import Outcome, RunStart, TokenColumns
from memtoll.proxy.store.writer import Tape
from tests.support.tapes import chat_call, record, score

A_DOLLAR_A_CALL = Prices.from_options("10000,0", None)  # a call has 100 input tokens


@pytest.fixture
def ask(store):
    def query(text, **options):
        with connect(store, prices=A_DOLLAR_A_CALL, **options) as db:
            return db.sql(text).fetchall()

    return query


def copy_of(call, origin="replay"):
    return {"task": call.task, "origin": origin, "source": call.source or call.id}


def test_running_a_task_again_is_its_next_trial(store, ask):
    record(store, "first", [{"task": "t"}, {"task": "u"}], arm="a")
    record(store, "third", [{"task": "t"}], arm="a", trial=3)
    record(store, "next", [{"task": "t"}, {"task": "u"}, {"task": "v"}], arm="a")
    record(store, "other cell", [{"task": "t"}], arm="a", factors={"k": "1"})
    score(store, "next", "a", {"t": 1, "u": 0})
    score(store, "imported", "a", {"t": 0})
    assert ask(
        "SELECT root, task, trial, score, has_calls FROM episodes ORDER BY factors DESC, task, trial"
    ) == [
        ("first", "t", 1, None, True),
        ("third", "t", 3, None, True),
        ("next", "t", 4, 1, True),
        ("imported", "t", 5, 0, False),
        ("first", "u", 1, None, True),
        ("next", "u", 2, 0, True),
        ("next", "v", 1, None, True),
        ("other cell", "t", 1, None, True),
    ]


def test_calls_and_outcomes_of_a_run_share_the_trial_that_either_names(store, ask):
    record(store, "r", [{"task": "t", "trial": 2}, {"task": "u"}], arm="a")
    score(store, "r", "a", [Outcome(task="t", score=1), Outcome(task="u", trial=3, score=0)])
    assert ask("SELECT task, trial, score, has_calls FROM episodes ORDER BY 1") == [
        ("t", 2, 1, True),
        ("u", 3, 0, True),
    ]


def test_calls_that_cover_several_scored_trials_are_spread_over_them(store, ask):
    record(store, "r", [{"task": "t"}] * 6, arm="a")
    score(store, "r", "a", [Outcome(task="t", trial=trial, score=1) for trial in (1, 2, 3)])
    assert ask("SELECT episodes, cost_usd, (SELECT max(trial) FROM calls) FROM task_costs") == [(3, 6, None)]


def test_calls_with_no_arm_join_the_cell_that_their_run_was_scored_as(store, ask):
    record(store, "scored", [{"task": "t"}])
    record(store, "unscored", [{"task": "t"}])
    score(store, "scored", "ace", {"t": 1}, factors={"budget": "16k"})
    assert ask("SELECT arm, factors, mean_score, cost_usd FROM cells ORDER BY 1") == [
        ("ace", '{"budget":"16k"}', 1, 1),
        ("unnamed", "{}", None, 1),
    ]


def test_a_replay_is_the_same_trial_scored_again_and_costs_nothing(store, ask):
    calls = record(store, "r", [{"task": "t"}, {"task": "u"}], arm="a")
    score(store, "r", "a", {"t": 0, "u": 1})
    record(store, "again", map(copy_of, calls), arm="a", replay_of="r")
    score(store, "again", "a", {"t": 1, "u": 1})
    assert ask("SELECT episodes, mean_score, input_tokens, cost_usd FROM cells") == [(2, 1, 200, 2)]
    assert ask("SELECT DISTINCT trial, cost_usd, spent_usd FROM calls WHERE replayed") == [(1, 0, 0)]
    assert ask("SELECT run, task, old_score, new_score FROM score_changes") == [("again", "t", 0, 1)]
    assert ask("SELECT count(*) FROM outcomes") == [(4,)]


def test_a_replay_with_a_miss_replaces_no_scoring(store, ask):
    record(store, "r", [{"task": "t"}], arm="a")
    score(store, "r", "a", {"t": 1})
    record(
        store,
        "again",
        [{"task": "t", "origin": "miss", "status": 404, "usage": None}],
        arm="a",
        replay_of="r",
    )
    score(store, "again", "a", {"t": 0})
    assert ask("SELECT episodes, mean_score, calls, (SELECT count(*) FROM score_changes) FROM cells") == [
        (1, 1, 1, 0)
    ]


def test_a_resume_counts_what_it_reused_and_abandons_what_it_did_not(store, ask):
    kept, _dropped, _untouched, prefix, _rest = record(
        store, "r", [{"task": task} for task in "ttuvv"], arm="a"
    )
    resumed = [copy_of(kept), {"task": "t"}, copy_of(prefix), {"task": "u", "purpose": "judge"}]
    record(store, "resume", resumed, arm="a", replay_of="r", resumes=True)
    assert ask("SELECT task, episodes, cost_usd FROM task_costs ORDER BY 1") == [
        ("t", 1, 2),
        ("u", 1, 1),
        ("v", 1, 2),
    ]
    assert ask("SELECT sum(spent_usd), count(*) FILTER (abandoned) FROM calls") == [(7, 1)]


def test_naming_a_trial_again_supersedes_the_earlier_attempt_once_it_is_scored(store, ask):
    record(store, "old", [{"task": "t"}] * 2, arm="a", trial=1)
    score(store, "old", "a", {"t": 0}, trial=1)
    record(store, "new", [{"task": "t"}] * 3, arm="a", trial=1)
    assert ask("SELECT episodes, mean_score, cost_usd FROM cells") == [(1, 0, 2)]
    score(store, "new", "a", {"t": 1}, trial=1)
    assert ask("SELECT episodes, mean_score, cost_usd FROM cells") == [(1, 1, 3)]
    assert ask("SELECT mean_score, cost_usd FROM cells", runs=["old"]) == [(0, 2)]


def test_two_proxies_side_by_side_record_one_attempt(store, ask):
    calls = [chat_call(run, arm="a", task="t", trial=1) for run in ("chat", "embeddings", "chat")]
    with Tape(store, RunStart(run="chat")) as tape:
        for second, call in enumerate(calls):
            tape.append(replace(call, at=1e9 + second))
    assert ask("SELECT episodes, cost_usd FROM cells") == [(1, 3)]


def test_a_coupled_copy_costs_its_arm_in_full_and_spends_nothing(store, ask):
    (call,) = record(store, "r", [{"task": "t"}], arm="a")
    record(store, "s", [copy_of(call, "coupled")], arm="b")
    assert ask("SELECT arm, cost_usd, spent_usd, replayed FROM calls ORDER BY 1") == [
        ("a", 1, 1, False),
        ("b", 1, 0, False),
    ]


def test_judges_probes_and_builds_are_outside_a_cells_cost(store, ask):
    record(store, "build", [{"purpose": "extraction"}] * 4, arm="a", builds=True)
    calls = [{"task": "t"}, {"purpose": "reflection"}, {"task": "t", "purpose": "judge"}]
    probe = {"method": "GET", "path": "/v1/models", "request": b"", "response": b"{}"}
    for budget in "12":
        record(store, budget, [*calls, probe], arm="a", factors={"budget": budget}, uses=("build",))
    assert ask("SELECT calls, cost_usd, memory_cost_usd FROM cells") == [(2, 2, 1)] * 2
    assert ask("SELECT build_run, cost_usd FROM build_costs", runs=["1"]) == [("build", 4)]


def test_a_memory_is_charged_until_all_the_work_done_with_it_is_replaced(store, ask):
    for arm, redone in (("rebuilt", "tu"), ("half", "t")):
        for build, tasks in (("old", "tu"), ("new", redone)):
            record(store, f"{arm}-{build}", [{"purpose": "extraction"}], arm=arm, builds=True)
            run, calls = f"{arm}-on-{build}", [{"task": task} for task in tasks]
            record(store, run, calls, arm=arm, trial=1, uses=(f"{arm}-{build}",))
            score(store, run, arm, dict.fromkeys(tasks, 1))
    charged = ask("SELECT build_run FROM build_costs ORDER BY 1")
    assert charged == [("half-new",), ("half-old",), ("rebuilt-new",)]


def test_a_trial_run_again_replaces_its_calls_with_no_task_too(store, ask):
    for arm, redone in (("again", "tu"), ("half", "t")):
        for run, tasks in ((f"{arm}-1", "tu"), (f"{arm}-2", redone)):
            record(store, run, [{"prompt": task} for task in tasks], arm=arm, trial=1)
            score(store, run, arm, dict.fromkeys(tasks, 1), trial=1)
    record(store, "answered", [{}, {}], arm="regraded", trial=1)
    score(store, "answered", "regraded", {"t": 0, "u": 0}, trial=1)
    score(store, "graded", "regraded", {"t": 1, "u": 1}, trial=1)
    assert ask("SELECT arm, cost_usd FROM cells ORDER BY 1") == [("again", 2), ("half", 3), ("regraded", 2)]


def test_a_runners_columns_count_only_where_no_calls_were_recorded(store, ask):
    columns = TokenColumns(task_input=700, task_output=7, memory_input=200, memory_output=2, embedding=100)
    outcomes = [Outcome(task="t", score=1, tokens=columns)]
    record(store, "tagged", [{"task": "t"}], arm="tagged")
    record(store, "untasked", [{}], arm="untasked")
    for arm in ("tagged", "untasked", "imported"):
        score(store, arm, arm, outcomes)
    assert ask("SELECT arm, input_tokens, memory_input_tokens, cost_usd FROM cells ORDER BY 1") == [
        ("imported", 1000, 300, 10),
        ("tagged", 100, 0, 1),
        ("untasked", 100, 0, 1),
    ]
    assert ask("SELECT arm FROM task_costs ORDER BY 1") == [("imported",), ("tagged",)]


def test_an_unscored_attempt_is_in_the_totals_but_not_in_a_tasks_mean(store, ask):
    record(store, "crashed", [{"task": "t"}], arm="a")
    record(store, "whole", [{"task": "t"}] * 4, arm="a")
    score(store, "whole", "a", {"t": 1})
    assert ask("SELECT episodes, cost_usd, (SELECT cost_usd FROM cells) FROM task_costs") == [(1, 4, 5)]


def test_unknown_is_never_zero(store):
    record(store, "r", [{"task": "t", "model": "a-model-with-no-price"}], arm="a")
    score(store, "s", "b", {"t": None})
    with connect(store) as db:
        assert db.sql("SELECT arm, mean_score, cost_usd, cost_unknown FROM cells ORDER BY 1").fetchall() == [
            ("a", None, None, True),
            ("b", None, None, None),
        ]
