from tests.support.audits import MARKERS, add, checker, task_calls

RECALLED = "<memory>" + "The key is under the mat. " * 5 + "</memory>"


def fill(store):
    for arm in ("none", "baseline", "full-context", "mem"):
        add(store, arm, task_calls(RECALLED), rules=MARKERS)
    add(store, "no-memory", task_calls(), rules=MARKERS)
    add(store, "off", task_calls("<memory></memory>"), rules=MARKERS)


check = checker("baseline-memory", fill)


def test_memory_in_a_baseline_that_should_have_none_is_serious(check):
    [finding] = check("none", "mem").findings
    assert (finding.severity, finding.evidence) == ("serious", ("none: 4 of 4 task calls",))
    assert check("baseline", "mem", baseline_assumed=True).severities == ["serious"]
    assert "serious" not in check("off", "mem").severities


def test_a_clean_baseline_or_one_that_is_meant_to_have_memory_passes(check):
    for baseline in ("no-memory", "full-context", "baseline"):
        assert check(baseline, "mem").passed
