"""Calls with no task, of a run that was given up or not scored: when they are in the cost of other tasks."""

import json
import re

import pytest

from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.report.build import build_report
from memtoll.analyzer.report.options import ReportOptions
from memtoll.analyzer.report.toll.recording import load_recording_toll
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import RunEnd
from memtoll.proxy.store.writer import add_to_run
from tests.support.audits import failure
from tests.support.tapes import record, score

A_DOLLAR_A_CALL = Prices.from_options("10000,0", None)
REFUSED = {"purpose": "extraction", "origin": "refused"} | failure(402)


def calls(words, purpose="task"):
    return [{"prompt": word, "purpose": purpose} for word in words]


def ingesting(words):
    return calls(words, "extraction")


def turns(words):
    """Prompts that differ, and all end in the same message."""
    said = ([{"role": "user", "content": text} for text in (word, "Go on.")] for word in words)
    return [{"messages": messages, "purpose": "task"} for messages in said]


def recalling(words, memory):
    """Each question is embedded, and then asked after what was recalled."""
    made = []
    for word in words:
        request = json.dumps({"model": "m", "input": word}).encode()
        messages = [{"role": "system", "content": memory}, {"role": "user", "content": word}]
        made += [{"path": "/v1/embeddings", "request": request, "purpose": "retrieval"}]
        made += [{"messages": messages, "purpose": "task"}]
    return made


def copies(made, words):
    return [
        {"origin": "replay", "source": call.id, "prompt": word, "purpose": "task"}
        for call, word in zip(made, words, strict=False)
    ]


def fill(store):
    def run(name, made, status=0, scored="", **start):
        arm = name.split("-")[0]
        made = record(store, name, made, arm=None if arm == "unnamed" else arm, **start)
        add_to_run(store, RunEnd(run=name, exit_status=status))
        if scored:
            score(store, name, arm, dict.fromkeys(scored, 1), trial=start.get("trial"))
        return made

    def good(arm, made=None):
        run(f"{arm}-good", made or calls("abcd"), scored="abcd")

    def resume(arm, made):
        run(f"{arm}-2", made, scored="abcd", replay_of=f"{arm}-1", resumes=True)

    for arm in ("none", "stopped", "capped", "early", "resumed"):
        good(arm)
    run("stopped-1", calls("xy"), 130)
    run("capped-1", [*calls("xy"), REFUSED])
    run("early-1", ingesting("x"), 1)

    resume("resumed", copies(run("resumed-1", calls("ab"), 130), "ab") + calls("cd"))
    resume("repaid", copies(run("repaid-1", calls("abx"), 130), "ab") + calls("cd"))
    run("ondisk-1", ingesting("wxyz") + calls("ab"), 130)
    resume("ondisk", calls("abcd"))
    run("checkpointed-1", calls("wab"), 130)  # each start begins with the same probe
    resume("checkpointed", calls("wcd"))

    run("restarted-1", calls("abx"), 1)
    run("continued-1", calls("xy"), 1)
    run("kept-1", ingesting("wxyz") + calls("ab"), 130)
    run("repeated-1", calls("abcd"))
    run("ingested-1", ingesting("wxyz"))
    run("twice-1", ingesting("wxyz"))
    run("twice-2", ingesting("wxyz"))
    run("reingested-1", [*ingesting("wx"), REFUSED])
    run("reingested-2", ingesting("wxyz"))
    run("unclear-1", calls("wxyz"))
    run("study-1", calls("ab"), 1, labels={"study": "s"})
    run("partial-1", calls("abc"), 1, scored="a")
    for arm in ("restarted", "continued", "kept", "repeated", "ingested", "twice", "reingested"):
        good(arm)
    for arm in ("unclear", "study", "partial"):
        good(arm)
    run("conversing-1", turns("ab"), 1)
    good("conversing", turns("cd"))
    run("recalled-1", ingesting("wxyz") + recalling("ab", "One wording."), 1)
    good("recalled", recalling("abcd", "Another."))
    for number, replies in ((1, "wxyz"), (2, "stuv")):
        run(f"replaced-{number}", calls(f"abcd{replies}"), scored="abcd", trial=1)
    run("named-1", [*ingesting("wxyz"), {"task": "a", "purpose": "task"}], 1, trial=1)
    named = [{"task": task, "purpose": "task"} for task in "abcd"]
    run("named-2", ingesting("wxyz") + named, scored="abcd", trial=1)
    run("judged-1", calls("abcd"))
    run("judged-2", calls("abcd", "judge"), scored="abcd")
    run("unnamed-1", ingesting("wxyz"))


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    store = Store.at(tmp_path_factory.mktemp("store"))
    fill(store)
    return store


@pytest.fixture(scope="module")
def report(filled):
    with connect(filled, prices=A_DOLLAR_A_CALL) as db:
        return build_report(db, ReportOptions(baseline="none"))


# Each arm, its dollars a task, and what is said of its first run.
@pytest.mark.parametrize(
    ("arm", "dollars_a_task", "severity"),
    [
        ("stopped", 1, "note"),
        ("capped", 1, "note"),
        ("early", 1, "note"),
        ("resumed", 1, None),
        ("repaid", 1, None),
        ("ondisk", 2, None),
        ("checkpointed", 1.25, "warning"),
        ("restarted", 1, "note"),
        ("continued", 1.5, "warning"),
        ("conversing", 1, "warning"),
        ("kept", 2, "note"),
        ("repeated", 1, "note"),
        ("judged", 1, None),
        ("ingested", 2, None),
        ("twice", 3, "warning"),
        ("reingested", 2, "note"),
        ("unclear", 2, "warning"),
        ("study", 1.5, None),
        ("partial", 1.4, "warning"),
        ("recalled", 3, "note"),
        ("replaced", 2, "note"),
        ("named", 2, "note"),
    ],
)
def test_what_was_done_again_is_abandoned_the_rest_counts_and_a_doubt_is_said(
    report, arm, dollars_a_task, severity
):
    (cell,) = (cell for cell in report.cells if cell.arm == arm)
    assert cell.cost_per_task_usd == pytest.approx(dollars_a_task)
    found = [it for it in report.findings if f" {arm}-1" in it.message]
    assert [it.severity for it in found] == ([severity] if severity else [])
    if severity == "warning":
        assert "memtoll forget" in found[0].advice and cell.key in found[0].cells


@pytest.mark.parametrize("run", ["continued-1", "conversing-1", "partial-1"])
def test_the_advice_names_the_run_that_may_be_forgotten(report, run):
    (found,) = (it for it in report.findings if f" {run}" in it.message)
    (named,) = re.findall(r"`memtoll forget ([^`]+)`", found.advice)
    assert run in named.split()


def test_an_ingestion_with_no_arm_is_warned_of(report):
    (found,) = (it for it in report.findings if "unnamed-1" in it.message)
    assert found.severity == "warning" and "memtoll tags apply --run unnamed-1 --arm ARM" in found.advice


def test_abandoned_calls_are_still_spent_and_refusals_are_no_failure_of_memory(report):
    came_last, of_resumes, came_first = 2 + 2 + 1, 1 + 2 + 1, 3 + 2 + 4 + 2 + 4 + 8 + 5
    assert report.spending.abandoned_usd == pytest.approx(came_last + of_resumes + came_first)
    assert "memory-errors" in report.checks_passed


def test_an_abandoned_run_still_ends_with_its_own_toll(filled):
    with connect(filled, prices=A_DOLLAR_A_CALL) as db:
        toll = load_recording_toll(db, ["early-1"])
    assert toll.shows_memory and [usd for _, usd in toll.cells.values()] == [1]
