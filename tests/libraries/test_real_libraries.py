"""Agents on the real libraries, with no rules, against the stand-in's own bill: `make test-libraries`.

`MEMTOLL_LIBRARY_ENVIRONMENTS` names a folder with a virtual environment for each library.
"""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from memtoll.analyzer.db.connect import connect
from memtoll.harness import standin
from tests.libraries.shop_model import ShopModel
from tests.support.metered import INPUT, PRICE, text_of, tokens
from tests.support.reports import flat

pytestmark = pytest.mark.optin

ROOT = Path(__file__).parents[2]
AGENTS = Path(__file__).with_name("agents")
ENVIRONMENT = {
    "OPENAI_API_KEY": "none",
    "MEM0_TELEMETRY": "False",
    "MEM0_DIR": "mem0-home",
    "AGNO_TELEMETRY": "false",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "TIKTOKEN_CACHE_DIR": "",  # so that memtoll, like the stand-in, takes four characters for a token
}
THREADS = {f"{user}-{step}": user for user in ("ines", "kofi") for step in ("tell", "ask")}


def interpreter(library):
    folder = os.environ.get("MEMTOLL_LIBRARY_ENVIRONMENTS")
    python = Path(folder or "", library, "bin", "python").absolute()
    if not (folder and python.exists()):
        pytest.skip(f"needs an environment with {library}: make test-libraries LIBRARIES={library}")
    return python


class Shop:
    def __init__(self, memtoll, store, model):
        self.memtoll, self.store, self.model = memtoll, store, model

    def run(self, library, mode, *options):
        python = interpreter(library)
        # LlamaIndex brings its own vocabulary, and would download one if it were told of another cache.
        command = [
            "env",
            "-u",
            "TIKTOKEN_CACHE_DIR",
            python,
            AGENTS / f"on_{library.replace('-', '_')}.py",
            mode,
        ]
        return self.memtoll(
            "run", *options, "--results", "results.csv", "--", *command, env=ENVIRONMENT
        ).stderr

    def record(self, library, mode, *options):
        """Returns what memtoll said."""
        own = ["--upstream", self.model.base_url, "--price", PRICE, "--run", "first", "--arm", "memory"]
        return self.run(library, mode, *own, *options)

    def check(self, library, mode, injected, definitions=0, replay_mode=None):
        """Record, compare the toll with the stand-in's bill, and replay.

        `injected(messages)` gives the texts that memory put in a task call, which has `definitions` tokens of
        memory tools.
        """
        said = self.record(library, mode)
        assert f"{library} " in said
        report = self.report()
        (cell,) = report["cells"]
        assert "2 passed" in said
        asked = self.model.logged(kind="task")
        texts = [text for call in asked for text in injected(call.body["messages"])]
        truth = {
            "own_calls_usd": self.model.usd(kind="own") + self.model.usd(kind="embedding"),
            "tool_turns_usd": self.model.usd(kind="turn"),
            "tool_definitions_usd": (definitions and definitions(asked[0].body)) * len(asked) * INPUT / 1e6,
            "injected_usd": sum(len(tokens(text)) for text in texts) * INPUT / 1e6,
        }
        for cause, usd in truth.items():
            assert (cell["toll"][cause] or 0) == pytest.approx(usd, rel=0.05), cause
        assert cell["toll"]["share"] == pytest.approx(sum(truth.values()) / self.model.usd(), rel=0.02)
        assert self.rows("SELECT is_tested FROM tape_libraries WHERE name = ?", library) == {(True,)}

        calls = len(self.model.log)
        said = self.run(library, replay_mode or mode, "--replay", "first")
        assert f"{calls} hits, 0 misses, 0 unused" in said
        assert len(self.model.log) == calls

    def report(self, *options):
        return json.loads(self.memtoll("report", "--format", "json", *options, env=ENVIRONMENT).stdout)

    def rows(self, query, *values):
        with connect(self.store) as db:
            return set(db.execute(query, values).fetchall())


@pytest.fixture
def shop(memtoll, store):
    with ShopModel() as model:
        yield Shop(memtoll, store, model)


def between(pattern):
    return lambda messages: re.findall(pattern, "\n".join(map(text_of, messages)), re.DOTALL)


def test_mem0_under_any_heading_has_its_true_toll_and_replays_a_week_later(shop):
    shop.check("mem0", "pool", between(r"## On file.*?(?=\nYou answer)"), replay_mode="later")
    assert shop.rows("SELECT purpose, owner, is_background FROM tape_calls WHERE run = 'first'") == {
        ("task", None, False),
        *(("retrieval", user, False) for user in ("ines", "kofi")),
        *(("extraction", user, True) for user in ("ines", "kofi")),
    }


def test_hosted_mem0_costs_its_fee_for_each_call(shop, tmp_path):
    (tmp_path / "prices.toml").write_text("[mem0]\nper_call = 0.002")
    with ShopModel() as service:
        assert f"Capture the host {service.host}" in shop.record("mem0", service.url, "--run", "missed")
    with ShopModel() as service:
        shop.record("mem0", service.url, "--capture", service.host, "--prices", "prices.toml")
    (cell,) = shop.report("--run", "first")["cells"]
    assert service.service_calls == 12
    assert cell["toll"]["services_usd"] == pytest.approx(12 * 0.002)
    assert cell["toll"]["injected_usd"] > 0
    assert shop.rows("SELECT owner FROM tape_calls WHERE is_service") == {("ines",), ("kofi",)}


def test_langmems_worker_works_for_the_thread_that_handed_it_each_conversation(shop):
    shop.check("langmem", "worker", between(r"\* The customer's.*?\.(?:\n\* .*?\.)*"))
    assert shop.rows("SELECT task, owner, is_background FROM tape_calls WHERE purpose = 'extraction'") == {
        (thread, user, True) for thread, user in THREADS.items()
    }


def test_langmems_tools_cost_their_definitions_results_and_turns_even_when_renamed(shop):
    def definitions(body):
        return len(tokens(json.dumps(body["tools"][1:], separators=(",", ":"))))

    def results(messages):
        return [message["content"] for message in messages if message["role"] == "tool"]

    shop.check("langmem", "tools", results, definitions)
    assert shop.rows("SELECT task, memory_use FROM tape_calls WHERE is_memory_turn") == {
        (thread, "write" if thread.endswith("tell") else "read") for thread in THREADS
    }


@pytest.mark.parametrize(("library", "mode"), [("mem0", "pool"), ("langmem", "tools")])
def test_without_memory_an_agent_does_what_its_own_off_switch_gives(shop, library, mode):
    shop.record(library, "off", "--run", "off", "--arm", "off")
    switched_off = shop.model.log.copy()
    shop.model.log.clear()
    assert "Removed memory from" in shop.record(library, mode, "--without-memory", "--arm", "removed")
    assert [call.body for call in shop.model.logged(kind="task")] == [call.body for call in switched_off]

    report = shop.report("--baseline", "off")
    off, removed = report["cells"]
    assert (removed["passed"], removed["tasks"]) == (off["passed"], off["tasks"]) == (0, 2)
    assert removed["cost_usd"] == pytest.approx(sum(call.usd for call in switched_off))
    own_usd = shop.model.usd() - shop.model.usd(kind="task")
    assert (report["spending"]["unused_memory_usd"] or 0) == pytest.approx(own_usd)
    assert (own_usd > 0) == (mode != "tools")
    assert f"{len(shop.model.log)} hits, 0 misses, 0 unused" in shop.run(library, mode, "--replay", "first")


def test_agno(shop):
    shop.check("agno", "-", between(r"<memories_from.*</memories_from_previous_interactions>"))
    assert shop.rows("SELECT task, owner FROM tape_calls") == set(THREADS.items())


def test_llamaindex(shop):
    shop.check("llamaindex", "-", between(r"<memory>.*</memory>"))
    assert shop.rows("SELECT owner FROM tape_calls WHERE is_memory") == {("ines",), ("kofi",)}


def test_a_session_of_the_agents_sdk_is_memory(shop):
    shop.check("openai-agents", "session", lambda messages: map(text_of, messages[1:-1]))


def test_compaction_in_the_agents_sdk_is_memorys_own_call_and_its_result_is_hidden(shop):
    shop.check("openai-agents", "compact", lambda messages: [])
    assert shop.rows("SELECT count(*) FROM tape_calls WHERE purpose = 'task' AND hidden_tokens > 10") == {
        (4,)
    }


@pytest.mark.parametrize(("library", "mode"), [("mem0", "pool"), ("langmem", "tools")])
def test_ablate_finds_a_librarys_entries_and_what_they_change(shop, library, mode):
    shop.record(library, mode)
    shop.model.log.clear()
    said = shop.memtoll("ablate", "first", "--entries", "--format", "json", env=ENVIRONMENT).stdout
    report = json.loads(said)
    changes = report["ablation"]["answer_changes"]["none"]
    assert changes["rate"] > changes["reference_rate"] == 0
    assert "The customer's town is Porto." in [entry["text"] for entry in report["entries"]]
    assert report["ablation"]["cost_usd"] == pytest.approx(shop.model.usd())


def test_the_readmes_commands_recommend_the_example_agents_memory(memtoll, tmp_path):
    python = interpreter("mem0")
    shutil.copy(ROOT / "examples/mem0_agent.py", tmp_path / "agent.py")
    lines = re.findall(r"^memtoll (run .*|report)$", (ROOT / "README.md").read_text(), re.MULTILINE)
    with standin.serve() as base_url:
        environment = {**ENVIRONMENT, "OPENAI_BASE_URL": base_url}
        for line in lines:
            words = [python if word == "python" else word for word in line.split()]
            said = memtoll(*words, env=environment).stdout
    assert len(lines) == 3
    assert "Use mem0. It helps: 100.0% of 10 tasks pass, against 0.0% without memory" in flat(said)
