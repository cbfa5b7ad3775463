import pytest
from click.testing import CliRunner

from memtoll.harness.cli import main
from tests.support.tapes import record

OUTAGE = {"status": 503, "response": b"{}"}
DROPPED = {"status": 499, "origin": "refused", "held_s": 8.0, "client_left": True}


@pytest.mark.parametrize(
    ("calls", "warning"),
    [
        ([{"task": "b", **OUTAGE}], "1 task did not pass after a fault that was not the arm's. For b,"),
        ([{"task": "b", **DROPPED}], "the spend cap had held it"),
        ([OUTAGE], "Some failures may not be the arm's"),
        ([{"task": "b", **OUTAGE}, {"task": "b"}], None),  # a retry was answered
        ([{"task": "a", **OUTAGE}], None),  # it passed all the same
        ([{"task": "b", "status": 400, "response": b"{}"}], None),
    ],
)
def test_a_failure_that_follows_an_outside_fault_is_pointed_out(store, tmp_path, calls, warning):
    record(store, "r", [{"task": "a", "prompt": "first"}, *calls], arm="notes")
    (file := tmp_path / "results.csv").write_text("task,success\na,1\nb,0\n")
    result = CliRunner().invoke(main, ["import", str(file), "--arm", "notes", "--store", str(store.root)])
    assert result.exit_code == 0, result.output
    assert warning in " ".join(result.stderr.split()) if warning else "Warning" not in result.stderr
