import pytest

from memtoll.proxy.store.records import Outcome
from tests.support.audits import TASKS, add, checker, cut_off, failure, task_calls
from tests.support.tapes import record


def reflections(**fields):
    return task_calls(" reflect", **({"purpose": "reflection"} | fields))


def fill(store):
    add(store, "none", task_calls())
    add(store, "broken", task_calls() + reflections(**failure()) * 3)
    add(store, "untasked", task_calls(task=None) + reflections(task=None, **failure(400)))
    add(store, "taught", task_calls() + reflections(task="teach", **failure()))
    add(store, "capped", task_calls() + reflections(origin="refused", **failure(400)))
    many = [{"task": "t1", "purpose": "curation", "prompt": str(n)} for n in range(40)]
    add(store, "rarely", task_calls() + many + reflections(**failure())[:1])
    add(store, "untagged", task_calls(purpose=None) + reflections(purpose=None, **failure()))
    add(store, "retried", task_calls() + reflections(**failure(429)) + reflections())
    errors = [Outcome(task=task, score=0, error="memory is down") for task in TASKS]
    add(store, "owned-up", task_calls() + reflections(**failure()), errors)
    add(store, "task-failed", task_calls(**failure()) + reflections())
    add(store, "cut", task_calls() + reflections(**cut_off()))
    add(store, "task-cut", task_calls(**cut_off()) + reflections())
    add(store, "memory-only", reflections(**failure()))
    add(store, "unscored", task_calls() + reflections(**failure()), {})
    record(
        store,
        "build",
        reflections(task=None) + reflections(prompt="x", **failure()),
        arm="built",
        builds=True,
    )
    add(store, "built", task_calls(), uses=("build",))


check = checker("memory-errors", fill)


@pytest.mark.parametrize(
    ("arm", "evidence"),
    [
        ("broken", "broken: 4 of 4 requests failed (reflection; HTTP 500), in 4 scored tasks"),
        ("untasked", "untasked: 4 of 4 requests failed (reflection; HTTP 400)"),
        ("taught", "taught: 4 of 4 requests failed (reflection; HTTP 500)"),
        ("capped", "capped: 4 of 4 requests failed (reflection; HTTP 400), in 4 scored tasks"),
        ("built", "built: 1 of 5 requests failed while its memory was built"),
    ],
)
def test_failed_memory_calls_behind_normal_scores_are_serious(check, arm, evidence):
    [finding] = check("none", arm).findings
    assert (finding.severity, finding.evidence) == ("serious", (evidence,))


@pytest.mark.parametrize("arm", ["rarely", "untagged"])
def test_a_rare_failure_or_one_that_may_not_be_memorys_is_a_warning(check, arm):
    assert check("none", arm).severities == ["warning"]


@pytest.mark.parametrize("arm", ["retried", "owned-up", "task-failed"])
def test_a_retry_that_worked_an_errored_task_and_a_failed_task_call_are_not_hidden_failures(check, arm):
    assert check("none", arm).passed


def test_it_needs_no_task_calls(check):
    assert check("memory-only").severities == ["serious"]


def test_it_cannot_run_before_tasks_are_scored(check):
    assert check("unscored").not_run == ["no outcomes were recorded"]


def test_memorys_own_output_that_was_cut_off_is_a_failure(check):
    verdict = check("none", "cut")
    assert verdict.severities == ["serious"] and "cut off at the token limit" in verdict.text
    assert check("none", "task-cut").passed
