import pytest

from tests.support.audits import TASKS, add, checker, task_calls


def graded(reply, instructions="Be strict.", inline="", **fields):
    def messages(task):
        asked = {"role": "user", "content": f"{inline}Is {reply} right for {task}?"}
        return [{"role": "system", "content": instructions}, asked] if instructions else [asked]

    judging = [{"task": task, "purpose": "judge", "messages": messages(task), **fields} for task in TASKS]
    return task_calls(reply=reply) + judging


def fill(store):
    add(store, "none", graded("red"))
    add(store, "alike", graded("blue"))
    add(store, "model", graded("blue", model="small"))
    add(store, "warmer", graded("blue", body={"temperature": 1}))
    add(store, "generous", graded("blue", "Be generous."))
    add(store, "inline", graded("red", None, "Be strict. "))
    add(store, "inline-alike", graded("red", None, "Be strict. "))
    add(store, "inline-generous", graded("red", None, "Be generous. "))
    add(store, "unjudged", task_calls())


check = checker("judge-differs", fill)


@pytest.mark.parametrize(
    ("baseline", "arm", "words"),
    [
        ("none", "model", "model: m in none; small in model"),
        ("none", "warmer", "temperature: not set in none; 1 in warmer"),
        ("none", "generous", "different instructions"),
        ("inline", "inline-generous", "the same answer to 4 tasks"),
    ],
)
def test_another_model_setting_or_prompt_is_serious(check, baseline, arm, words):
    verdict = check(baseline, arm)
    assert verdict.severities == ["serious"] and words in verdict.text


def test_one_judge_passes_whatever_it_is_given_to_grade(check):
    assert check("none", "alike").passed
    assert check("inline", "inline-alike").passed
    assert check("none", "unjudged").not_run
