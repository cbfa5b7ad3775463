"""`memtoll run`, from the command line to the database."""

import shlex
import sys

import pytest
from click.testing import CliRunner

from memtoll.analyzer.db.connect import connect
from memtoll.harness.cli import main
from memtoll.proxy.store.records import Scoring
from tests.support import small_runner
from tests.support.proxying import run_starts
from tests.support.tapes import record
from tests.support.upstream import Reply, Upstream

# Three tasks with a call each, on the standard library, which starts faster than an SDK.
BENCH = """
import json, os, sys, urllib.request
def attempt(task):
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": sys.argv[1] + task}]})
    try:
        urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body.encode())
    except OSError:
        return 0
    return 1
rows = [f"{task},{attempt(task)}" for task in "abc"]
open("results.csv", "w").write("\\n".join(["id,success", *rows]))
sys.exit(int(os.environ.get("STATUS", 0)))
"""


def bench(question="Solve "):
    return ["--", sys.executable, "-c", BENCH, question]


@pytest.fixture
def upstream():
    with Upstream() as server:
        yield server


@pytest.fixture
def run(store, tmp_path, monkeypatch):
    """`memtoll run` in this process. It gives what memtoll said."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MEMTOLL_STORE", str(store.root))
    (tmp_path / "tasks.toml").write_text('[[task]]\nsite = "attempt"\nlocal = "task"')

    def invoke(*arguments, status=0):
        result = CliRunner().invoke(main, ["run", *arguments], catch_exceptions=False)
        assert (result.exit_code, result.stdout) == (status, ""), result.output
        return result.stderr

    return invoke


def test_a_runner_that_crashes_before_any_call_is_not_told_to_capture_a_host(run, upstream):
    said = run("--upstream", upstream.base_url, "--", sys.executable, "-c", "raise SystemExit(3)", status=3)
    assert "before the command ended with status 3" in said
    assert "capture" not in said


def scorings(store):
    runs = {start.run for start in run_starts(store)}
    return [record for run in runs for record in store.records(run) if isinstance(record, Scoring)]


def test_a_runner_on_real_sdks_is_recorded_and_then_scored_again_with_no_upstream(
    run, store, tmp_path, monkeypatch
):
    (tmp_path / "rules.toml").write_text(small_runner.RULES)
    runner = ["--results", "results.csv", "--", sys.executable, small_runner.__file__]
    with Upstream() as upstream:
        monkeypatch.setenv(
            "https_proxy", upstream.url
        )  # were the hook to fail, Ark's host is still not dialled
        options = [
            "--upstream",
            upstream.base_url,
            "--rules",
            "rules.toml",
            "--arm",
            "notes",
            "--run",
            "first",
        ]
        recorded = run(*options, *runner, "--workers", "4")
    replayed = run("--replay", "first", *runner, "--date", "2031-02-03", "--pass-below", "1")

    assert "Imported 4 outcomes for notes from results.csv: 3 passed, 1 failed." in recorded
    assert {request.path for request in upstream.requests} == {"/v1/chat/completions"}
    assert not any(None in request.json.values() for request in upstream.requests)
    assert "12 hits, 0 misses, 0 unused recordings" in replayed
    assert "2 outcomes changed:\n  t1: 1 -> 0\n  t2: 1 -> 0\n" in replayed
    assert "Warning" not in recorded + replayed
    with connect(store) as db:
        assert db.sql("SELECT task, purpose FROM calls WHERE counted ORDER BY ALL").fetchall() == [
            (f"t{number}", purpose) for number in range(4) for purpose in ("curation", "reflection", "task")
        ]
        assert db.sql("SELECT count(*), sum(score) FROM episodes").fetchall() == [(4, 1)]


def test_input_output_and_exit_status_pass_through(memtoll, store, upstream):
    script = 'cat; echo "$1" >&2; exit 3'
    done = memtoll(
        *("run", "sh", "-c", script, "sh", "--store"),
        status=3,
        input="typed",
        env={"OPENAI_BASE_URL": upstream.base_url},
    )
    assert done.stdout == "typed"
    assert f"The upstream is {upstream.base_url}, as for OPENAI_BASE_URL.\n--store\n" in done.stderr
    assert "No call reached memtoll" in done.stderr
    assert store.database.exists()


@pytest.fixture
def no_sync(monkeypatch):
    """For tests that read only the tape: making a database is most of what a short run costs."""
    monkeypatch.setattr("memtoll.analyzer.db.connect.sync", lambda store: True)


def test_a_replay_with_misses_fails_and_replaces_no_scoring(run, store, upstream, no_sync):
    run("--upstream", upstream.base_url, "--run", "first", "--results", "results.csv", *bench())
    said = run("--replay", "first", "--results", "results.csv", *bench("Answer "), status=1)

    assert "0 hits, 3 misses, 3 unused recordings" in said
    assert [scoring.run for scoring in scorings(store)] == ["first"]
    assert len(upstream.requests) == 3


def test_the_cap_stops_the_command_and_the_printed_command_resumes_it(run, store, upstream):
    options = ["--upstream", upstream.base_url, "--rules", "tasks.toml", "--price", "10000,0", "--arm", "a"]
    said = run(*options, "--max-spend", "1.5", "--results", "results.csv", *bench(), status=1)
    assert len(upstream.requests) < 3
    assert scorings(store) == []

    resume = shlex.split(said.partition("without paying twice:\n")[2].replace("HIGHER_USD", "100"))
    assert "Imported 3 outcomes for a from results.csv: 3 passed, 0 failed." in run(*resume[2:])
    assert len(upstream.requests) == 3


def test_the_printed_command_resumes_after_a_missing_price_and_after_a_crash(run, upstream, no_sync):
    def resume(said):
        return shlex.split(said.partition("without paying twice:\n")[2].replace("IN,OUT", "1,1"))[2:]

    options = ["--upstream", upstream.base_url, "--results", "results.csv"]
    assert "3 passed" in run(*resume(run(*options, "--max-spend", "1", *bench(), status=1)))

    crash = "import os\nif not os.path.exists('mended'): raise SystemExit(3)\nopen("
    said = run(*options, "--", sys.executable, "-c", BENCH.replace("\nopen(", f"\n{crash}"), "Do ", status=3)
    open("mended", "w").close()
    assert "3 hits, 0 new calls" in run(*resume(said))


def test_a_resume_whose_rules_would_lose_the_task_ids_is_refused_before_it_pays(run, upstream, no_sync):
    run("--upstream", upstream.base_url, "--rules", "tasks.toml", "--run", "r", *bench())
    resume = ["--replay", "r", "--on-miss", "record", "--preset", "claude-code"]
    assert "Repeat the recording's own" in run(*resume, *bench(), status=2)
    assert "3 hits, 0 new calls" in run(*resume, "--rules", "tasks.toml", *bench())
    assert len(upstream.requests) == 3


def test_results_are_imported_whatever_the_commands_own_status(run, store, upstream, monkeypatch, no_sync):
    monkeypatch.setenv("STATUS", "4")
    run("--upstream", upstream.base_url, "--results", "*.csv", *bench(), status=4)
    assert [len(scoring.outcomes) for scoring in scorings(store)] == [3]


def test_results_from_before_the_run_are_not_imported(run, store, tmp_path, upstream, no_sync):
    (tmp_path / "old.csv").write_text("id,success\nz,1")

    assert "did not write it" in run(
        "--upstream", upstream.base_url, "--results", "old.csv", *bench(), status=2
    )
    assert scorings(store) == []
    assert "Left out 1 file" in run("--upstream", upstream.base_url, "--results", "*.csv", *bench())
    assert [outcome.task for outcome in scorings(store)[0].outcomes] == ["a", "b", "c"]


def test_a_killed_commands_results_are_not_imported(run, store, upstream, no_sync):
    options = ["--upstream", upstream.base_url, "--results", "results.csv"]
    said = run(*options, "sh", "-c", '"$@"; kill -KILL $$', "sh", *bench()[1:], status=137)
    assert "--on-miss record" in said
    assert scorings(store) == []


def test_a_killed_command_that_made_no_calls_has_nothing_to_resume(run, upstream, no_sync):
    assert "--on-miss" not in run("--upstream", upstream.base_url, "sh", "-c", "kill -KILL $$", status=137)


def test_results_go_to_the_run_and_cell_that_the_calls_name(run, store, upstream, no_sync):
    script = 'OPENAI_BASE_URL="${OPENAI_BASE_URL%/v1}/t/run=named,arm=$0/v1" "$@"'
    for arm in ("a", "b"):
        run(
            "--upstream", upstream.base_url, "--results", "results.csv", "sh", "-c", script, arm, *bench()[1:]
        )
    assert [(scoring.run, scoring.arm) for scoring in scorings(store)] == [("named", "a"), ("named", "b")]


def test_the_printed_command_adds_the_results_that_were_not_found(run, store, upstream, no_sync):
    options = ["--upstream", upstream.base_url, "--run", "r", "--arm", "a", "--factor", "k=1 2"]
    said = run(*options, "--results", "absent.csv", *bench(), status=2)
    words = shlex.split(said.partition("To add outcomes:\n")[2].replace("FILE", "results.csv"))
    assert CliRunner().invoke(main, words[1:]).exit_code == 0
    assert [(scoring.run, scoring.factors) for scoring in scorings(store)] == [("r", {"k": "1 2"})]


def test_running_a_trial_again_under_its_name_is_pointed_out(run, upstream, no_sync):
    options = ["--upstream", upstream.base_url, "--run", "r"]
    said = [run(*options, *more, "true") for more in ([], ["--trial", "2"], [])]
    assert ["stays one trial" in text for text in said] == [False, False, True]


def test_failed_calls_that_the_command_swallowed_are_reported(run, upstream, no_sync):
    upstream.script(Reply(status=500))
    assert "1 call failed" in run("--upstream", upstream.base_url, *bench())


def test_rules_that_match_nothing_are_reported(run, upstream, no_sync):
    options = ["--upstream", upstream.base_url, "--preset", "bfcl"]
    said = run(*options, *bench())
    assert "The task rules matched no call" in said
    assert "The purpose rules matched no call" in said
    assert "The hook never ran" in run(*options, sys.executable, "-E", *bench()[2:])
    assert "The hook" not in run(*options, "--no-hook", *bench())


def test_a_call_that_goes_round_the_proxy_is_reported_and_can_be_captured(run, upstream, no_sync):
    with Upstream() as other:
        command = ["env", f"OPENAI_BASE_URL={other.base_url}", *bench()[1:]]
        escaped = run("--upstream", upstream.base_url, *command)
        captured = run("--capture", other.host, *command)

    assert f"3 model calls to {other.host}/v1/chat/completions went round" in escaped
    assert "Recorded 3 calls" in captured
    assert (len(other.requests), len(upstream.requests)) == (6, 0)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["true"], "--upstream"),
        (["--capture", "model.invalid"], "no command"),
        (["--capture", "model.invalid", "no-such-program"], "no program"),
        (["--capture", "model.invalid", "--results", ".", "true"], "folder"),
        (["--capture", "model.invalid", "--intercept", "true"], "pipx install mitmproxy"),
        (["--replay", "absent", "true"], "no run 'absent'"),
    ],
)
def test_bad_usage_is_refused_before_anything_is_recorded(run, store, monkeypatch, arguments, complaint):
    monkeypatch.setenv("MEMTOLL_MITMDUMP", "/no/such/mitmdump")
    assert complaint in run(*arguments, status=2)
    assert store.segments() == []


@pytest.mark.parametrize(
    ("options", "scores"), [(["--rules", "tasks.toml"], [[1, None, 1]]), (["--no-hook"], [])]
)
def test_an_outage_is_not_scored_as_a_failure_and_a_resume_mends_it(run, upstream, store, options, scores):
    def scored():
        return sorted(([it.score for it in each.outcomes] for each in scorings(store)), key=str)

    upstream.script("fine", Reply(status=503))
    options = [*options, "--results", "results.csv", *bench()]
    said = run("--upstream", upstream.base_url, "--run", "r", *options, status=1)
    assert "the gateway was unavailable (503)" in said and "--replay r --on-miss record" in said
    assert scored() == scores

    run("--replay", "r", "--on-miss", "record", *options)
    assert scored() == [[1, 1, 1], *scores] and len(upstream.requests) == 4


def test_a_mistyped_arm_is_pointed_out_and_a_replay_that_goes_live_is_a_miss(run, store, upstream):
    record(store, "first", [], arm="notes")
    results = ["--results", "results.csv"]
    said = run("--upstream", upstream.base_url, "--arm", "noets", "--run", "r", *results, *bench())
    assert "memtoll tags apply --run r --arm notes" in said

    live = f"import os; os.environ['OPENAI_BASE_URL'] = {upstream.base_url!r}\n{BENCH}"
    said = run("--replay", "r", *results, "--", sys.executable, "-c", live, "Solve ", status=1)
    assert "went round" in said and "No outcome changed" not in said
    assert len(scorings(store)) == 1
