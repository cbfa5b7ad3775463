from tests.support.audits import add, checker, cut_off, task_calls

MANY = [f"t{n}" for n in range(40)]


def fill(store):
    for arm, cut in (("none", 0), ("once", 1), ("uneven", 3), ("common", 8), ("common-too", 8)):
        add(store, arm, task_calls(tasks=MANY[:cut], **cut_off()) + task_calls(tasks=MANY[cut:]))
    add(store, "one-token", task_calls(usage=(100, 1), **cut_off()))


check = checker("answers-cut", fill)


def test_cut_answers_are_counted_for_each_arm_and_are_serious_when_uneven_or_common(check):
    [finding] = check("none", "uneven").findings
    assert (finding.severity, [cell.arm for cell in finding.cells]) == ("serious", ["uneven"])
    assert finding.evidence == ("none: cut off in 0 of 40 episodes", "uneven: cut off in 3 of 40 episodes")
    assert check("common", "common-too").severities == ["serious"]
    assert check("none", "once").severities == ["warning"]


def test_whole_answers_and_those_of_a_single_token_pass(check):
    assert check("none", "one-token").passed
