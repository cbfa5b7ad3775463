"""The bundled study, the way from your own files to a report, and the example agent."""

import json
import re
import runpy
from collections import defaultdict
from pathlib import Path

import pytest
from click.testing import CliRunner

from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.db.saved_rows import open_rows
from memtoll.harness.cli import main
from memtoll.harness.ownwork.demo.template import study_files
from memtoll.harness.standin import serve
from memtoll.harness.study.plan.kind import TemplateOptions
from memtoll.proxy.common.files import write_text
from memtoll.proxy.server.config import ProxyConfig
from memtoll.proxy.server.start import start_proxy
from tests.support.ownwork import run
from tests.support.proxying import calls_in, run_starts
from tests.support.tapes import record

ROOT = Path(__file__).parents[3]
BUILDING = {"summary": {"compression"}, "embedding": {"extraction"}, "playbook": {"reflection", "curation"}}
BUILDING |= {"cautious": {"extraction"}, "table": {"extraction"}}
ARMS = {"none", "full", "bm25", "bm25-recent", *BUILDING}


def purposes(store, building):
    builds = {start.run for start in run_starts(store) if start.builds}
    found = defaultdict(set)
    for call in calls_in(store):
        if (call.run in builds) == building:
            found[call.arm].add(call.purpose)
    return found


def assert_purposes(store):
    assert purposes(store, building=True) == BUILDING
    assert purposes(store, building=False) == {arm: {"task"} for arm in ARMS} | {
        "embedding": {"task", "retrieval"}
    }


def assert_recency_finds_the_changed_term(outcomes):
    """In test-07 the payment term has changed, and three older records repeat the old one."""
    plain, recent = (outcomes[f"{arm} budget=4000"]["test-07"].detail for arm in ("bm25", "bm25-recent"))
    assert plain["fields"]["payment_days"] == {"reason": "stale", "trace": "not-retrieved"}
    assert recent["fields"]["payment_days"] == {"reason": None, "trace": "not-used"}


def memtoll_in(folder, monkeypatch, *arguments, status=0):
    monkeypatch.chdir(folder)
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_the_demo_reports_on_every_memory_and_ends_with_a_replay(tmp_path, store, monkeypatch):
    """One test, so that the study runs once however the tests are spread over workers."""
    result = memtoll_in(tmp_path, monkeypatch, "demo", "--store", store.root)
    printed = result.stdout
    report = json.loads((tmp_path / "memtoll-demo/study-output/report.json").read_text())

    *screen, replay, html, view = printed.splitlines()
    assert len(result.output.splitlines()) <= 25 and max(map(len, screen)) <= 80
    assert "STAND-IN" in screen[1] and "illustrative prices" in printed and screen[-1].startswith("Verdict: ")
    assert "Use summary budget=600. It helps" in printed and report["recommendation"]["arm"] == "summary"
    listed = [line.split()[0] for line in screen if re.match(r"\S+ budget=\d+  ", line)]
    assert sorted(listed) == sorted(ARMS - {"none"}) and listed[:2] == ["summary", "full"]
    assert "Why it failed" in Path(html.removeprefix("HTML report: ")).read_text()
    assert replay.endswith("no upstream: 22 calls served, 0 missed, 22 of 22 answers identical.")
    assert Path(re.search("`memtoll view --store (.*)`", view)[1]).resolve() == store.root.resolve()
    assert report["study"]["registration"] == "locked" and not (tmp_path / ".memtoll").exists()

    assert_purposes(store)
    assert {cell["arm"] for cell in report["cells"] if cell["memory_input_tokens"]} == {"embedding"}
    with connect(store) as db:
        built = db.sql("SELECT arm, count(DISTINCT build_run), min(cost_usd) > 0 FROM build_costs GROUP BY 1")
        assert sorted(built.fetchall()) == sorted((arm, 1, True) for arm in BUILDING)
        cut = db.sql(
            "SELECT arm, factors, count(*) FROM calls WHERE counted AND context_truncated GROUP BY ALL"
        )
        assert [row for row in cut.fetchall() if row[0] == "full"] == [("full", '{"budget":"600"}', 22)]
    assert re.search(r"full budget=600: .* 22 of 22 truncated", str(report["findings"]))

    summary, outcomes = run(tmp_path / "memtoll-demo", store)
    assert summary.finished == summary.unfinished == 0
    assert_recency_finds_the_changed_term(outcomes)
    plain = [field for it in outcomes["bm25 budget=4000"].values() for field in it.detail["fields"].values()]
    (row,) = (row for row in reasons(report)[0]["rows"] if row[0] == "bm25 budget=4000")
    assert int(row[5]) == sum(field["reason"] == "stale" for field in plain) > 0


def test_a_second_demo_repeats_no_call_though_it_is_run_from_another_folder(tmp_path, store, monkeypatch):
    record(store, "mine", [{"prompt": "my own work"}], arm="none")
    for name, flags in (("one", []), ("two", ["--full"])):
        (tmp_path / name).mkdir()
        result = memtoll_in(tmp_path / name, monkeypatch, "demo", "--small", "--store", store.root, *flags)
        assert "8 of 8 answers identical." in result.stdout and ("\nAudit\n" in result.stdout) == bool(flags)
        assert "holds other runs" in result.stderr and "tasks done" not in result.stderr
        assert sum(call.origin == "upstream" for call in calls_in(store)) == 1 + 25


def reasons(report):
    (section,) = (section for section in report["sections"] if section["key"] == "reasons")
    return [block for block in section["blocks"] if block["type"] == "table"]


def test_every_memory_runs_in_japanese_and_streamed(tmp_path, store):
    files = study_files(TemplateOptions(name="ja", language="ja"), budgets=[4000], stream=True)
    files["test.jsonl"] = "".join(files["test.jsonl"].splitlines(keepends=True)[6::12])
    for name, text in files.items():
        write_text(tmp_path / name, text)

    summary, outcomes = run(tmp_path, store)

    assert (summary.finished, summary.unfinished) == (18, 0)
    assert_purposes(store)
    passed = {cell.split()[0] for cell, tasks in outcomes.items() if tasks["test-07"].score == 1}
    assert passed >= {"full", "summary", "table", "playbook"} and "none" not in passed
    assert_recency_finds_the_changed_term(outcomes)


def test_a_csv_and_a_folder_of_notes_become_a_report_by_the_commands_in_the_docs(tmp_path, monkeypatch):
    rooms = ["amber", "birch", "cedar", "delta", "ember", "fjord", "grove", "heath", "inlet", "jasper"]
    for number, room in enumerate(rooms):
        write_text(
            tmp_path / "notes" / f"{room}.txt", f"The door code of the {room} room is {7100 + number}."
        )
    rows = [
        f"What is the door code of the {room} room?,{7100 + number}\n" for number, room in enumerate(rooms)
    ]
    (tmp_path / "tasks.csv").write_text("prompt,expected\n" + "".join(rows))
    docs = re.sub(r" --model \S+ --upstream \S+", "", (ROOT / "docs/start/past-work.md").read_text())
    commands = [line.split() for line in re.findall(r"^memtoll (study .*)", docs, re.MULTILINE)]

    results = {words[1]: memtoll_in(tmp_path, monkeypatch, *words) for words in commands}

    report = json.loads((tmp_path / "mine/study-output/report.json").read_text())
    rates = {cell["arm"]: cell["success_rate"] for cell in report["cells"]}
    assert list(results) == ["init", "lock", "pilot", "run", "review"]
    assert "Verdict: SUPPORTED" in results["run"].stdout
    assert (rates["none"], rates["full"], rates["bm25"]) == (0, 1, 1)

    memtoll_in(tmp_path, monkeypatch, "study", "bundle", "mine", "--no-bodies", "-o", "bundle")
    memtoll_in(tmp_path, monkeypatch, "study", "verify", "bundle")
    assert reasons(json.loads((tmp_path / "bundle/report.json").read_text())) == reasons(report)
    with open_rows(tmp_path / "bundle/rows") as db:
        details = [json.loads(detail) for (detail,) in db.sql("SELECT detail FROM outcomes").fetchall()]
    assert {key for detail in details for key in detail} == {"fields"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["demo", "--upstream", "http://127.0.0.1:9/v1"], "See --model"),
        (["demo", "--upstream", "nowhere", "--model", "m"], "--upstream"),
        (["study", "init", "--template", "own-work", "--language", "fr"], "Give one of en, ja"),
        (["study", "init", "--template", "own-work", "--size", "5"], "20 to 100,000 records. See --size"),
        (
            ["study", "init", "--template", "own-work", "--history", ROOT / "docs"],
            "See --history, --tasks",
        ),
    ],
)
def test_bad_options_write_nothing(tmp_path, monkeypatch, arguments, message):
    assert message in memtoll_in(tmp_path, monkeypatch, *arguments, status=2).stderr
    assert not any(tmp_path.iterdir())


def test_the_example_agent_is_recorded_reported_and_replayed(tmp_path, store, monkeypatch):
    agent = runpy.run_path(ROOT / "examples/agent.py")["main"]
    monkeypatch.chdir(tmp_path)
    with serve() as upstream, start_proxy(ProxyConfig(store, upstream, run="first")) as proxy:
        monkeypatch.setenv("OPENAI_BASE_URL", proxy.base_url)
        agent("none")
        agent("notes")
    recorded = (tmp_path / "notes.csv").read_text()
    for arm in ("none", "notes"):
        memtoll_in(tmp_path, monkeypatch, "import", f"{arm}.csv", "--arm", arm, "--store", store.root)
    arguments = ("report", "--baseline", "none", "--format", "json", "--store", store.root)
    report = json.loads(memtoll_in(tmp_path, monkeypatch, *arguments).stdout)

    with start_proxy(ProxyConfig(store, replay="first")) as proxy:
        monkeypatch.setenv("OPENAI_BASE_URL", proxy.base_url)
        agent("notes")

    assert [(it["rescued"], it["harmed"], it["verdict"]) for it in report["comparisons"]] == [(8, 0, "helps")]
    assert [cell["memory_input_tokens"] > 0 for cell in report["cells"]] == [False, True]
    assert (proxy.summary().hits, proxy.summary().misses) == (9, ())
    assert (tmp_path / "notes.csv").read_text() == recorded
