import pytest

from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.store.records import Outcome, RunEnd
from memtoll.proxy.store.writer import add_to_run
from tests.support.audits import TASKS, add, checker, failure, task_calls

PRICED = {"prices": Prices.from_options("1,2", None).dumps()}


def errored(number):
    return [Outcome(task=t, score=0, error="boom" if n < number else None) for n, t in enumerate(TASKS)]


def fill(store):
    probe = {"method": "GET", "path": "/v1/models", "request": b"", "response": b"{}"}
    add(store, "whole", [*task_calls(**failure(429)), *task_calls(), probe], **PRICED)
    add(store, "untagged", task_calls() + task_calls(purpose=None)[:1], **PRICED)
    add(store, "unpriced", task_calls())
    add(store, "estimated", task_calls(usage=None), **PRICED)
    add(store, "unknown", task_calls(status=502, response=b"", fault="reset")[:1] + task_calls(), **PRICED)
    usage = {"prompt_tokens": 5, "completion_tokens": 1, "prompt_tokens_details": {"cached_tokens": 9}}
    add(store, "inconsistent", task_calls(usage=None, answer={"usage": usage}), **PRICED)
    add(store, "uncaptured", task_calls(), **PRICED)
    add_to_run(store, RunEnd(run="uncaptured", uncaptured={"models.example/v1/embeddings": 7}))
    add(store, "unpaired", (), {"t1": 1, "t2": 1, "t3": 1, "t9": 1})
    add(store, "teaching", task_calls(tasks=[*TASKS, "t5"]), **PRICED)
    add(store, "unscored", task_calls(), {}, **PRICED)
    add(store, "one-error", (), errored(1))
    add(store, "all-errors", (), errored(4))
    rules = ('[[purpose]]\nname = "task"\nsite = "renamed"\n',)
    add(store, "unmatched", task_calls(purpose=None), rules=rules, **PRICED)
    add(store, "missed", task_calls(), **PRICED)
    add(store, "missed", task_calls("?", origin="miss", **failure(404)), run="again", replay_of="missed")


check = checker("incomplete", fill)


@pytest.mark.parametrize(
    ("arm", "severity", "words"),
    [
        ("untagged", "warning", ["1 call had no purpose", "untagged: 1 of 5 calls"]),
        ("unpriced", "warning", ["4 calls had no price", "4 of 4 calls (m)"]),
        ("estimated", "warning", ["4 calls reported no usage"]),
        ("unknown", "warning", ["1 call had no usage that could be read"]),
        ("inconsistent", "warning", ["parts do not add up"]),
        ("uncaptured", "serious", ["7 calls to models.example/v1/embeddings"]),
        ("unpaired", "warning", ["in whole but not unpaired: t4", "in unpaired but not whole: t9"]),
        ("one-error", "warning", ["1 of 4 episodes (t1)"]),
        ("all-errors", "serious", ["4 episodes ended in an error"]),
        ("missed", "note", ["A replay of missed had misses"]),
    ],
)
def test_each_gap_is_one_finding(check, arm, severity, words):
    verdict = check("whole", arm)
    assert verdict.severities == [severity]
    assert all(phrase in verdict.text for phrase in words), verdict.text


def test_rules_that_match_nothing_are_reported(check):
    assert "The purpose rules matched no call of unmatched" in check("unmatched").text


def test_a_score_is_asked_for_only_where_another_arm_has_one(check):
    assert "4 episodes had no score" in check("whole", "unscored").text
    assert check("whole", "teaching").passed


def test_refused_attempts_and_probes_are_no_gap(check):
    assert check("whole").passed
