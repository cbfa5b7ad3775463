import pytest

from tests.support.audits import MARKERS, add, checker, task_calls

REFLECT = {"task": "t1", "prompt": "reflect"}
RECALLED = " <memory>a lesson</memory>"


def fill(store):
    add(store, "none", task_calls() + task_calls(" next"))
    add(store, "same", task_calls() + task_calls(" next") + task_calls(tasks=["only-here"]))
    add(store, "same-untasked", task_calls(task=None, purpose=None))
    sampled = task_calls() + task_calls(" otherwise")
    add(store, "empty", [*sampled, REFLECT | {"purpose": "reflection"}], rules=MARKERS)
    add(store, "unmarked", task_calls(" Recall: a lesson"), rules=MARKERS)
    add(store, "untagged", [*task_calls(purpose=None), *task_calls(" next", purpose=None), REFLECT])
    add(store, "injects", task_calls() + task_calls(RECALLED, ["t4"]), rules=MARKERS)
    add(store, "no-rules", task_calls(RECALLED))
    add(store, "compresses", [*sampled, REFLECT | {"purpose": "compression"}], rules=MARKERS)
    add(store, "window", task_calls() + task_calls(" short", usage=(20, 1)), rules=MARKERS)
    add(store, "unknowable", sampled)
    add(store, "imported")


check = checker("memory-inert", fill)


def test_arms_that_send_the_baselines_requests_are_found_with_no_rules(check):
    [finding] = check("none", "same", "same-untasked").findings
    assert finding.severity == "serious"
    assert "same and same-untasked are exactly the baseline's" in finding.message
    assert finding.evidence[0] == "same: 8 of 8 distinct prompts also sent by the baseline"


@pytest.mark.parametrize("baseline", ["none", "imported"])
def test_an_arm_that_injects_nothing_is_found_although_its_requests_differ(check, baseline):
    verdict = check(baseline, "empty")
    assert verdict.severities == ["serious"]
    assert "0 tokens injected in 8 task calls" in verdict.text
    assert "1 memory call made all the same" in verdict.text


@pytest.mark.parametrize(("arm", "advice"), [("unmarked", "[[injected]]"), ("untagged", "memtoll tags")])
def test_what_may_be_a_missing_rule_is_only_a_warning(check, arm, advice):
    [finding] = check("none", arm).findings
    assert finding.severity == "warning"
    assert advice in finding.advice


@pytest.mark.parametrize("arm", ["injects", "no-rules", "compresses", "window"])
def test_memory_that_adds_to_prompts_or_shortens_them_is_live(check, arm):
    assert check("none", arm).passed


def test_it_cannot_tell_sampling_from_memory_without_a_rule(check):
    assert check("none", "unknowable").not_run == [
        "no [[injected]] rule says how to find memory in unknowable"
    ]


def test_it_cannot_run_without_the_arms_calls(check):
    assert check("none", "imported").not_run == ["no arm with a baseline has task calls recorded"]
    assert check("none", "injects", "imported").not_run == ["no task calls were recorded for imported"]
