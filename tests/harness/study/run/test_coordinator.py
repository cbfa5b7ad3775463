import functools
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections import Counter

import pytest
from click.testing import CliRunner

from memtoll.harness.cli import main
from memtoll.harness.study.run.mutex import exclusively
from memtoll.harness.study.run.schedule import WHOLE, Shard
from memtoll.proxy.common.errors import MemtollError, TapeError
from memtoll.proxy.store import Store
from memtoll.proxy.store.runs import read_runs
from memtoll.proxy.store.writer import Tape
from tests.conftest import SCRIPTS
from tests.support.proxying import calls_in
from tests.support.studies import CALL_USD, COMMAND, Folder, answer, prompt_of, study_cli
from tests.support.upstream import Reply, Upstream
from tests.support.viewer import fetch, viewing

CALLS = 3 * (2 + 3)
SCORES = {(arm, f"t{n}", 1): float(arm == "notes" or n == 0) for arm in ("none", "notes") for n in range(3)}


@pytest.fixture
def upstream():
    with Upstream(answer) as server:
        yield server


@pytest.fixture
def study(tmp_path, upstream):
    return Folder(tmp_path, upstream)


def test_a_locked_study_goes_through_pilot_and_run_to_its_verdict_and_pays_once(tmp_path, upstream):
    study = Folder(tmp_path, upstream, tasks=8, max_spend=1, parallel=2)
    study.cli("lock")
    pilot = " ".join(study.cli("pilot", "--tasks", 3).stdout.split())
    assert "The full study of 16 episodes is projected to cost $0.0044" in pilot
    assert "within the cap" in pilot
    assert "can detect a gain of" in pilot
    assert len(upstream.requests) == 3 * 5
    assert "To run: 10 of 16 episodes" in study.cli("run", "--dry-run").stdout

    assert study.cli("run").stdout.endswith("Verdict: SUPPORTED\n")
    assert len(upstream.requests) == 8 * 5
    verdict = study.output()
    assert (verdict["registration"], verdict["test_runs_under_changed_plan"]) == ("locked", 0)
    assert verdict["spent_usd"] == pytest.approx(40 * CALL_USD)
    assert [cell["calls"] for cell in study.output("report.json")["cells"]] == [16, 24]
    assert "SUPPORTED" in (tmp_path / "study-output" / "report.html").read_text()
    with viewing(study.store) as url:
        page = fetch(url, "/report")[1]
    assert "SUPPORTED" in page and "scored more tasks since" not in page
    assert study.run().finished == 0


def test_a_runner_that_names_no_task_is_told_why_its_cost_has_no_interval(study):
    study.change_runner(command=[*COMMAND, "--untagged"])
    study.change(claims=[{"kind": "cost-within", "arm": "notes", "ratio": 9, "margin": 0.9}])
    assert "X-Memtoll-Task" in study.cli("pilot").stdout
    (claim,) = study.figures()["study"]["claims"]
    assert claim["status"] == "DIRECTION_ONLY" and "X-Memtoll-Task" in claim["remark"]


def test_a_study_is_not_paid_for_again_because_it_was_run_from_another_folder(
    tmp_path, upstream, monkeypatch
):
    study = Folder(tmp_path / "mine", upstream)
    study.run(store=Store(tmp_path / ".memtoll"))
    monkeypatch.delenv("MEMTOLL_STORE", raising=False)
    monkeypatch.chdir(study.path)
    for command in ("pilot", "run"):
        assert f"but {tmp_path / '.memtoll'} has" in study_cli(command, status=2).stderr
    assert len(upstream.requests) == CALLS
    study_cli("run", "--store", ".memtoll", "--shard", "1/3")
    assert len(upstream.requests) == CALLS + CALLS / 3


def test_a_study_with_no_upstream_is_refused_once_and_starts_no_job(study, monkeypatch):
    for name in [name for name in os.environ if name.endswith(("_BASE_URL", "_API_BASE"))]:
        monkeypatch.delenv(name)
    study.change(upstream=None)
    assert study.cli("run", status=2).stderr.count("names no `upstream`") == 1
    assert not (study.path / "study-output").exists()


def test_a_dry_run_prints_the_plan_and_writes_nothing(study, upstream):
    printed = study.cli("run", "--dry-run").stdout
    assert "exploratory" in printed
    assert "--arm notes --model m --tasks t0,t1,t2" in printed
    assert sorted(path.name for path in study.path.iterdir()) == ["runner.py", "study.toml"]
    assert not upstream.requests


@pytest.mark.parametrize(("stop", "at_call"), [(signal.SIGKILL, 11), (signal.SIGINT, 4), (signal.SIGHUP, 4)])
def test_a_study_stopped_halfway_resumes_and_repeats_no_completed_call(study, upstream, stop, at_call):
    """Ctrl-C comes in the first job: a quick last job could end the study before it is told to stop."""
    reached, released = threading.Event(), threading.Event()

    def stalling(request):
        if len(upstream.requests) == at_call:
            reached.set()
            released.wait(60)
        return answer(request)

    upstream.answer = stalling
    command = [SCRIPTS / "memtoll", "study", "run", study.file, "--store", study.store.root]
    heed_hang_ups = functools.partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)  # also under `nohup`
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed_hang_ups) as process:
        assert reached.wait(120)
        process.send_signal(stop)
        if stop != signal.SIGKILL:
            next(line for line in process.stderr if "Stopping" in line)
            released.set()
            assert "The same command resumes" in process.stderr.read()
            assert process.wait() == 1
    released.set()
    assert study.scores().items() <= SCORES.items()

    assert study.run().unfinished == 0
    assert study.scores() == SCORES
    assert len(upstream.requests) == CALLS + (stop == signal.SIGKILL)  # that one was in flight


def test_the_cap_leaves_tasks_unfinished_and_not_failed_and_raising_it_pays_for_nothing_twice(
    study, upstream
):
    study.change(max_spend=11.5 * CALL_USD)
    stopped = study.cli("run", status=1)
    assert "See `max_spend`." in stopped.stderr
    (refused,) = {call.response for call in calls_in(study.store) if call.was_refused}
    assert b"See `max_spend`." in refused
    assert len(upstream.requests) <= 12
    assert study.scores().items() < SCORES.items()
    verdict = study.output()
    assert (verdict["verdict"], verdict["claims"][0]["status"]) == ("NOT_RUN", "NOT_RUN")

    study.change(max_spend=1)
    study.run()
    assert len(upstream.requests) == CALLS
    assert study.scores() == SCORES
    figures = study.figures()
    assert figures["study"]["test_runs_under_changed_plan"] == 0
    assert sum(cell["cost_usd"] for cell in figures["cells"]) == pytest.approx(CALLS * CALL_USD)


def test_the_cap_counts_what_earlier_plans_spent(study, upstream):
    study.change(max_spend=(CALLS + 1) * CALL_USD)
    assert study.run().unfinished == 0
    study.change(model="another")
    assert study.run().unfinished == 6
    assert len(upstream.requests) <= CALLS + 2


def test_an_exhausted_quota_stops_the_study_and_scores_no_refused_task(study, upstream):
    quota = Reply({"error": {"code": "insufficient_quota", "message": "You exceeded your quota"}}, status=429)
    upstream.answer = lambda request: quota if len(upstream.requests) > 4 else answer(request)
    summary = study.run()
    assert summary.halt.code == "quota"
    assert study.scores().items() < SCORES.items()

    upstream.answer, before = answer, len(upstream.requests)
    study.run()
    assert study.scores() == SCORES
    assert len(upstream.requests) - before == CALLS - 4


def test_forgetting_a_studys_runs_does_not_refill_its_cap(study, upstream):
    study.change(max_spend=(CALLS + 0.5) * CALL_USD)
    study.run()
    forget = ["forget", "-y", *read_runs(study.store), "--store", str(study.store.root)]
    assert CliRunner().invoke(main, forget).exit_code == 0
    assert study.run().halt.code == "spend_cap"
    assert len(upstream.requests) <= CALLS + 1


def test_calls_rescued_from_a_failed_tape_are_not_paid_for_again(study, upstream, tmp_path, monkeypatch):
    def fail(tape, record):
        if tape.store.root == study.store.root and len(upstream.requests) >= 4:
            raise TapeError("No space left on device.")
        append(tape, record)

    append = Tape.append
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with monkeypatch.context() as full_disk:
        full_disk.setattr(Tape, "append", fail)
        assert study.run().halt.code == "tape_failed"
    assert study.run().unfinished == 0
    assert (study.scores(), len(upstream.requests)) == (SCORES, CALLS)


@pytest.mark.parametrize(
    ("flags", "outage", "kept"),
    [
        ([], Reply(status=503), 5),
        ([], Reply({"error": {"code": 429, "message": "Rate limit exceeded upstream"}}), 5),
        (["--untagged"], Reply(status=503), 3),
    ],
)
def test_an_outage_that_the_runner_swallows_is_tried_again(study, upstream, flags, outage, kept):
    study.change_runner(command=[*COMMAND, *flags])
    upstream.answer = lambda it: outage if "solve t1 with" in prompt_of(it) else answer(it)
    assert study.run().finished == kept

    upstream.answer = answer
    study.run()
    assert study.scores() == SCORES
    assert len(upstream.requests) == CALLS + 1


def test_a_failed_cell_says_why_and_does_not_stop_the_rest(study, capsys):
    study.change_runner(command=[*COMMAND, "--crash", "notes"])
    summary = study.run()
    assert (summary.finished, summary.unfinished, summary.halt) == (3, 3, None)
    assert "status 1, saying: this arm is broken" in capsys.readouterr().err


def test_a_gateway_that_is_down_stops_the_study_at_once(tmp_path, capsys):
    with Upstream() as gone:
        study = Folder(tmp_path, gone)
    summary = study.run()
    assert (summary.finished, summary.unfinished) == (0, 6)
    assert f"{gone.url} cannot be reached" in summary.halt.text
    assert capsys.readouterr().err.count("trial 1") == 1


def test_a_runners_own_words_are_shown_unchanged(study):
    study.change_runner(command=[sys.executable, "-c", "exit('unrecognized arguments: --capture')"])
    assert "unrecognized arguments: --capture" in study.cli("run", status=1).stderr


def test_a_task_id_with_a_combining_accent_finishes(study):
    study.change(tasks=["cafe\u0301"])
    study.change_runner(command=[*COMMAND, "--untagged"])
    assert study.run().finished == 2
    report = study.figures()
    assert report["study"]["unfinished"] == ()
    assert [result["task"] for result in report["cells"][0]["task_results"]] == ["caf\u00e9"]  # as imports do


def test_a_job_past_its_timeout_is_ended(study, capsys):
    (study.path / "stall.py").write_text("import threading; threading.Event().wait(60)")
    study.change(timeout=0.01)
    study.change_runner(command=[*COMMAND[:2], "stall.py", "{tasks}"])
    assert study.run().unfinished == 6
    assert "passed the `timeout`" in capsys.readouterr().err


def test_results_that_an_earlier_command_left_are_not_taken(study, capsys):
    (study.path / "old.csv").write_text("id,success\nt0,1\nt1,1\nt2,1\n")
    study.change_runner(results="old.csv")
    assert study.run().finished == 0
    assert "wrote no" in capsys.readouterr().err


def test_values_reach_the_command_as_whole_arguments(tmp_path, upstream):
    awkward = "a b; touch owned $(x) '{arm}' \"*\""
    runner = {"command": [*COMMAND, "{style}"]}
    study = Folder(tmp_path / "a [b] c", upstream, ["t 0"], runner, factors={"style": [awkward]})
    assert study.run().finished == 2
    assert f"solve t 0{awkward}" in map(prompt_of, upstream.requests)


def test_a_command_for_each_task_gets_its_calls_tagged(study, upstream):
    command = ["{task}" if word == "{tasks}" else word for word in COMMAND]
    study.change_runner(command=[*command, "--untagged"])
    upstream.answer = lambda it: Reply(status=503) if "solve t1 with" in prompt_of(it) else answer(it)
    assert study.run().finished == 5


def test_a_changed_plan_keeps_unchanged_cells_and_its_test_runs_are_counted(study, upstream):
    study.change(dev_tasks=["d1"])
    study.run(split="dev")
    study.cli("lock")
    study.run()
    study.change(arms={"none": {}, "notes": {"command": [*COMMAND, "--budget", "9"]}}, tasks=["t0", "t1"])
    assert "lock --reason" in study.cli("run", status=2).stderr
    assert "no longer count for notes\n" in study.cli("lock", "--reason", "a longer note").stdout

    before = len(upstream.requests)
    report = " ".join(study.cli("run").stdout.split())
    assert len(upstream.requests) - before == 2 * 3
    assert "run again under a changed plan 1 time" in report
    assert "a longer note (after 6 test episodes)" in report
    assert 'tasks: removed ["t2"]' in report
    figures = study.output("report.json")
    assert [(cell["tasks"], cell["calls"]) for cell in figures["cells"]] == [(2, 4), (2, 6)]
    assert figures["study"]["registration"] == "locked"
    assert figures["study"]["spent_usd"] == pytest.approx(len(upstream.requests) * CALL_USD)

    tuning = json.loads(study.cli("report", "--split", "dev", "--format", "json").stdout)
    assert [cell["tasks"] for cell in tuning["cells"]] == [1]


def test_a_second_run_of_the_same_work_is_refused(study, upstream):
    with exclusively(study.store, "trial", Shard(1, 3)):
        for shard in ("1/3", "1/2", "1/1"):
            with pytest.raises(MemtollError, match="already being run"):
                study.run(shard)
        assert not upstream.requests
        assert study.run("2/3").finished == 2
    with exclusively(study.store, "another study", WHOLE):
        assert study.run().finished == 4


def test_three_shards_in_one_store_or_in_merged_stores_give_the_report_of_one_run(tmp_path, upstream):
    whole, shared, apart = (Folder(tmp_path / name, upstream, 4, couple=True, max_spend=1) for name in "abc")
    whole.run()
    once = Counter(map(prompt_of, upstream.requests))
    assert set(once.values()) == {1}  # coupled: both arms send each `plan`
    expected = without_latency(whole.figures())
    spending = expected["spending"]
    assert spending["arms_usd"] - spending["spent_usd"] == pytest.approx(4 * CALL_USD)

    assert "Shard 1/3 is finished" in shared.cli("run", "--shard", "1/3").stdout
    shared.run("3/3")
    shared.run("2/3")
    stores = [Store(tmp_path / f"node-{number}") for number in (1, 2, 3)]
    for number, store in enumerate(stores, 1):
        apart.run(f"{number}/3", store=store)
    merge = ["merge", *(str(store.root) for store in stores), "--store", str(apart.store.root)]
    assert CliRunner().invoke(main, merge).exit_code == 0

    assert Counter(map(prompt_of, upstream.requests)) == once + once + once
    assert without_latency(shared.figures()) == without_latency(apart.figures()) == expected


def without_latency(data):
    if isinstance(data, dict):
        return {
            key: without_latency(value)
            for key, value in data.items()
            if key not in ("latency_s", "memory_time")
        }
    return list(map(without_latency, data)) if isinstance(data, tuple | list) else data


def test_a_shard_stops_at_its_part_of_the_cap(tmp_path, upstream):
    study = Folder(tmp_path, upstream, 6, max_spend=18 * CALL_USD)
    assert "this shard's part" in study.run("1/3").halt.text
    assert len(upstream.requests) in (6, 7)


def test_no_mix_of_shards_and_whole_runs_gets_past_the_cap(tmp_path, upstream):
    study = Folder(tmp_path, upstream, 8, max_spend=12 * CALL_USD)
    for shard in ("1/2", "1/1", "2/2"):
        assert study.run(shard).unfinished
    assert len(upstream.requests) in (12, 13)
