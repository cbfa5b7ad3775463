"""Real, unmodified runners against the scripted model. `docs/runners.md` says how to set them up."""

import json
import subprocess
from pathlib import Path

import pytest

from memtoll.analyzer.db.connect import connect
from tests.support import evomembench
from tests.support.evomembench import in_episode, location
from tests.support.scripted import IN_EPISODE, ScriptedModel
from tests.support.upstream import Upstream, stream_reply

pytestmark = [pytest.mark.optin, pytest.mark.timeout(3600)]
evo, offline = evomembench.evo, evomembench.offline

CROSS_EPISODE = "Cross-Episode-Execution/Tool-Using/CROSSEP-TOOL"
# Each memory, the purposes of its own calls, and whether it injects anything within one task.
MEMORIES = {
    "qwen3_embedding": ({"retrieval", "extraction"}, True),
    "graphrag": ({"retrieval", "extraction"}, True),
    "reasoning_bank": ({"retrieval", "extraction", "reflection"}, True),
    "mem0": ({"retrieval", "extraction"}, True),
    "amem": ({"retrieval", "extraction"}, True),
    "memoryos": ({"extraction"}, True),
    "agent_kb": ({"extraction"}, False),
    "agent_workflow": ({"extraction"}, False),
    "skillweaver": ({"extraction"}, False),
    "lightweight": ({"retrieval", "extraction"}, True),
    "memagent": ({"compression"}, False),
    "memobrain": ({"compression"}, True),
}
# A runner's own sitecustomize, which the hook must chain to. mem0's date is in UTC, out of TZ's reach.
NEXT_YEAR = """
import datetime
class Later(datetime.datetime):
    @classmethod
    def now(cls, tz=None):
        return super().now(tz) + datetime.timedelta(days=400)
datetime.datetime = Later
"""


def query(store, text):
    with connect(store) as db:
        return db.sql(text).fetchall()


@pytest.mark.parametrize("budget", [16000, 128000])
@pytest.mark.parametrize("arm", ["none", "bm25", "ace"])
def test_a_cell_of_the_replication_is_recorded_exactly_and_replays(evo, store, arm, budget):
    listed = evo.checkout / IN_EPISODE / "bfcl_eval/scripts/in_episode/ids/ids_gorilla_fs.json"
    (ids,) = json.loads(listed.read_text()).values()
    name, arguments = f"{arm}-{budget}", [*in_episode(arm, budget), "--ids", ",".join(ids), "--num-workers"]

    rows = evo.record(name, ["--arm", arm, "--factor", f"budget={budget}"], [*arguments, 4])
    evo.replay(name, [*arguments, 7])

    purposes = {purpose for (purpose,) in query(store, "SELECT DISTINCT purpose FROM calls")}
    assert purposes == ({"task", "reflection", "curation"} if arm == "ace" else {"task"})
    totals = (
        "SELECT task, is_memory, sum(input_tokens), sum(output_tokens) FROM calls WHERE counted GROUP BY ALL"
    )
    assert len(rows) == 50
    assert set(query(store, totals)) == {
        (task, part == "memory", int(row[f"input_tokens_{part}"]), int(row[f"output_tokens_{part}"]))
        for task, row in rows.items()
        for part in (["inference", "memory"] if arm == "ace" else ["inference"])
    }


def test_ace_is_recorded_through_mitmproxy_with_the_hook_off(evo, store):
    location("MEMTOLL_MITMDUMP")
    rows = evo.record("ace", ["--arm", "ace", "--intercept", "--no-hook"], [*in_episode("ace"), "--limit", 5])

    tokens = dict(query(store, "SELECT purpose, sum(input_tokens) FROM calls GROUP BY ALL"))
    assert tokens.pop("task") == sum(int(row["input_tokens_inference"]) for row in rows.values())
    assert tokens.keys() == {"reflection", "curation"}
    assert sum(tokens.values()) == sum(int(row["input_tokens_memory"]) for row in rows.values())


@pytest.mark.parametrize("memory", MEMORIES)
def test_a_memory_is_tagged_and_replays_at_another_time(evo, store, tmp_path, memory):
    purposes, injects = MEMORIES[memory]
    arguments = [*in_episode(memory), "--limit", 3]
    if "compression" in purposes:  # a budget that these tasks exceed, but that their tools fit in
        arguments = [*in_episode(memory, 6000), "--ids", "multi_turn_ours_1,multi_turn_ours_2"]
    elif memory == "memoryos":  # it makes no call until it holds more turns than one task has
        arguments += ["--memory-scope", "process", "--num-workers", 1]
    (tmp_path / "later").mkdir()
    (tmp_path / "later/sitecustomize.py").write_text(NEXT_YEAR)

    evo.record(memory, ["--arm", memory], arguments)
    later = {"PYTHONPATH": str(tmp_path / "later")} if memory == "mem0" else {"TZ": "Etc/GMT-14"}
    evo.replay(memory, arguments, **later)

    calls = query(store, "SELECT purpose, task, injected_tokens, outcome FROM calls WHERE counted")
    assert {purpose for purpose, *_ in calls} == {"task", *purposes}
    assert all(task and outcome == "ok" for _, task, _, outcome in calls)
    assert any(injected for purpose, _, injected, _ in calls if purpose == "task") == injects
    if memory == "mem0":
        ((recorded, replayed),) = query(
            store,
            "SELECT list(prompt_hash) FILTER (NOT replayed), list(prompt_hash) FILTER (replayed) FROM calls",
        )
        assert set(recorded) != set(replayed)


def test_a_memory_that_carries_over_between_tasks_replays_in_order(evo, store):
    arguments = ["--memory-type", "mem0", "--limit", 5, "--num-workers", 1]
    evo.record("mem0", ["--arm", "mem0"], arguments, CROSS_EPISODE)
    evo.replay("mem0", arguments, CROSS_EPISODE)

    assert set(query(store, "SELECT purpose, count(DISTINCT task) FROM calls GROUP BY ALL")) == {
        (purpose, 5) for purpose in ("task", "retrieval", "extraction")
    }
    assert query(
        store, "SELECT count(DISTINCT task) FROM calls WHERE purpose = 'task' AND injected_tokens > 0"
    ) == [(4,)]


@pytest.mark.parametrize("model_name", ["gpt-4o-mini-2024-07-18-FC", "openbmb/MiniCPM-SALA-FC"])
def test_bfcl_is_recorded_imported_and_replayed(memtoll, store, tmp_path, offline, model_name):
    bfcl = Path(location("MEMTOLL_BFCL"))
    ids = [f"multi_turn_base_{number}" for number in range(5)]
    (tmp_path / "test_case_ids_to_generate.json").write_text(json.dumps({"multi_turn_base": ids}))
    script = (
        '"$0" generate --model "$1" --run-ids --allow-overwrite --num-threads "$2" && '
        '"$0" evaluate --model "$1" --test-category multi_turn_base --partial-eval'
    )
    command = ["--results", "score/**/*_score.json", "--", "sh", "-c", script, bfcl, model_name]

    with ScriptedModel(next(bfcl.parents[1].glob("lib/*/site-packages/bfcl_eval/data")), slip=12) as model:
        options = ["--preset", "bfcl", "--upstream", model.base_url, "--arm", "none", "--run", "first"]
        recorded = memtoll("run", *options, *command, 2, env=offline).stderr
    replayed = memtoll("run", "--replay", "first", *command, 3, env=offline).stderr

    assert "Imported 5 outcomes" in recorded
    assert f"{model.stats['requests']} hits, 0 misses, 0 unused" in replayed
    assert "No outcome changed" in replayed
    tokens = "SELECT task, sum(input_tokens) FROM calls WHERE counted AND purpose = 'task' GROUP BY ALL"
    assert set(query(store, tokens)) == set(
        query(store, "SELECT task, runner_task_input_tokens FROM episodes")
    )


def anthropic_stream(request):
    usage = {"input_tokens": 100, "output_tokens": 1}
    message = {
        "id": "m1",
        "type": "message",
        "role": "assistant",
        "model": "m",
        "content": [],
        "usage": usage,
    }
    events = [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "scripted"}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 5}},
        {"type": "message_stop"},
    ]
    return stream_reply(
        [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode() for event in events]
    )


@pytest.fixture
def claude(memtoll, tmp_path, offline):
    """Has Claude Code answer one prompt in a folder, under `memtoll run` with these options."""
    (tmp_path / "home").mkdir()

    def ask(folder, *options, zone="UTC", tools=""):
        # Nothing of the developer's own settings or sign-in, and no traffic but model calls.
        alone = 'env -i PATH="$PATH" HOME="$1" TZ="$2" https_proxy="$https_proxy" ANTHROPIC_API_KEY=scripted'
        alone += ' no_proxy="$no_proxy" ANTHROPIC_BASE_URL="$ANTHROPIC_BASE_URL"'
        alone += " CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 DISABLE_TELEMETRY=1 DISABLE_AUTOUPDATER=1"
        script = f'{alone} "$0" -p hello --tools "$3" --no-session-persistence'
        command = ["sh", "-c", script, location("MEMTOLL_CLAUDE"), tmp_path / "home", zone, tools]
        return memtoll("run", *options, *command, cwd=folder, env=offline, input="")

    return ask


def project(folder):
    folder.mkdir()
    (folder / "CLAUDE.md").write_text("Amounts are in yen.")
    return folder


def test_claude_code_replays_in_another_folder_and_its_memory_file_counts_as_injected(
    claude, store, tmp_path
):
    with Upstream(anthropic_stream) as upstream:
        options = ["--preset", "claude-code", "--upstream", upstream.url, "--run", "first"]
        recorded = claude(project(tmp_path / "one"), *options, zone="Etc/GMT+12")
    replayed = claude(
        project(tmp_path / "two"), "--replay", "first", zone="Etc/GMT-14"
    )  # always another date

    assert recorded.stdout == replayed.stdout == "scripted\n"
    assert query(store, "SELECT purpose, injected_tokens > 0 FROM calls WHERE counted") == [("task", True)]


def test_without_memory_claude_code_sends_what_it_sends_with_no_memory_file(claude, tmp_path):
    folder = project(tmp_path / "one")
    subprocess.run(["git", "init", "--quiet", folder], check=True)  # its status is sent in a reminder too
    (folder / ".gitignore").write_text("CLAUDE.md")
    with Upstream(anthropic_stream) as upstream:
        options = ["--preset", "claude-code", "--upstream", upstream.url]
        said = claude(folder, *options, "--without-memory", tools="default")
        (folder / "CLAUDE.md").unlink()
        claude(folder, *options, tools="default")
    removed, absent = (each.json for each in upstream.requests if "/messages?" in each.path)

    assert said.stdout == "scripted\n" and "Removed memory from 1 call" in said.stderr
    assert removed["tools"] and removed | {"metadata": None} == absent | {"metadata": None}
