import json
import random

import pytest

from memtoll.proxy.store import Store
from memtoll.proxy.store.records import Outcome
from tests.support.reports import add, analyzer, flat, passes, report_json
from tests.support.tapes import JSON, record, score


@pytest.fixture(scope="module")
def harmful(tmp_path_factory):
    """A stand-in answered, the arms' temperatures differ, and a third run's tape is damaged."""
    store = Store.at(tmp_path_factory.mktemp("harmful"))
    stand_in = {"response_headers": (*JSON, ("x-memtoll-stand-in", "1"))}
    for arm, purpose, pattern in [("bare", "task", "11111111"), ("notes", "reflection", "00000000")]:
        calls = [{"purpose": "task", "body": {"temperature": len(arm)}} | stand_in, {"purpose": purpose}]
        record(store, arm, calls, arm=arm)
        add(store, arm, passes(pattern))
    record(store, "torn", [{"purpose": "reflection"}], arm="notes")
    path = store.segments("torn")[0].path
    path.write_bytes(path.read_bytes()[:-9])
    return store


def test_json_has_the_promised_keys_and_the_only_arm_without_memory_is_the_baseline(harmful, tmp_path):
    file = tmp_path / "new" / "report.JSON"
    assert analyzer(harmful, "report", "-o", file, "--fail-on", "helps").stdout == ""
    report = json.loads(file.read_text(), parse_constant=pytest.fail)
    assert (report["version"], report["baseline"], report["baseline_choice"]) == (1, "bare", "no-memory")
    assert report["stand_in"] and "tape-damaged" in [finding["code"] for finding in report["findings"]]
    assert report["cells"][0].keys() >= {
        *("arm", "factors", "tasks", "trials", "success_rate", "interval", "pass_hat_k", "input_tokens"),
        *("output_tokens", "memory_input_tokens", "memory_output_tokens", "cost_usd"),
    }
    promised = {"arm": "notes", "factors": {}, "tasks": 8, "rescued": 0, "harmed": 8, "gain": -1}
    promised |= {"p": 2 / 2**8, "p_adjusted": 2 / 2**8, "verdict": "harms"}
    assert report["comparisons"][0].items() >= promised.items()


@pytest.mark.parametrize("form", ["text", "markdown"])
def test_a_failed_gate_still_prints_the_report_with_its_warnings_first(harmful, form):
    result = analyzer(harmful, "report", "--format", form, "--strict", "--fail-on", "harms", status=1)
    assert "params-differ" in result.stderr and "the verdict on notes" in result.stderr
    top = flat(result.stdout).partition("No recommendation")[0].lower()
    assert "stand-in model" in top and "damaged tape" in top


def test_with_no_obvious_baseline_the_cells_are_reported_and_a_verdict_gate_cannot_pass(store):
    add(store, "left", passes("10"))
    add(store, "right", passes("11"))
    result = analyzer(store, "report", "--strict", "--fail-on", "harms", status=1)
    assert "Name one of left and right with" in result.stdout and "100.0%" in result.stdout
    assert "nothing was compared" in result.stderr and "--strict" not in result.stderr


def test_an_unknown_baseline_and_an_empty_store_are_bad_input(harmful, store):
    assert "'bare', 'notes'" in analyzer(harmful, "report", "--baseline", "x", status=2).stderr
    assert "memtoll import" in analyzer(store, "report", status=2).stderr
    assert "0,10" in analyzer(store, "report", "--range", "10", status=2).stderr


def test_the_same_data_gives_the_same_report_whatever_the_runs_and_their_order(tmp_path):
    numbers = random.Random(0)
    episodes = [
        (
            arm,
            f"t{task}",
            trial,
            numbers.random(),
            [(numbers.randrange(9999), numbers.random()) for _ in "abc"],
        )
        for arm in ("none", "notes")
        for task in range(12)
        for trial in (1, 2, 3)
    ]
    reports = []
    for shards in (1, 3):
        store = Store.at(tmp_path / str(shards))
        numbers.shuffle(episodes)
        for shard in range(shards):
            for arm in numbers.sample(["none", "notes"], 2):
                run, mine = f"{arm}-{shard}-of-{shards}", [e for e in episodes[shard::shards] if e[0] == arm]
                calls = [
                    {
                        "task": task,
                        "trial": trial,
                        "purpose": "task",
                        "usage": (tokens, 7),
                        "latency_s": seconds,
                    }
                    for _, task, trial, _, used in mine
                    for tokens, seconds in numbers.sample(used, 3)
                ]
                record(store, run, calls, arm=arm)
                score(store, run, arm, [Outcome(task=e[1], trial=e[2], score=e[3]) for e in mine])
        reports.append(report_json(store, "--price", "0.137,1.113", "--interval", "bootstrap", "--per-task"))
    assert reports[0] == reports[1]


def test_power_works_out_whichever_figure_is_not_given(store):
    def plans(*arguments):
        return json.loads(analyzer(store, "power", "--format", "json", *arguments).stdout)

    assert [plan["tasks"] for plan in plans("--gain", 0.1)][:2] == [78, 168]
    assert plans("--tasks", 61, "--harm", 0.05)[0]["gain"] == pytest.approx(0.2, abs=0.002)
    assert plans("--tasks", 78, "--gain", 0.1)[0]["power"] == pytest.approx(0.8, abs=0.01)
    assert plans("--gain", 0.1, "--comparisons", 4)[0]["tasks"] > 78
    assert "+5.0 5.0% 498 80.0%" in flat(analyzer(store, "power").stdout)
    assert "none" in analyzer(store, "power", "--tasks", 5).stdout
    assert "give 0.10" in analyzer(store, "power", "--gain", 10, status=2).stderr


def test_power_with_looks_says_what_stopping_early_spends(store):
    def shown(*arguments):
        return analyzer(store, "power", "--harm", 0, *arguments).stdout

    def plan(*arguments):
        return json.loads(shown("--format", "json", *arguments))[0]

    once = plan("--tasks", 40, "--gain", 0.2, "--looks", 1)  # one look is the exact test on all the tasks
    assert once["stopping_power"] == pytest.approx(once["power"], abs=0.03)
    assert (once["expected_spend"], once["expected_spend_no_gain"]) == (1, 1)
    # Every task is rescued, so the first look is enough.
    assert "40 100.0% 100% 50%" in flat(shown("--tasks", 40, "--gain", 1, "--looks", 2))
    assert "unknown" in shown("--tasks", 5, "--looks", 2)
