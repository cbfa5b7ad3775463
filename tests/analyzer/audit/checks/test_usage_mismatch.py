import json

import pytest

from memtoll.proxy.store.records import Outcome, TokenColumns
from tests.support.audits import TASKS, add, checker, failure, task_calls

REFLECTIONS = task_calls(" reflect", purpose="reflection", usage=(50, 5))
EMBEDDINGS = task_calls(
    purpose="retrieval",
    path="/v1/embeddings",
    request=json.dumps({"model": "e", "input": "x"}).encode(),
    response=json.dumps({"data": [], "usage": {"prompt_tokens": 30, "total_tokens": 30}}).encode(),
)


def counted(task_input=100, task_output=10, **memory):
    tokens = TokenColumns(task_input=task_input, task_output=task_output, **memory)
    return [Outcome(task=task, score=1, tokens=tokens) for task in TASKS]


def fill(store):
    lost = Outcome(task="t1", score=0, error="boom", tokens=TokenColumns(task_input=0, task_output=0))
    add(store, "errored", task_calls(), [lost, *counted()[1:]])
    add(store, "all-errored", task_calls(), [Outcome(task=task, error="boom") for task in TASKS])
    add(store, "uncounted", task_calls() + REFLECTIONS, counted(memory_input=0, memory_output=0))
    add(store, "escaped", task_calls(), counted(memory_input=50, memory_output=5))
    add(store, "untasked-wrong", task_calls(task=None, purpose=None), counted(task_input=50))
    add(store, "right", task_calls() + REFLECTIONS + EMBEDDINGS, counted(memory_input=50, memory_output=5))
    add(store, "no-column", task_calls() + REFLECTIONS, counted())
    add(store, "untasked", task_calls(task=None, purpose=None), counted())
    add(store, "retried", task_calls(**failure()) + task_calls(), counted())
    add(store, "estimated", task_calls(usage=None), counted())
    add(store, "imported", (), counted())


check = checker("usage-mismatch", fill)


@pytest.mark.parametrize(
    ("arm", "severity", "evidence"),
    [
        ("errored", "warning", "counts 0 tokens and the calls hold 110, in 1 of 4 episodes (t1); 1 of them"),
        ("uncounted", "warning", "counts 440 tokens and the calls hold 660, in 4 of 4 episodes"),
        ("untasked-wrong", "warning", "counts 240 tokens and the calls hold 440, in 1 of 1 run"),
        ("escaped", "serious", "counts 660 tokens and the calls hold 440"),
    ],
)
def test_counts_that_disagree_are_reported_and_are_serious_when_calls_are_missing(
    check, arm, severity, evidence
):
    verdict = check(arm)
    assert verdict.severities == [severity]
    assert evidence in verdict.text


@pytest.mark.parametrize("arm", ["right", "no-column", "untasked", "retried"])
def test_counts_that_agree_on_what_the_runner_measures_pass(check, arm):
    assert check(arm).passed


def test_it_needs_both_the_runners_counts_and_reported_usage(check):
    assert "calls with reported usage" in check("estimated").not_run[0]
    assert check("imported").not_run == ["no calls were recorded"]


def test_errored_tasks_with_no_counts_disagree_only_if_the_runner_counts_other_tasks(check):
    assert (
        "all-errored: the runner counts 0 tokens and the calls hold 440" in check("right", "all-errored").text
    )
    assert check("all-errored").not_run
