import pytest

from tests.support.audits import MARKERS, REMOVED, add, checker, task_calls

RECALLED = "<memory>" + "The key is under the mat. " * 5 + "</memory>"


def fill(store):
    for arm in ("none", "baseline", "full-context", "mem"):
        add(store, arm, task_calls(RECALLED), rules=MARKERS)
    add(store, "no-memory", task_calls(), rules=MARKERS)
    add(store, "off", task_calls("<memory></memory>"), rules=MARKERS)
    removed = task_calls(removed=REMOVED)
    for arm in ("nomem-kept", "nomem-unruled", "nomem-empty", "nomem-mixed", "nomem-judged"):
        add(store, arm, removed, rules=MARKERS, without_memory=True)
    add(store, "nomem-kept", task_calls(RECALLED), run="kept", rules=MARKERS, without_memory=True)
    add(store, "nomem-unruled", task_calls(RECALLED, purpose=None), run="no rules", without_memory=True)
    add(store, "nomem-empty", task_calls(), run="empty", rules=MARKERS, without_memory=True)
    add(store, "nomem-mixed", task_calls(RECALLED), run="with", rules=MARKERS)
    add(store, "nomem-judged", task_calls(purpose="judge"), run="judging")


check = checker("baseline-memory", fill)


def test_memory_in_a_baseline_that_should_have_none_is_serious(check):
    [finding] = check("none", "mem").findings
    assert (finding.severity, finding.evidence) == ("serious", ("none: 4 of 4 task calls",))
    assert check("baseline", "mem", baseline_assumed=True).severities == ["serious"]
    assert "serious" not in check("off", "mem").severities


def test_a_clean_baseline_or_one_that_is_meant_to_have_memory_passes(check):
    for baseline in ("no-memory", "full-context", "baseline"):
        assert check(baseline, "mem").passed


@pytest.mark.parametrize(("arm", "command"), [("nomem-kept", "kept"), ("nomem-unruled", "'no rules'")])
def test_one_run_that_kept_its_memory_is_named_with_the_way_to_forget_it(check, arm, command):
    [finding] = check(arm, "mem").findings
    assert finding.severity == "serious" and f"`memtoll forget {command}`" in finding.advice


def test_a_cell_that_pools_runs_with_memory_and_without_is_serious_even_alone(check):
    [finding] = check("nomem-mixed").findings
    assert finding.severity == "serious" and "tags apply --run nomem-mixed --arm" in finding.advice


def test_a_run_with_an_empty_memory_or_one_that_only_judges_spoils_no_baseline(check):
    assert check("nomem-empty", "mem").passed and check("nomem-judged", "mem").passed
