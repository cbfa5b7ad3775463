import pytest

from tests.support.audits import add, checker, task_calls

WARM = {"temperature": 1}
MEMORY = {"task": "t1", "prompt": "reflect", "model": "big", "body": {"temperature": 0}}


def fill(store):
    add(store, "none", task_calls(body=WARM))
    add(store, "unset", task_calls())
    add(store, "other-model", task_calls(body=WARM, model="big"))
    add(store, "once-cold", task_calls(body=WARM) + task_calls("!", ["t1"], body={"temperature": 0}))
    add(store, "nulls", task_calls(body={"temperature": 1.0, "top_p": None, "thinking": {"type": None}}))
    add(store, "own-model", [*task_calls(body=WARM), MEMORY | {"purpose": "reflection"}])
    add(store, "declared temperature=0", task_calls(body={"temperature": 0}))
    add(store, "untagged", task_calls(body=WARM, purpose=None) + [MEMORY] * 9)
    add(store, "untagged-unset", task_calls(purpose=None) + [MEMORY] * 9)
    add(store, "imported")
    add(store, "old-name", task_calls(body={"max_tokens": 256}))
    add(store, "new-name", task_calls(body={"max_completion_tokens": 256}))
    add(store, "longer", task_calls(body={"max_completion_tokens": 512}))
    for arm, first in (("varied", 100), ("varied-too", 200)):
        calls = [
            c | {"body": {"seed": first + n, "max_tokens": first + n}} for n, c in enumerate(task_calls())
        ]
        add(store, arm, calls)
    for budget in ("1", "2"):
        add(store, f"a budget={budget}", task_calls(body=WARM))
        add(store, f"b budget={budget}", task_calls())


check = checker("params-differ", fill)


@pytest.mark.parametrize(
    ("arm", "evidence"),
    [
        ("unset", "temperature: 1 in none; not set in unset"),
        ("other-model", 'model: "m" in none; "big" in other-model'),
        ("untagged-unset", "temperature: 1 in none; not set in untagged-unset"),
    ],
)
def test_another_model_or_setting_is_serious(check, arm, evidence):
    [finding] = check("none", arm).findings
    assert (finding.severity, finding.evidence) == ("serious", (evidence,))


def test_a_setting_that_differs_on_a_few_calls_is_a_warning(check):
    verdict = check("none", "once-cold")
    assert verdict.severities == ["warning"]
    assert "1 (80% of calls) and 0 (20% of calls) in once-cold" in verdict.text


def test_a_difference_that_repeats_across_cells_is_told_once(check):
    [finding] = check("a budget=1", "a budget=2", "b budget=1", "b budget=2").findings
    assert finding.evidence == ("temperature: 1 in a; not set in b",)


@pytest.mark.parametrize("arm", ["nulls", "own-model", "declared temperature=0", "untagged"])
def test_nulls_memorys_own_settings_and_declared_factors_are_no_difference(check, arm):
    assert check("none", arm).passed


def test_settings_that_the_runner_chooses_call_by_call_are_no_difference(check):
    assert check("varied", "varied-too").passed


def test_it_cannot_run_without_calls_on_both_sides(check):
    verdict = check("none", "imported")
    assert verdict.not_run == ["no comparison has task calls recorded on both sides"]
    assert not verdict.findings and not verdict.passed
    assert "recorded for imported" in check("none", "nulls", "imported").not_run[0]


def test_one_limit_under_two_names_differs_only_if_its_value_does(check):
    assert check("old-name", "new-name").passed
    assert check("old-name", "longer").severities == ["serious"]
