import pytest

from tests.support.audits import add, checker, task_calls


def with_ids(name, **fields):
    return [call | {"answer": {"id": f"{name}-{n}"}} for n, call in enumerate(task_calls(**fields))]


def drawn(ids):
    """One task's calls to a server that has few ids to choose from."""
    return [
        {"task": "t1", "purpose": "task", "prompt": str(n), "model": "dice", "answer": {"id": id}}
        for n, id in enumerate(ids)
    ]


def fill(store):
    def twice(arm, first, second):
        add(store, arm, first, run=f"{arm}-1")
        add(store, arm, second, run=f"{arm}-2")

    twice("cached", with_ids("a"), with_ids("a")[:3] + task_calls()[3:])
    twice("untasked", with_ids("b", task=None, purpose=None), with_ids("b", task=None, purpose=None))
    twice("fresh", task_calls(), task_calls())
    twice("repeated-within", with_ids("c") * 2, task_calls())
    twice("coupled", with_ids("d"), with_ids("d", origin="coupled", source="x"))
    constant = task_calls(model="fixed", answer={"id": "chatcmpl-1"})
    twice("constant", constant, constant)
    twice("dice", drawn("abbccdd"), drawn("aeeffgg"))
    originals = add(store, "replayed", with_ids("e"))
    copies = [c | {"origin": "replay", "source": o.id} for c, o in zip(with_ids("e"), originals, strict=True)]
    add(store, "replayed", copies, run="again", replay_of="replayed")


check = checker("cached-trials", fill)


@pytest.mark.parametrize(
    ("arm", "evidence"),
    [
        ("cached", "cached: 3 of 8 responses repeat another trial's, in 3 tasks"),
        ("untasked", "untasked: 4 of 8 responses repeat another trial's"),
    ],
)
def test_one_response_id_in_two_trials_is_serious(check, arm, evidence):
    [finding] = check(arm).findings
    assert (finding.severity, finding.evidence) == ("serious", (evidence,))


def test_trials_with_their_own_responses_pass(check):
    assert check("fresh", "repeated-within").passed


def test_memtolls_own_copies_are_no_cache(check):
    verdict = check("coupled", "replayed")
    assert not verdict.findings
    assert verdict.not_run == ["no task has calls recorded in two trials"]


def test_a_server_with_one_id_for_everything_is_no_evidence(check):
    assert check("constant").not_run == ["the server does not give each response an id of its own"]


def test_trials_that_share_a_doubtful_id_are_a_warning_unless_chance_explains_it(check):
    [finding] = check("constant").findings
    assert finding.severity == "warning"
    assert finding.evidence == ("constant: 4 of 8 responses repeat another trial's, in 4 tasks",)
    assert not check("dice").findings
