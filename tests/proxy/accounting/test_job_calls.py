import pytest

from memtoll.proxy.accounting.job_calls import job_calls
from memtoll.proxy.rules import Rules
from memtoll.proxy.store.records import Observed, Outcome
from tests.support.tapes import chat_call

DOWN = {"status": 503, "response": b"{}"}
ABSENT = {"status": 404, "response": b"{}", "path": "/v1/responses"}
ASKS = [{"task": "ann-ask", "owner": "ann"}, {"task": "bob-ask", "owner": "bob"}]
BOTH = {"ann-ask", "bob-ask"}


def unfinished(*calls):
    made = job_calls([chat_call("r", **call) for call in (*calls, *ASKS)], Rules())
    return made.cut_off_among([Outcome(task=task, score=0) for task in BOTH]).keys() & {*BOTH, None}


@pytest.mark.parametrize(
    ("calls", "tasks"),
    [
        ([DOWN | {"task": "bob-teach", "owner": "bob"}], {"bob-ask"}),
        ([DOWN | {"observed": Observed(thread="bob-teach", user="bob")}], {"bob-ask"}),
        ([DOWN | {"task": "teach", "purpose": "extraction"}], BOTH),
        ([DOWN | {"task": "teach-1"}, {"task": "teach-2"}], BOTH),
        ([DOWN | {"task": "ann-ask", "owner": "bob", "purpose": "curation", "prompt": "x"}], BOTH),
        ([DOWN | {"task": "bob-teach", "owner": "bob"}, {"task": "bob-teach", "owner": "bob"}], set()),
        ([DOWN | {"task": "left-out-of-the-results"}], set()),
    ],
)
def test_an_outage_in_teaching_cuts_off_the_tasks_that_use_that_memory(calls, tasks):
    assert unfinished(*calls) == tasks


@pytest.mark.parametrize(
    ("probe", "tasks"),
    [
        (ABSENT, set()),
        (ABSENT | {"task": "ann-ask"}, set()),
        (ABSENT | {"task": "ann-ask", "path": "/v1/embeddings"}, {"ann-ask"}),
        (ABSENT | {"task": "ann-ask", "purpose": "extraction"}, {"ann-ask"}),
        (ABSENT | {"task": "ann-ask", "path": "/v1/chat/completions", "prompt": "x"}, {"ann-ask"}),
    ],
)
def test_a_404_is_no_fault_only_if_another_api_then_did_the_work(probe, tasks):
    assert unfinished(probe) == tasks
