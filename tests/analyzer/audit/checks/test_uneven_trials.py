from tests.support.audits import add, checker, task_calls
from tests.support.reports import passes

FIRST = passes("1" * 10 + "0" * 10, 1)


def fill(store):
    add(store, "even", (), FIRST + passes("10" * 10, 2))
    add(store, "ragged", (), FIRST + passes("1." * 10, 2))
    add(store, "retried", (), FIRST + passes("." * 10 + "10" * 5, 2))
    add(store, "replaced", (), FIRST)
    add(store, "replaced", (), passes("." * 10 + "10" * 5, 1), run="again")
    add(store, "piloted", task_calls(), passes("0" * 5, 1), run="pilot", labels={"study": "s"})
    add(store, "piloted", task_calls(), passes("0" * 5 + "1" * 15, 1), labels={"study": "s"})


check = checker("uneven-trials", fill)


def test_running_only_the_failures_again_is_serious_even_if_their_scores_are_replaced(check):
    for arm in ("retried", "replaced"):
        verdict = check("even", arm)
        assert verdict.severities == ["serious"]
        assert f"{arm}: the 10 tasks tried most often first scored 0 on average" in verdict.text


def test_trials_that_are_equal_or_do_not_follow_the_score_pass(check):
    assert check("even", "ragged").passed


def test_a_pilot_that_the_full_run_replaced_is_no_retry(check):
    assert check("even", "piloted").passed
